"""Rebuilds the bundled detector: `python -m swathmap.pipeline.rebuild DATA --out FOLDER`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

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
    return [tile.image for tile in tiles if min(tile.image.shape) >= 160]
