"""Teaching `body` from 20 real chips: how long `learn` takes, and how its model finds and runs.

    python -m benchmarks.methods_teaching

Chips and background come from the training passes of the SDVD split, and scores from its test
passes. The recording is two simulated minutes of the reference sonar.
"""

import json
from pathlib import Path

import cv2
import numpy as np
from swathmap.models.recipe.sdvd import PIXEL_M, read_tiles
from swathmap.models.window import cut, frame

from .common import SHARED, print_table, scratch, simulated, swathmap

CHIPS = 20
CHIP_PX = 128
RECORDING_S = 120


def write_data(folder: Path) -> None:
    rng, tiles = np.random.default_rng(0), read_tiles(SHARED / "labelled/sdvd", ("train", "test"))
    training = [tiles[i] for i in rng.permutation(len(tiles)) if tiles[i].split == "train"]
    whole = [t for t in training if len(t.boxes) and t.boxes.min() > 0 and t.boxes.max() < 256]
    for name in ("chips/body", "empty", "test"):
        (folder / name).mkdir(parents=True)
    for tile in whole[:CHIPS]:
        x, y = (tile.boxes[0, :2] + tile.boxes[0, 2:]).astype(int) // 2
        chip = cut(frame(tile.image, CHIP_PX), x, y, CHIP_PX)
        cv2.imwrite(str(folder / "chips/body" / f"{tile.path.stem}.png"), chip)
    for tile in [tile for tile in training if not len(tile.boxes)][:CHIPS]:
        cv2.imwrite(str(folder / "empty" / f"{tile.path.stem}.png"), tile.image)
    rows = ["file,label,xmin,ymin,xmax,ymax"]
    for tile in (tile for tile in tiles if tile.split == "test"):
        cv2.imwrite(str(folder / "test" / f"{tile.path.stem}.png"), tile.image)
        rows.append(",".join([f"{tile.path.stem}.png", "body", *map(str, tile.boxes.ravel())]))
    (folder / "test/boxes.csv").write_text("\n".join(rows))


if __name__ == "__main__":
    recording, table = simulated("reference", duration=RECORDING_S), []
    scale = ("--pixel-size", PIXEL_M, "--side", "starboard")
    with scratch() as folder:
        write_data(folder)
        ways = {
            "20 chips": (),
            "and 20 empty tiles": ("--background", folder / "empty"),
            "20 chips, dinov2-sonar": ("--backbone", "dinov2-sonar"),
        }
        for number, (name, options) in enumerate(ways.items()):
            model = folder / f"{number}.onnx"
            learnt = swathmap("learn", folder / "chips", *scale, *options, "--out", model)
            scored = swathmap("evaluate", folder / "test", *scale, "--model", model, "--json")
            found = json.loads(scored.stdout)["all"]
            run = swathmap("process", recording, "--model", model, "--out", folder / str(number))
            shares = (f"{found[key]:.2f}" for key in ("precision", "recall", "f1"))
            table.append([name, learnt, *shares, run])
    print_table(["Taught with", "`learn`", "Precision", "Recall", "F1", "`process`"], table)
