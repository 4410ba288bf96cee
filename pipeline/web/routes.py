"""What the page asks for. Each function takes the map and its checked query, on a worker thread."""

import re
import tempfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from ...transforms.fusion.planning import second_looks
from ...transforms.sonar.windows import window_at
from .. import exports
from ..exports import wording
from ..exports.survey import name_second_look
from ..survey import mapstore
from ..survey.chips import view_chip
from ..survey.picture import ramp
from . import answers, queries, waterfall
from .answers import Json
from .hexes import View
from .state import MapState

POOR_POD = 0.5  # searched ground below this is shown as poorly seen

DOWNLOADS = {
    "contacts.gpx": ("Waypoints (GPX)", "For a chartplotter; none rejected"),
    "contacts.csv": ("Contact list (CSV)", "For a spreadsheet"),
    "contacts.geojson": ("Contacts (GeoJSON)", "For other web maps"),
    "contacts.kml": ("Contacts (KML)", "For Google Earth"),
    "report.html": ("Report", "One file, to print or send"),
    "lines.gpx": ("Lines to run (GPX)", "Routes over gaps, and second looks"),
    "all.gpkg": ("Everything (GeoPackage)", "For QGIS or ArcGIS"),
    "cells.parquet": ("Cells (GeoParquet)", "For analysis"),
    "mosaic.tif": ("Sonar mosaic (GeoTIFF)", "The picture of the bottom"),
    "heatmap.tif": ("Heatmap (GeoTIFF)", "Mean confidence, blue to red"),
    "chips.zip": ("Reviewed chips (ZIP)", "Examples for swathmap learn"),
}


def survey(state: MapState, _: queries.Moment) -> Json:
    labels, area = state.labels, state.search_area
    return {
        "name": state.source.name,
        "folder": state.source.folder is not None,
        "labels": {label: wording.label_title(label) for label in labels},
        "target": wording.with_article(labels[0]) if labels else "the target",
        "area": None if area is None else answers.polygons(area),
        "ramp": ["#" + bytes(rgb).hex() for rgb in ramp(np.linspace(0, 1, 41)).astype(np.uint8)],
        "poor_pod": POOR_POD,
        "max_remarks": queries.MAX_REMARKS,
        "downloads": [
            {"file": file, "title": DOWNLOADS[file][0], "use": DOWNLOADS[file][1]}
            for file in _downloads(state)
        ],
    }


def status(state: MapState, _: queries.Moment) -> Json:
    # The version is read first: if the map moves on meanwhile, the page will ask again.
    version, found, station = state.version, state.snapshot(), state.source.station()
    boats = [b for b in station.boats if b.latitude is not None] if station else []
    return {
        "version": version,
        "live": station is not None,
        "trouble": state.source.trouble(),
        "bounds": found.cells.bounds,
        "searched_m2": found.cells.searched_m2,
        "passes": state.remember("count", lambda store: mapstore.totals(store)["passes"], 0),
        "contacts": len(found.contacts),
        "notes": state.remember("notes", mapstore.read_notes, list[str]()),
        "boats": [answers.boat(boat, state.wake(boat.vessel)) for boat in boats],
    }


def hexes(state: MapState, query: queries.Hexes) -> Response:
    view = View(query.zoom, query.left, query.top, query.width, query.height)
    found = state.snapshot(query.passes).cells.hexes(view)
    return Response(found.encode(), media_type="application/octet-stream")


def contacts(state: MapState, query: queries.Contacts) -> Json:
    found, latest = state.snapshot(query.passes).contacts, state.latest_windows()
    best = islice(found.values(), min(query.limit, len(found)))
    return {"total": len(found), "contacts": [answers.contact_row(c, latest) for c in best]}


def contact(state: MapState, query: queries.OneContact) -> Json | None:
    found = state.snapshot(query.passes).contacts.get(query.id)
    if found is None:
        return None
    lines = [] if query.passes else second_looks([found])
    again = name_second_look(found, lines[0]) if lines else None
    return answers.contact_detail(found, state.latest_windows(), again)


def chip(state: MapState, query: queries.OneContact) -> Response:
    found = state.snapshot(query.passes).contacts.get(query.id)
    looks = [look for look in found.looks if look.pass_id == query.look] if found else []
    if not (found and looks):
        raise HTTPException(404)
    with state.store() as store:
        pixels = view_chip(store, found, looks[0])
    return Response(cv2.imencode(".png", pixels)[1].tobytes(), media_type="image/png")


def place(state: MapState, query: queries.Place) -> Json:
    return {
        "position": wording.position(query.latitude, query.longitude),
        "cell": state.snapshot(query.passes).cells.at(query.latitude, query.longitude),
    }


def tracks(state: MapState, _: queries.Moment) -> list[Json]:
    return state.remember("tracks", lambda _: [*map(answers.track, state.passes())], [])


def plan(state: MapState, _: queries.Moment) -> Json | None:
    return state.plan()


def strips(state: MapState, query: queries.Waterfall) -> Json:
    """A replayed pass from end to end, or else the end of a boat's run."""
    latest = state.latest_windows()
    if query.passes and (shown := state.passes()[: query.passes]):
        vessel, start_us, end_us = shown[-1].vessel, shown[-1].start_us, shown[-1].end_us
        windows = range(window_at(start_us), window_at(end_us) + 1)
    else:
        vessel = query.vessel if query.vessel in latest else next(iter(latest), "")
        end = latest.get(vessel, 0) + 1
        windows = range(end - waterfall.LIVE_WINDOWS if state.source.station() else 0, end)
    with state.store() as store:
        found = waterfall.describe_strips(store, vessel, windows)
    return found | {"vessels": list(latest), "vessel": vessel}


def strip(state: MapState, query: queries.Strip) -> Response:
    with state.store() as store:
        image = waterfall.strip_jpeg(store, query.vessel, query.start_us, query.range_m)
    if image is None:
        raise HTTPException(404)
    return Response(image, media_type="image/jpeg")


def mosaic(state: MapState, query: queries.Tile) -> Response:
    tiles = state.mosaic(query.passes)
    if tiles is None:
        raise HTTPException(404)
    return Response(tiles.png(query.z, query.x, query.y), media_type="image/png")


def download(state: MapState, query: queries.Download) -> Response:
    if query.file not in _downloads(state):
        raise HTTPException(404)
    scratch = tempfile.TemporaryDirectory(prefix="swathmap-")  # also removed if it is dropped
    path = Path(scratch.name, query.file)
    with state.survey(query.units) as found:
        exports.write(found, path.stem, path)
    name = re.sub(r"[^\w.-]+", "-", f"{state.source.name}-{query.file}")
    return FileResponse(path, filename=name, background=BackgroundTask(scratch.cleanup))


def review(state: MapState, change: queries.Change) -> Json:
    state.review(change)
    return {"version": state.version}


def add(state: MapState, mark: queries.Mark) -> Json:
    return {"id": state.add(mark), "version": state.version}


def _downloads(state: MapState) -> list[str]:
    return [file for file in DOWNLOADS if state.source.folder or file.startswith("contacts.")]
