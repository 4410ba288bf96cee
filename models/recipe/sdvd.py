"""The SDVD effigy tiles (Jaszcz and others, doi 10.5281/zenodo.14158923, ODbL) and our split."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

PIXEL_M = 0.036  # not stated by the source; it fits the effigy's 1.8 m
SPLITS = ("train", "validation", "test")
_HELD_CLUTTER = {"clutter4": "validation", "clutter7": "test"}


@dataclass(frozen=True)
class Tile:
    """Effigy tiles are mirrored where needed, so that range grows rightward."""

    path: Path
    split: str
    mirrored: bool
    image: np.ndarray
    mask: np.ndarray | None  # the effigy's echo; None for clutter

    @property
    def boxes(self) -> np.ndarray:
        """The effigy's box as float32 [1, 4], or [0, 4] for clutter."""
        if self.mask is None:
            return np.zeros((0, 4), np.float32)
        x, y, width, height = cv2.boundingRect(self.mask)
        return np.array([[x, y, x + width, y + height]], np.float32)


def read_tiles(folder: Path, splits: Collection[str] = SPLITS) -> list[Tile]:
    """Passes are never divided. In time order, two of every seven are test and one validation."""
    with (folder / "index.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    passes = sorted({row["group"] for row in rows if row["kind"] == "effigy"})
    cycle = ("train", "test", "train", "validation", "train", "test", "train")
    split_of = _HELD_CLUTTER | {name: cycle[i % len(cycle)] for i, name in enumerate(passes)}

    tiles = []
    for row in rows:
        split = split_of.get(row["group"], "train")
        if split not in splits:
            continue
        path, mirrored = folder / row["file"], row["side"] == "left"
        mask = None
        if row["kind"] == "effigy":
            mask = (_read(folder / "masks" / path.name, mirrored) > 0).astype(np.uint8)
        tiles.append(Tile(path, split, mirrored, _read(path, mirrored), mask))
    return tiles


def _read(path: Path, mirrored: bool) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.flip(image, 1) if mirrored else image
