"""A survey's search area, its gaps, and lines that would fill them."""

from pathlib import Path

import numpy as np
import shapely

from ...schemas.areas import read_area
from ...transforms.fusion.cells import cell_array
from ...transforms.fusion.planning import Plan, Reach, plan_search
from ...transforms.fusion.views import Ground
from . import mapstore
from .store import Store

_RECENT_PIECES = 200


def keep_area(store: Store) -> None:
    """Copies the area that the settings name into the survey, which then needs its file no more."""
    path = store.settings.search_area
    if path and (Path(path).exists() or store.get("area_path", str, "") != path):
        store.put(area_path=path, area=read_area(path).wkb)


def search_area(store: Store) -> shapely.MultiPolygon | None:
    path = store.settings.search_area
    if not path:
        return None
    if store.get("area_path", str, "") != path:
        return read_area(path)
    return shapely.from_wkb(store.get("area", bytes, b""))


def plan(store: Store) -> Plan:
    """Without a search area, the gaps are those among the passes."""
    cells = cell_array(mapstore.read_cells(store))
    return plan_search(search_area(store), cells, mapstore.read_passes(store), _reach(store))


def _reach(store: Store) -> Reach:
    """What the sonar has lately been seeing."""
    if not mapstore.version(store):
        return Reach()
    query = "SELECT piece FROM map_pieces ORDER BY start_us DESC LIMIT ?"
    rows = store.db.execute(query, (_RECENT_PIECES,))
    strips = Ground.of([mapstore.decode_piece(piece) for (piece,) in rows]).strips
    seen = strips["far_m"] > strips["near_m"]
    if not seen.any():
        return Reach()
    return Reach(float(np.median(strips["near_m"][seen])), float(np.median(strips["far_m"][seen])))
