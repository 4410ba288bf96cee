"""The sonar mosaic as a cloud-optimised GeoTIFF in the survey's UTM zone."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...schemas.errors import UserError
from ...schemas.maps import Pass
from .painter import Grid, Painter
from .store import Store

_PIECE_PX = 1536
# Unless a pixel size is set, it doubles from the finest until the mosaic is within these.
_FINEST_M = 0.05
_SWEPT_PIXELS = 32e6
_FRAME_PIXELS = 128e6
MAX_FRAME_PIXELS = 20e9


def utm_zone(passes: Sequence[Pass]) -> str:
    """The zone in which the middle pass begins."""
    track = passes[len(passes) // 2].track
    hemisphere = 32601 if track.latitude[0] >= 0 else 32701
    return f"EPSG:{hemisphere + int((track.longitude[0] + 180) % 360 // 6)}"


def write_mosaic(store: Store, passes: Sequence[Pass], path: Path) -> bool:
    """False if there was nothing to paint."""
    painter = Painter(store, passes, utm_zone(passes)) if passes else None
    boxes = painter.boxes[np.isfinite(painter.boxes).all(axis=1)] if painter else np.zeros(0)
    if painter is None or not len(boxes):
        return False
    bounds = (*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0))
    pixel_m = store.settings.mosaic_pixel_m
    if pixel_m is None:
        frame_m2 = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
        excess = max(min(painter.area_m2, frame_m2) / _SWEPT_PIXELS, frame_m2 / _FRAME_PIXELS)
        pixel_m = _FINEST_M * 2 ** max(math.ceil(math.log2(math.sqrt(excess) / _FINEST_M)), 0)
    grid = grid_over(bounds, pixel_m)
    if grid.width * grid.height > MAX_FRAME_PIXELS:
        raise UserError(
            f"A mosaic of {store.folder} at {pixel_m:g} m would be {grid.width:,} x "
            f"{grid.height:,} pixels. Raise mosaic_pixel_m, or leave it unset."
        )
    write_geotiff(
        path,
        painter.crs,
        grid,
        lambda piece: painter.paint(piece) if len(painter.touching(piece)) else None,
    )
    return True


def grid_over(bounds: Iterable[float], pixel: float) -> Grid:
    """The grid that holds west, south, east and north, with edges on multiples of the pixel."""
    west, south, east, north = (float(edge) / pixel for edge in bounds)
    width, height = math.ceil(east) - math.floor(west), math.ceil(north) - math.floor(south)
    return Grid(
        math.floor(west) * pixel, math.ceil(north) * pixel, pixel, max(width, 1), max(height, 1)
    )


def write_geotiff(
    path: Path,
    crs: str,
    grid: Grid,
    paint: Callable[[Grid], np.ndarray | None],
    dtype: str = "uint8",
    nodata: float = 0,
    overviews: str = "AVERAGE",
    palette: dict[int, tuple[int, ...]] | None = None,
) -> None:
    """Asks `paint` for one piece at a time, so memory does not grow with the picture."""
    import rasterio
    import rasterio.shutil
    from rasterio.windows import Window

    transform = rasterio.Affine(grid.pixel, 0, grid.west, 0, -grid.pixel, grid.north)
    with (
        tempfile.TemporaryDirectory(prefix=".mosaic-", dir=path.parent) as scratch,
        rasterio.Env(GDAL_CACHEMAX=16 << 20),
    ):
        plain = Path(scratch, "plain.tif")
        layout = {
            "tiled": True,
            "blockxsize": 512,
            "blockysize": 512,
            "sparse_ok": True,
            "bigtiff": "IF_SAFER",
        }
        with rasterio.open(
            plain, "w", "GTiff", grid.width, grid.height, 1, crs, transform, dtype, nodata, **layout
        ) as file:
            if palette:
                file.write_colormap(1, palette)
            for column, row, piece in _pieces(grid):
                if (pixels := paint(piece)) is not None:
                    file.write(pixels, 1, window=Window(column, row, piece.width, piece.height))
        rasterio.shutil.copy(
            plain,
            path,
            driver="COG",
            compress="DEFLATE",
            level=1,
            overview_resampling=overviews,
            bigtiff="IF_SAFER",
            sparse_ok=True,
        )


def _pieces(grid: Grid) -> Iterator[tuple[int, int, Grid]]:
    for row in range(0, grid.height, _PIECE_PX):
        for column in range(0, grid.width, _PIECE_PX):
            size = min(_PIECE_PX, grid.width - column), min(_PIECE_PX, grid.height - row)
            west, north = grid.west + column * grid.pixel, grid.north - row * grid.pixel
            yield column, row, Grid(west, north, grid.pixel, *size)
