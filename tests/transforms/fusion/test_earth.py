import h3
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.evidence import GEOD
from swathmap.transforms.fusion import earth
from swathmap.transforms.fusion.arrays import near_pairs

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


@given(st.integers(0, 1000), st.integers(0, 600))
def test_near_pairs_are_those_that_trying_every_pair_finds(seed, count):
    rng = np.random.default_rng(seed)
    origin = earth.to_points(rng.uniform(-80, 80), rng.uniform(-180, 180))
    points, centres = earth.moved(origin, rng.normal(0, 20, (2, count, 2)) @ [1, 1j])
    reach_m = rng.uniform(1, 40, count)
    every = np.argwhere(earth.distances(points[:, None], centres) < reach_m)
    assert sorted(np.transpose(near_pairs(points, centres, reach_m)).tolist()) == every.tolist()
