import h3
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.evidence import GEOD
from swathmap.transforms.fusion import earth

places = st.tuples(st.floats(-89.5, 89.5), st.floats(-180, 180))


@given(places, st.floats(0, 360), st.floats(0.1, 1000))
def test_steps_agree_with_geodesics(place, azimuth, metres):
    longitude, latitude, _ = GEOD.fwd(place[1], place[0], azimuth, metres)
    start, end = earth.to_points(*place), earth.to_points(latitude, longitude)
    step = metres * earth.unit(azimuth)
    assert abs(earth.steps(start, end) - step) < 0.001
    landed = earth.to_points(*earth.to_degrees(earth.moved(start, step)))
    assert earth.distances(landed, end) < 0.002


@given(places, st.integers(0, 15))
def test_parents_agree_with_h3(place, resolution):
    cell = h3.latlng_to_cell(*place, 15)
    (parent,) = earth.parents(np.array([h3.str_to_int(cell)], np.uint64), resolution)
    assert h3.int_to_str(int(parent)) == h3.cell_to_parent(cell, resolution)
    assert earth.resolution_of(parent) == resolution
