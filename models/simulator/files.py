"""Writes simulated recordings, their truth, and folders of labelled chips."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pyarrow as pa

from ...schemas.errors import UserError
from ...schemas.formats.archive import write_archive
from ...schemas.formats.starfish import write_logdoc
from ...schemas.formats.xtf import write_xtf
from .shapes import CLUTTER, TARGETS
from .survey import Survey
from .tiles import render_tile
from .truth import truth_geojson

WRITERS: dict[str, Callable[[Path, Iterable[pa.RecordBatch]], object]] = {
    ".xtf": write_xtf,
    ".logdoc": write_logdoc,
    ".parquet": write_archive,
}
CHIP_PX = 112
BACKGROUND = "background"
_FAINTEST_CHIP = 0.45  # of `Tile.contrast`


def truth_path(recording: Path) -> Path:
    return recording.with_suffix(".truth.geojson")


def write_recording(path: Path, survey: Survey, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes pings in the format of the path's extension, and the truth beside them.

    Nothing is overwritten, and nothing appears until all of it is written.
    """
    write = WRITERS.get(path.suffix.lower())
    if write is None:
        raise UserError(f"{path}: end the name with one of {', '.join(WRITERS)}.")
    if path.exists():
        raise UserError(f"{path} exists already. Give another name, or delete it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".simulating-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        write(draft, batches)
        truth_path(draft).write_text(json.dumps(truth_geojson(survey)), encoding="utf-8")
        made = {file: path.with_name(file.name) for file in Path(scratch).iterdir()}
        for file, final in made.items():
            if final.exists() and not (final.is_file() and final.read_bytes() == file.read_bytes()):
                raise UserError(f"{final} exists already. Give another name, or delete it first.")
        for file, final in made.items():
            file.replace(final)


def render_chip(rng: np.random.Generator, label: str, pixel_m: float) -> np.ndarray:
    """One plainly visible object in the middle of a square, or clutter for `BACKGROUND`."""
    kind = str(rng.choice(CLUTTER)) if label == BACKGROUND else label
    kinds = [] if label == BACKGROUND and rng.random() < 0.4 else [kind]
    for _ in range(200):
        tile = render_tile(rng, pixel_m, (CHIP_PX, CHIP_PX), kinds, centred=True)
        if label == BACKGROUND or ((tile.contrast > _FAINTEST_CHIP) & (tile.visible > 0.9)).any():
            return tile.image
    raise UserError(
        f"A {label} does not show whole in {CHIP_PX} pixels of {pixel_m:g} m. "
        "Give a --pixel-size of about a fortieth of its length."
    )


def write_chips(
    folder: Path, labels: list[str], count: int, pixel_m: float, seed: int
) -> Iterator[Path]:
    """Class folders that `learn` and `train` read. Yields each file as it is written."""
    if unknown := [label for label in labels if label not in TARGETS + CLUTTER]:
        raise UserError(f"No such object: {unknown[0]}. There are {', '.join(TARGETS + CLUTTER)}.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Give a new or empty folder.")
    for label in [*labels, BACKGROUND]:
        rng = np.random.default_rng((seed, *label.encode()))
        for number in range(1, count + 1):
            image = render_chip(rng, label, pixel_m)
            path = folder / label / f"{number:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
            yield path
    (folder / "chips.toml").write_text(f'pixel_m = {pixel_m}\nside = "starboard"\n')
