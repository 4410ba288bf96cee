"""Trains YOLO11n on our SDVD split, for `benchmarks.detector --peer` to score.

python -m benchmarks.detector_peer .cache/peer
"""

import os
import subprocess
from pathlib import Path

import cv2
import typer
from swathmap.models.recipe.sdvd import read_tiles

from .common import SHARED
from .peers import networks_python


def write_dataset(out: Path) -> Path:
    for tile in read_tiles(SHARED / "labelled/sdvd", ("train", "validation")):
        folder = out / tile.split
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{tile.path.stem}.png"), tile.image)
        lines = [
            f"0 {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}\n"
            for x0, y0, x1, y1 in tile.boxes / len(tile.image)
        ]
        (folder / f"{tile.path.stem}.txt").write_text("".join(lines))
    index = out / "sdvd.yaml"
    index.write_text(f"path: {out}\ntrain: train\nval: validation\nnames: [body]\n")
    return index


def main(out: Path, start: str = "yolo11n.yaml", epochs: int = 150) -> None:
    """`--start yolo11n.pt` begins from COCO weights, where they can be downloaded."""
    out, yolo = out.resolve(), networks_python().with_name("yolo")
    environment = os.environ | {
        "YOLO_OFFLINE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "YOLO_CONFIG_DIR": str(out),
    }
    train = (
        f"train model={start} epochs={epochs} imgsz=256 batch=16 nbs=16 fliplr=0 flipud=0.5 "
        "device=cpu workers=0 cache=ram amp=False plots=False name=run exist_ok=True"
    )
    places = [f"data={write_dataset(out)}", f"project={out}"]
    subprocess.run([yolo, *train.split(), *places], env=environment, check=True)
    best = out / "run/weights/best.pt"
    export = ["export", f"model={best}", "format=onnx", "imgsz=256", "dynamic=True"]
    subprocess.run([yolo, *export], env=environment, check=True)
    best.with_suffix(".onnx").replace(out / "yolo11n.onnx")


if __name__ == "__main__":
    typer.run(main)
