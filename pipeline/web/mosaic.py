"""The sonar mosaic as Web Mercator tiles."""

import json
import math
import threading
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ...schemas.maps import Pass
from ..survey.painter import Grid, Painter
from ..survey.store import Store
from .hexes import EQUATOR_M

TILE_PX = 512
_CRS = "EPSG:3857"


class MosaicTiles:
    """For one state of a survey. Tiles are made one at a time, to spare a busy station."""

    def __init__(self, folder: Path, passes: Sequence[Pass], *, whole: bool) -> None:
        self._folder, self._passes, self._lock = folder, passes, threading.Lock()
        self._painter: Painter | None = None
        self._file = _finished_mosaic(folder) if whole else None

    def png(self, zoom: int, x: int, y: int) -> bytes:
        side = EQUATOR_M / 2**zoom
        grid = Grid(
            x * side - EQUATOR_M / 2, EQUATOR_M / 2 - y * side, side / TILE_PX, TILE_PX, TILE_PX
        )
        with self._lock:
            grey = _read_overview(self._file, grid) if self._file else None
            if grey is None:
                grey = self._paint(grid)
        pixels = np.dstack([grey, grey, grey, (grey > 0) * np.uint8(255)])
        return cv2.imencode(".png", pixels if grey.any() else pixels[:1, :1])[1].tobytes()

    def _paint(self, grid: Grid) -> np.ndarray:
        with Store(self._folder) as store:
            self._painter = self._painter or Painter(store, self._passes, _CRS)
            self._painter.store = store
            return self._painter.paint(grid)


def _finished_mosaic(folder: Path) -> Path | None:
    """mosaic.tif, unless pings have been mapped since it was written."""
    try:
        written = json.loads((folder / "summary.json").read_bytes())["pings"]
    except (OSError, ValueError, KeyError):
        return None
    with Store(folder) as store:
        (mapped,) = store.db.execute("SELECT total(pings) FROM evidence").fetchone()
    file = folder / "mosaic.tif"
    return file if written == mapped and file.exists() else None


def _read_overview(file: Path, grid: Grid) -> np.ndarray | None:
    """A distant view holds thousands of swaths, which the file has already put together.

    None where the view is closer than the file is sharp.
    """
    import rasterio
    from rasterio.vrt import WarpedVRT

    pixel_m = grid.pixel / math.cosh(grid.north * math.tau / EQUATOR_M)
    with rasterio.open(file) as whole:
        if pixel_m < whole.res[0]:
            return None
        level = sum(whole.res[0] * factor <= pixel_m for factor in whole.overviews(1)) - 1
    transform = rasterio.Affine(grid.pixel, 0, grid.west, 0, -grid.pixel, grid.north)
    view = {"crs": _CRS, "transform": transform, "width": grid.width, "height": grid.height}
    with (
        rasterio.open(file, **({"overview_level": level} if level >= 0 else {})) as source,
        WarpedVRT(source, resampling=rasterio.enums.Resampling.bilinear, **view) as warped,
    ):
        return warped.read(1)
