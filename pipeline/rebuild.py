"""Rebuilds the bundled detector: `python -m swathmap.pipeline.rebuild`. It needs `train`."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ..models.dense import FEATURES
from ..models.detector import BUNDLED
from ..schemas.cards import Label, ModelCard, Scale
from ..schemas.formats import find_recordings, open_recording, read_pings
from ..schemas.settings import Settings
from ..transforms.sonar.assembly import assemble_tiles
from ..transforms.sonar.windows import PingWindow, cut_windows

SEABEDS = {"river": "recordings/humminbird-river", "reef": "recordings/starfish-reef"}


def windows_of(folder: Path) -> Iterator[PingWindow]:
    (path,) = find_recordings([str(folder)])
    return cut_windows(folder.name, read_pings(open_recording(path)))


def seabed_tiles(folder: Path, pixel_m: float) -> list[np.ndarray]:
    """A recording as the tiler shows it, in tiles as long as a window."""
    whole = Scale(pixel_m, (Label("seabed", 1, np.inf),), margin_m=np.inf)
    card = ModelCard("seabed", "none", (whole,), floor=1)
    tiles = (t for w in windows_of(folder) for t in assemble_tiles(w, Settings(), card).tiles)
    return [tile.image for tile in tiles if min(tile.image.shape) >= 160][::3]  # they overlap


def rebuild(
    data: Annotated[Path, typer.Argument(envvar="SWATHMAP_DATA")] = Path("../shared"),
    out: Annotated[Path, typer.Option(help="Where every model goes.")] = Path(".cache/model"),
    effort: Annotated[float, typer.Option(min=0.0001, help="Scales the training.")] = 1.0,
    only: Annotated[
        list[str] | None, typer.Option(help="Train just this model, and install nothing.")
    ] = None,
    install: Annotated[bool, typer.Option(help="Replace the bundled weights.")] = True,
) -> None:
    """Train the bundled detector and its held-out twins. It is slow without a GPU."""
    for name in ("labelled/sdvd", *SEABEDS.values()):
        if not (data / name).is_dir():
            raise typer.BadParameter(f"{data} holds no {name}; see docs/detectors.md.")

    from ..models.learning.adapter import ADAPTER
    from ..models.recipe.build import build, syllabus
    from ..models.recipe.sdvd import read_tiles
    from ..models.recipe.stocks import FINE_M, Real

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X", level=logging.ERROR)
    logging.getLogger("swathmap").setLevel(logging.INFO)
    out.mkdir(parents=True, exist_ok=True)
    seabeds = {name: seabed_tiles(data / folder, FINE_M) for name, folder in SEABEDS.items()}
    real = Real(read_tiles(data / "labelled/sdvd"), seabeds)
    if only and not {*only} <= syllabus(real).keys():
        raise typer.BadParameter(f"--only takes {', '.join(syllabus(real))}.")
    build(real, out, effort, only or ())
    if install and not only:
        for path in (BUNDLED, FEATURES, ADAPTER):
            shutil.copyfile(out / path.name, path)


if __name__ == "__main__":
    typer.run(rebuild)
