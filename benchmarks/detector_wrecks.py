"""Whether a real wreck from another sonar becomes one contact.

    python -m benchmarks.detector_wrecks [--model FILE]

Each klsg2 ship is blended into klsg2 seafloor, saved as a waterfall with a straight track, and
mapped as `process` maps it. The chips state no scale and no side. They are made 16, 28 and 45 m
long in turn, and the side is the one from which the detector is surer.

Only the even-numbered chips were looked at during design, so the odd ones are also counted alone.
"""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import typer
from swathmap.models.detector import Detector, load_detector
from swathmap.models.images import detect_image, resize
from swathmap.schemas.images import images_under, read_image

from .common import SHARED, print_table, scratch
from .detector import labelled, survey

LENGTHS_M = (16, 28, 45)
PIXEL_M = 0.16  # too coarse for the mine-like shapes
LINE_M, RANGE_M, SPEED_MPS = 150, 70, 1.5
METRES_A_DEGREE = 111_200


def facing_right(detector: Detector, chip: np.ndarray) -> np.ndarray:
    def confidence(image: np.ndarray) -> float:
        found = detect_image(detector, image, PIXEL_M, "starboard", threshold=0)
        return labelled(detector, found, "wreck").confidence.max(initial=0)

    return max((chip, cv2.flip(chip, 1)), key=confidence)


def waterfall(chip: np.ndarray, seafloor: np.ndarray) -> np.ndarray:
    rows, columns = round(LINE_M / PIXEL_M), round(RANGE_M / PIXEL_M)
    image = np.pad(seafloor, ((0, rows), (0, columns)), "symmetric")[:rows, :columns]
    rim = np.concatenate([chip[0], chip[-1], chip[:, 0], chip[:, -1]])
    image = image * (max(np.median(rim), 8) / image.mean())
    height, width = chip.shape
    top, left = (rows - height) // 2, (columns - width) // 2
    y, x = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in chip.shape)
    share = (np.minimum.outer(y, x) / (0.04 * max(chip.shape))).clip(0, 1)
    under = image[top : top + height, left : left + width]
    under += share * (chip - under)
    return image.clip(1, 255).astype(np.uint8)


def wreck_contacts(detector: Detector, image: np.ndarray, length_m: float, folder: Path) -> int:
    """Those abeam of the ship. Mirrored seafloor makes hull-like figures that no real bed has."""
    cv2.imwrite(str(folder / "line-starboard.png"), image)
    fixes = (
        f"{row},{1.8e9 + row * PIXEL_M / SPEED_MPS},{54 + row * PIXEL_M / METRES_A_DEGREE},10,"
        f"{RANGE_M}"
        for row in range(len(image))
    )
    (folder / "line-starboard.csv").write_text("\n".join(["row,time,lat,lon,range", *fixes]))
    wrecks = (c for c in survey(detector, folder).contacts if c.label == "wreck")
    return sum(abs((c.latitude - 54) * METRES_A_DEGREE - LINE_M / 2) < length_m / 2 for c in wrecks)


def main(model: str = "bundled", even_only: bool = False) -> None:
    cv2.setNumThreads(1)
    detector, counts = load_detector(model), []
    ships, seafloors = (images_under(SHARED / "labelled/klsg2" / n) for n in ("ship", "seafloor"))
    with scratch() as folder:
        for number, (ship, seafloor) in enumerate(zip(ships, seafloors, strict=True)):
            if even_only and number % 2:
                continue
            chip = read_image(ship)
            length_m = LENGTHS_M[number % len(LENGTHS_M)]
            zoom = length_m / PIXEL_M / max(chip.shape)
            chip = facing_right(
                detector, resize(chip, *(round(n * zoom) for n in chip.shape[::-1]))
            )
            image = waterfall(chip, read_image(seafloor))
            counts.append((number % 2, min(wreck_contacts(detector, image, length_m, folder), 2)))
    every, odd = Counter(n for _, n in counts), Counter(n for apart, n in counts if apart)
    rows = [[name, *(c[n] for n in range(3))] for name, c in (("All", every), ("Odd", odd))]
    print_table(["Ships", "No wreck contact", "One", "More"], rows)


if __name__ == "__main__":
    typer.run(main)
