"""Writes simulated recordings, their truth, and folders of labelled chips."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pyarrow as pa

from ...schemas.errors import UserError
from ...schemas.formats.archive import write_archive
from ...schemas.formats.humminbird import write_humminbird
from ...schemas.formats.jsf import write_jsf
from ...schemas.formats.lowrance import write_lowrance
from ...schemas.formats.omniscan import write_svlog
from ...schemas.formats.starfish import write_logdoc
from ...schemas.formats.waterfall import write_waterfall
from ...schemas.formats.xtf import write_xtf
from ...schemas.images import MAX_IMAGE_PIXELS
from .shapes import CLUTTER, TARGETS
from .survey import Survey
from .tiles import render_tile
from .truth import truth_geojson

WRITERS: dict[str, Callable[[Path, Iterable[pa.RecordBatch]], object]] = {
    ".xtf": write_xtf,
    ".jsf": write_jsf,
    ".dat": write_humminbird,
    ".sl2": write_lowrance,
    ".sl3": write_lowrance,
    ".svlog": write_svlog,
    ".logdoc": write_logdoc,
    ".png": write_waterfall,
    ".parquet": write_archive,
}
_FULL_FORMATS = (".xtf", ".jsf", ".parquet")
CHIP_PX = 112
BACKGROUND = "background"
_FAINTEST_CHIP = 0.45  # of `Tile.contrast`


def truth_path(recording: Path) -> Path:
    return recording.with_suffix(".truth.geojson")


def _check_fits(path: Path, survey: Survey) -> None:
    suffix, sonar = path.suffix.lower(), survey.sonar
    if suffix not in WRITERS:
        raise UserError(f"{path}: end the name with one of {', '.join(WRITERS)}.")
    if suffix not in _FULL_FORMATS and (len(sonar.frequencies_khz) > 1 or sonar.bits > 8):
        raise UserError(f"{path}: two frequencies and 16 bits need {', '.join(_FULL_FORMATS)}.")
    samples = survey.pings * len(sonar.frequencies_khz) * 2 * sonar.samples
    if suffix == ".png" and samples > MAX_IMAGE_PIXELS:
        raise UserError(f"{path} would be too large an image. Give a shorter --duration.")
    needed = samples * sonar.bits // 8
    free = disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    if needed > free:
        raise UserError(
            f"{path} needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. "
            "Give a shorter --duration."
        )


def write_recording(path: Path, survey: Survey, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes pings in the format of the path's extension, and the truth beside them.

    Nothing is overwritten, and nothing appears until all of it is written.
    """
    if path.exists():
        raise UserError(f"{path} exists already. Give another name, or delete it first.")
    _check_fits(path, survey)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".simulating-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        WRITERS[path.suffix.lower()](draft, batches)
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
    draws = {name: np.random.default_rng((seed, *name.encode())) for name in [*labels, BACKGROUND]}
    for number in range(1, count + 1):
        # One of each before any is written, so that a class that cannot be drawn leaves nothing.
        images = {label: render_chip(rng, label, pixel_m) for label, rng in draws.items()}
        for label, image in images.items():
            path = folder / label / f"{number:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
            yield path
    (folder / "chips.toml").write_text(f'pixel_m = {pixel_m}\nside = "starboard"\n')
