"""Reads a search area from GeoJSON, KML, KMZ or GPX, however it was drawn."""

import codecs
import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from defusedxml import ElementTree

from .errors import UserError
from .formats.positions import beyond_degrees, to_degrees

MAX_BYTES = 20_000_000
MAX_SPAN_DEG = 2.0  # of one polygon, north to south: about 220 km

Ring = list[Any]  # of longitude and latitude, as numbers or text


@dataclass
class _Drawing:
    polygons: list[list[Ring]] = field(default_factory=list)  # the outside, then the holes
    lines: list[Ring] = field(default_factory=list)
    points: Ring = field(default_factory=list)
    crs: str | None = None


def read_area(path: str | Path) -> shapely.MultiPolygon:
    """The area in WGS 84. Across the antimeridian, longitudes run on past 180.

    It is the file's polygons; or else its lines, closed; or else its points, as corners.
    """
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        drawing = _drawing(path, data)
        shapes = _shapes(path, drawing)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path given to --area.") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RuntimeError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        ElementTree.ParseError,
    ) as error:
        raise UserError(
            f"{path} cannot be read as a search area: {error}. "
            "Save it again as GeoJSON, KML or GPX."
        ) from error
    parts = [part for part in shapely.get_parts(shapely.union_all(shapes)) if part.area > 0]
    if not parts:
        raise UserError(
            f"{path} encloses no area. Draw a polygon, or give a route or waypoints with at least "
            "three corners."
        )
    if any(part.bounds[3] - part.bounds[1] > MAX_SPAN_DEG for part in parts):
        raise UserError(f"{path} has an area over 220 km long. Check its corners, or divide it.")
    return shapely.MultiPolygon(parts)


def _drawing(path: str | Path, data: bytes) -> _Drawing:
    if data.startswith(b"PK") and len(data) <= MAX_BYTES:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(".kml")]
            data = archive.open(names[0]).read(MAX_BYTES + 1) if names else b"PK"
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB. Save the search area alone.")
    drawing = _Drawing()
    first = data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
    if first in (b"{", b"["):
        _add_geojson(drawing, json.loads(data))
    elif first == b"<":
        _add_xml(drawing, ElementTree.fromstring(data.removeprefix(codecs.BOM_UTF8).lstrip()))
    else:
        raise UserError(f"{path} is not GeoJSON, KML or GPX. Save the search area as one of those.")
    return drawing


def _add_geojson(drawing: _Drawing, node: Any) -> None:
    if isinstance(node, list):
        for member in node:
            _add_geojson(drawing, member)
    elif node:
        node = {key.lower(): value for key, value in node.items()}
        if crs := node.get("crs"):  # GIS programs write it when a layer is projected
            drawing.crs = crs["properties"]["name"]
        kind = str(node.get("type")).lower()
        into = {"polygon": drawing.polygons, "linestring": drawing.lines, "point": drawing.points}
        if (found := into.get(kind.removeprefix("multi"))) is not None:
            found += node["coordinates"] if kind.startswith("multi") else [node["coordinates"]]
        for key in ("features", "geometries", "geometry"):
            _add_geojson(drawing, node.get(key))


def _add_xml(drawing: _Drawing, root: Any) -> None:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()

    def kml(element: Any) -> list[Ring]:
        texts = (re.sub(r"\s*,\s*", ",", e.text or "") for e in element.iter("coordinates"))
        return [[point.split(",") for point in text.split()] for text in texts]

    def gpx(element: Any, tag: str) -> Ring:
        return [(point.attrib["lon"], point.attrib["lat"]) for point in element.iter(tag)]

    for polygon in root.iter("polygon"):
        holes = [ring for inner in polygon.iter("innerboundaryis") for ring in kml(inner)]
        drawing.polygons.append([ring for ring in kml(polygon) if ring not in holes] + holes)
    for tag in ("linearring", "linestring"):
        drawing.lines += [ring for element in root.iter(tag) for ring in kml(element)]
    drawing.points += [p for element in root.iter("point") for ring in kml(element) for p in ring]
    # A chartplotter exports the boat's own tracks with everything else, so a route comes first.
    routes = [gpx(route, "rtept") for route in root.iter("rte")]
    drawing.lines += routes or [gpx(track, "trkpt") for track in root.iter("trk")]
    drawing.points += gpx(root, "wpt")


def _shapes(path: str | Path, drawing: _Drawing) -> list[shapely.Geometry]:
    def corners(ring: Ring, west: float | None = None) -> np.ndarray:
        x, y = np.array([(float(point[0]), float(point[1])) for point in ring]).T
        if not np.isfinite(x + y).all():
            raise ValueError("a position is not a number")
        if drawing.crs and beyond_degrees(x, y):
            y, x = to_degrees(x, y, drawing.crs, str(path))
        if not ((abs(y) <= 90) & (abs(x) <= 360)).all():
            raise UserError(
                f"{path} has positions that are not longitude, then latitude (the first is "
                f"{x[0]:g}, {y[0]:g}). Save it in WGS 84 degrees, in that order."
            )
        start = (x[0] + 180) % 360 - 180 if west is None else west
        return np.stack([x - 360 * np.round((x - start) / 360), y], axis=1)

    def outlined(points: np.ndarray) -> shapely.Geometry:
        """Corners out of order would make a bow tie, and leave half of the area out."""
        shape = shapely.Polygon(points)
        return shape if shape.is_valid else shape.convex_hull

    if polygons := [rings for rings in drawing.polygons if rings and len(rings[0]) >= 3]:
        shapes = []
        for outside, *holes in polygons:
            rim = corners(outside)
            cut = [shapely.Polygon(corners(hole, rim[0, 0])) for hole in holes if len(hole) >= 3]
            shapes.append(outlined(rim).difference(shapely.union_all(shapely.make_valid(cut))))
        return shapes
    rings = [line for line in drawing.lines if len(line) >= 3] or [drawing.points]
    return [outlined(corners(ring)) for ring in rings if len(ring) >= 3]
