"""A survey's search area, its gaps, and lines that would fill them."""

import numpy as np
import shapely

from ...transforms.fusion.cells import cell_array
from ...transforms.fusion.planning import Plan, Reach, plan_search
from ...transforms.fusion.views import Ground
from . import mapstore
from .store import Store

_RECENT_PIECES = 200


def search_area(store: Store) -> shapely.MultiPolygon | None:
    """As it was read when the survey was last written to."""
    return shapely.from_wkb(store.get("area", bytes, b"")) if store.settings.search_area else None


def plan(store: Store, area: shapely.MultiPolygon | None = None) -> Plan:
    """For an area, or else the survey's own, or else the ground among the passes."""
    cells = cell_array(mapstore.read_cells(store))
    return plan_search(
        area or search_area(store), cells, mapstore.read_passes(store), _reach(store)
    )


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
