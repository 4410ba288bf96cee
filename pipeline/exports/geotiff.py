"""Cloud-optimised GeoTIFFs in the survey's UTM zone: the mosaic, the heatmap, and POD."""

from pathlib import Path

import cv2
import numpy as np
from h3ronpy.vector import coordinates_to_cells
from pyproj import Transformer

from ...schemas.errors import UserError
from ...transforms.fusion import earth
from ...transforms.fusion.cells import cell_array
from ..survey.mosaic import grid_over, utm_zone, write_geotiff, write_mosaic
from ..survey.painter import Grid
from ..survey.picture import ramp
from .survey import Survey

NOT_SEARCHED = 255
_POD_COLOURS = (235, 245, 242), (31, 130, 133)
_PIXELS = 5e6  # are shared among the cells, within these bounds along the side of each
_PIXELS_A_CELL = (2.5, 5)
_MAX_FRAME_PIXELS = 4e9


def write(survey: Survey, layer: str, path: Path) -> None:
    written = (
        write_mosaic(survey.store, survey.passes, path)
        if layer == "mosaic"
        else _write_cells(survey, layer, path)
    )
    if not written:
        raise UserError(
            f"{survey.name} has no ground for a {layer}. Its summary.json says what became of "
            "the pings."
        )


def _write_cells(survey: Survey, layer: str, path: Path) -> bool:
    """Whole percents, which a palette colours, so that one file is both data and a picture."""
    cells = cell_array(survey.cells)
    # A cell that was not searched has a value only where something was seen in it.
    cells = cells[(cells["searched"] > 0) | (cells["confidence"] > 0) & (layer == "heatmap")]
    if not len(cells):
        return False
    ids = np.ascontiguousarray(cells["h3"])
    values = np.rint(100 * cells["confidence" if layer == "heatmap" else "pod"]).astype(np.uint8)
    resolution, crs = earth.resolution_of(ids[0]), utm_zone(survey.passes)
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    x, y = project.transform(*earth.to_degrees(earth.centres(ids))[::-1])
    side_m = earth.cell_side_m(resolution)
    bounds = (x.min() - side_m, y.min() - side_m, x.max() + side_m, y.max() + side_m)
    pixel_m = side_m / float(np.clip((_PIXELS / len(ids)) ** 0.5, *_PIXELS_A_CELL))
    grid = grid_over(bounds, round(pixel_m, 2))
    if not grid.width * grid.height < _MAX_FRAME_PIXELS:
        raise UserError(
            f"{survey.name} spreads too far for one {layer} picture. "
            "Export its cells as .parquet or .gpkg, or process each site by itself."
        )

    def paint(piece: Grid) -> np.ndarray | None:
        rows, columns = _pixels_near(x, y, side_m, piece)
        if not len(rows):
            return None
        places = (
            piece.west + (columns + 0.5) * piece.pixel,
            piece.north - (rows + 0.5) * piece.pixel,
        )
        longitude, latitude = project.transform(*places, direction="INVERSE")
        under = coordinates_to_cells(latitude, longitude, resolution).to_numpy()
        at = np.searchsorted(ids, under).clip(max=len(ids) - 1)
        pixels = np.full((piece.height, piece.width), NOT_SEARCHED, np.uint8)
        pixels[rows, columns] = np.where(ids[at] == under, values[at], NOT_SEARCHED)
        return pixels

    shares = np.linspace(0, 1, 101)
    colours = ramp(shares) if layer == "heatmap" else np.linspace(*_POD_COLOURS, len(shares))
    palette = dict(enumerate(map(tuple, colours.round().astype(int).tolist())))
    write_geotiff(path, crs, grid, paint, nodata=NOT_SEARCHED, overviews="NEAREST", palette=palette)
    return True


def _pixels_near(
    x: np.ndarray, y: np.ndarray, reach_m: float, grid: Grid
) -> tuple[np.ndarray, ...]:
    """The rows and columns within reach of any point, so that empty water costs nothing."""
    reach = int(reach_m / grid.pixel) + 1
    column, row = (x - grid.west) // grid.pixel + reach, (grid.north - y) // grid.pixel + reach
    marks = np.zeros((grid.height + 2 * reach, grid.width + 2 * reach), np.uint8)
    inside = (column >= 0) & (column < marks.shape[1]) & (row >= 0) & (row < marks.shape[0])
    if not inside.any():
        return np.nonzero(marks[:0])
    marks[row[inside].astype(int), column[inside].astype(int)] = 1
    near = cv2.dilate(marks, np.ones((2 * reach + 1,) * 2, np.uint8))
    return np.nonzero(near[reach:-reach, reach:-reach])
