import math
from collections import defaultdict

import h3.api.basic_int as h3
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from swathmap.pipeline.web.hexes import CellIndex, View
from swathmap.transforms.fusion.cells import CELL, cell_table


def table(values):
    """From each cell's confidence."""
    rows = np.zeros(len(values), CELL)
    rows["h3"], rows["confidence"] = list(values), list(values.values())
    rows["pod"], rows["searched"], rows["passes_looked"] = 0.8, 1, 1
    return cell_table(rows, ["body"])


def pixel(latitude, longitude, zoom):
    y = 0.5 - math.log(math.tan(math.pi / 4 + math.radians(latitude) / 2)) / math.tau
    return np.array([longitude / 360 + 0.5, y]) * 256 * 2**zoom


CELLS = h3.grid_disk(h3.latlng_to_cell(51.4, -2.6, 14), 3)


@given(st.lists(st.dictionaries(st.sampled_from(CELLS), st.sampled_from([None, 0.0, 0.5, 1.0]))))
def test_updates_leave_what_a_dictionary_would(updates):
    index, expected = CellIndex(), {}
    for update in updates:
        present = {cell: value for cell, value in update.items() if value is not None}
        index = index.updated(table(present), list(update.keys() - present.keys()))
        expected |= update
    held = sorted((cell, value) for cell, value in expected.items() if value is not None)
    assert index.rows[["h3", "confidence"]].tolist() == held
    assert index.searched_m2 == pytest.approx(sum(h3.cell_area(c, "m^2") for c, _ in held), 1e-3)


@given(st.floats(-70, 70), st.sampled_from([-2.6, 14.5, 179.9999, -180.0]), st.integers(8, 22))
def test_a_view_keeps_every_find_and_every_gap_at_any_distance(latitude, longitude, zoom):
    rng = np.random.default_rng(zoom)
    disk = h3.grid_disk(h3.latlng_to_cell(latitude, longitude, 14), 20)
    values = {cell: rng.random() for cell in disk if rng.random() < 0.8}
    corner = pixel(latitude, longitude, zoom) - 150
    shown = CellIndex().updated(table(values)).hexes(View(zoom, *corner, 300, 300))

    families = defaultdict(list)
    for cell, value in values.items():
        families[h3.cell_to_parent(cell, shown.resolution)].append(value)
    checked = 0
    for parent, inside in families.items():
        north, east = h3.cell_to_latlng(parent)
        xy = pixel(north, east + 360 * round((longitude - east) / 360), zoom) - corner
        if np.all(abs(xy - 150) <= 150):
            [at] = np.flatnonzero(np.hypot(*(shown.xy.T - xy).T) < 0.01)
            assert shown.confidence[at] == pytest.approx(max(inside))
            assert shown.share[at] == pytest.approx(len(inside) / 7 ** (14 - shown.resolution))
            assert shown.pod[at] == pytest.approx(0.8, 1e-4)
            checked += 1
    assert checked
    assert np.hypot(*shown.corners).mean() > 2
