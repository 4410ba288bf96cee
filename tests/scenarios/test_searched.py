"""Ground counts as searched only where an object would have been found."""

import tracemalloc

import h3
import numpy as np
import pytest
from support.plates import BED, Line, batch, hold_fixes, map_of, searched_cells

LINE = Line()
REACH_M = 14.8  # on the ground, for 15 m of slant range from 2.5 m up
CELL_M = 1.1  # a cell whose centre is nearer than this to an edge has much of itself beyond it


def searched(*batches):
    return LINE.searched(map_of(batches))


def assert_gap(along_m, first_m, last_m):
    assert not np.any((along_m > first_m - 0.4) & (along_m < last_m + 0.4))
    assert np.any(along_m < first_m)
    assert np.any(along_m > last_m)


def test_a_clean_line_is_searched_but_for_nadir_and_the_far_edge():
    along, aside = searched(batch(LINE.steady()))
    assert np.abs(aside).min() > 1.5
    assert np.abs(aside).max() < REACH_M - 0.6
    assert 0.6 < along.min() < along.max() < 39.4
    assert min((aside > 0).sum(), (aside < 0).sum()) > 45


@pytest.mark.parametrize("lost_m", [0.8, 1.5, 3, 10])
def test_dropped_pings_leave_a_gap(lost_m):
    plates = [(10.0, 7.0), (34.0, -7.0)]
    run_m = np.arange(640) / 16
    pings = batch(hold_fixes(LINE.steady(plates=plates)), (run_m < 18) | (run_m > 18 + lost_m))
    survey_map = map_of([pings])
    LINE.assert_found(survey_map, plates)
    assert_gap(LINE.searched(survey_map)[0], 18, 18 + lost_m)


@pytest.mark.parametrize("lost_m", [1.5, 6, 30])
@pytest.mark.parametrize("fault", ["silence", "noise", "saturation", "one ping repeated"])
def test_pings_that_show_no_bed_leave_a_gap(fault, lost_m):
    pings = LINE.steady(30 + lost_m)
    rows = slice(16 * 18, round(16 * (18 + lost_m)))
    for side in ("port", "starboard"):
        echo = pings[side][rows]
        noise = np.random.default_rng(0).rayleigh(2, echo.shape)
        echo[:] = {"silence": 0, "noise": noise, "saturation": 255}.get(fault, echo[0])
    assert_gap(searched(batch(pings))[0], 18, 18 + lost_m)


@pytest.mark.parametrize("level", [2, BED])
def test_a_sonar_that_hears_only_noise_searches_nothing(level):
    pings = LINE.steady()
    noise = np.random.default_rng(0).rayleigh(level, (2, 640, 500)).astype(np.uint8)
    assert not searched(batch(pings, port=noise[0], starboard=noise[1])).size


@pytest.mark.parametrize(
    ("side", "other", "sign"), [("port", "starboard", -1), ("starboard", "port", 1)]
)
@pytest.mark.parametrize("other_is", ["absent", "silent", "hissing"])
def test_one_side_only(side, other, sign, other_is):
    pings = LINE.steady(plates=[(15.0, 8.0), (25.0, -8.0)])
    hiss = np.random.default_rng(0).rayleigh(3, pings[side].shape).astype(np.uint8)
    samples = {"absent": None, "silent": 0 * hiss, "hissing": hiss}[other_is]
    survey_map = map_of([batch(pings, **{other: samples})])
    LINE.assert_found(survey_map, [(20.0 - 5 * sign, 8.0 * sign)])
    aside = LINE.searched(survey_map)[1]
    assert len(aside) > 45
    assert (aside * sign).min() > 0


def test_sides_with_unequal_ping_rates_and_counts():
    plates = [(12.0, 8.0), (20.0, -8.0), (32.0, 6.0)]
    pings = LINE.steady(plates=plates, ping_hz=40)
    port = batch(pings, slice(1, 900, 3), starboard=None)  # ends at 28 m
    survey_map = map_of([batch(pings, port=None), port])
    LINE.assert_found(survey_map, plates, size_share=0.15)
    along, aside = LINE.searched(survey_map)
    assert 24 < along[aside < 0].max() < 28
    assert along[aside > 0].max() > 36


def test_a_shorter_range_searches_a_narrower_strip():
    run_m = np.arange(640) / 16
    along, aside = searched(batch(LINE.steady(range_m=np.where(abs(run_m - 20) < 3, 8.0, 15.0))))
    assert np.abs(aside[abs(along - 20) < 3.4]).max() < 7.6 - 0.5
    assert np.abs(aside).max() > 12


@pytest.mark.parametrize("beyond", ["silence", "noise"])
def test_ground_past_the_last_echo_is_not_searched(beyond):
    pings = LINE.steady()
    noise = np.random.default_rng(0).rayleigh(1.6, (640, 200))
    pings["starboard"][:, 300:] = noise * (beyond == "noise")  # a bank, 9 m away in slant range
    aside = searched(batch(pings))[1]
    assert 6 < aside.max() < 8.65 - 0.4
    assert aside.min() < -12


def test_a_long_shadow_is_not_searched():
    pings = LINE.steady()
    pings["starboard"][16 * 15 : 16 * 25, 200:420] = 2  # from 5.5 to 12.3 m on the ground
    along, aside = searched(batch(pings))
    assert not np.any((abs(along - 20) < 5) & (aside > 5.5) & (aside < 12.3))
    assert np.any((abs(along - 20) < 5) & (aside < -8))


def test_water_deeper_than_the_range_is_not_searched():
    pings = LINE.steady(altitude_m=22.0)
    assert not searched(batch(pings)).size
    assert not searched(batch(pings, altitude_m=None)).size
    assert not searched(batch(pings, altitude_m=3.0)).size  # the sounder has locked on fish


def moving(*legs, plates=(), crab_deg=0.0):
    """Pings of legs given as (seconds, metres a second), with 1 Hz fixes."""
    speeds = np.concatenate([np.full(round(20 * seconds), speed) for seconds, speed in legs])
    time_s = np.arange(len(speeds)) / 20
    return hold_fixes(LINE.pings(time_s, np.cumsum(speeds) / 20, plates, crab_deg=crab_deg))


@pytest.mark.parametrize("scatter_m", [0, 0.3, 1.5])
@pytest.mark.parametrize("compass", [True, False])
def test_a_boat_at_rest_searches_nothing_while_its_gps_wanders(scatter_m, compass):
    pings = moving((90, 0.0), plates=[(0.0, 7.0)])
    steps = np.random.default_rng(1).normal(0, scatter_m / 20**0.5, (2, 110))
    wander_m = [np.convolve(step, np.ones(20), "valid")[:90].repeat(20) for step in steps]
    pings["latitude"], pings["longitude"], _ = LINE.place(*wander_m)
    survey_map = map_of([batch(pings) if compass else batch(pings, heading_deg=None)])
    assert not LINE.searched(survey_map).size
    assert not survey_map.contacts


@pytest.mark.parametrize(("speed_mps", "crab_deg"), [(0.1, 0), (0.6, 90), (0.6, -75), (-0.8, 0)])
def test_drifting_and_going_astern_search_nothing(speed_mps, crab_deg):
    assert not searched(batch(moving((40, speed_mps), crab_deg=crab_deg))).size


def test_a_stop_abeam_of_an_object_does_not_smear_or_double_it():
    plates = [(8.0, -7.0), (20.0, 7.0), (32.0, -7.0)]
    survey_map = map_of([batch(moving((16, 1.25), (20, 0), (16, 1.25), plates=plates))])
    found = LINE.contacts(survey_map)
    misses_m = np.linalg.norm(found[:, None] - np.array(plates), axis=2)
    assert misses_m.min(axis=1).max() < 0.7
    assert (misses_m < 0.7).sum(axis=0).tolist() in ([1, 0, 1], [1, 1, 1])
    assert all(contact.best.detection.along_m < 1.8 for contact in survey_map.contacts)
    if len(found) == 2:
        assert np.hypot(*(LINE.searched(survey_map).T - plates[1]).T).min() > CELL_M


def test_backing_up_and_going_on_finds_each_object_once():
    plates = [(16.0, 7.0), (32.0, -7.0)]
    pings = moving((18, 1.25), (2, 0), (14, -0.9), (2, 0), (24, 1.25), plates=plates)
    survey_map = map_of([batch(pings)])
    LINE.assert_found(survey_map, plates)
    assert max(contact.passes_looked for contact in survey_map.contacts) == 2


def test_a_position_that_freezes_while_the_boat_goes_on():
    plates = [(8.0, 7.0), (52.0, -7.0)]
    pings = hold_fixes(LINE.steady(60, [*plates, (30.0, 9.0)]))
    for name in ("latitude", "longitude"):
        pings[name][16 * 20 : 16 * 40] = pings[name][16 * 20]
    survey_map = map_of([batch(pings)])
    if len(survey_map.contacts) == 2:
        assert_gap(LINE.searched(survey_map)[0], 24, 36)
    else:  # carried across the outage, which is right only if it lands in the right place
        plates.append((30.0, 9.0))
    LINE.assert_found(survey_map, plates)


@pytest.mark.parametrize(
    "sonar",
    [
        pytest.param({"speed_mps": 25, "length_m": 600}, id="25 m/s"),
        pytest.param({"ping_hz": 2}, id="two pings a second"),
        pytest.param({"range_m": 60, "samples": 64}, id="a sample a metre"),
        pytest.param(
            {"range_m": 180, "altitude_m": 2, "samples": 9000, "ping_hz": 4, "speed_mps": 1.5},
            id="180 m in 2 m of water",
        ),
        pytest.param(
            {"range_m": 180, "samples": 9000, "ping_hz": 4, "speed_mps": 25, "length_m": 800},
            id="180 m at 25 m/s",
        ),
    ],
)
def test_data_too_coarse_to_show_the_target_searches_nothing_in_bounded_memory(sonar):
    pings = batch(LINE.steady(**sonar))
    tracemalloc.start()
    try:
        survey_map = map_of([pings])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not LINE.searched(survey_map).size
    assert peak_bytes < 300e6


def test_a_four_second_recording_is_mapped():
    survey_map = map_of([batch(hold_fixes(LINE.steady(8, [(4.0, 7.0)], speed_mps=2)))])
    LINE.assert_found(survey_map, [(4.0, 7.0)])
    along = LINE.searched(survey_map)[0]
    assert 0 < along.min() < along.max() < 8


def test_a_position_that_steps_for_good_claims_no_ground_in_between():
    time_s = np.arange(0, 40, 0.05)
    pings = LINE.pings(time_s, 1.25 * time_s)
    pings["latitude"], pings["longitude"], _ = LINE.place(1.25 * time_s + 12 * (time_s >= 20))
    assert_gap(searched(batch(hold_fixes(pings)))[0], 26, 36)


@pytest.mark.parametrize("seed", [*range(12), 30, 45, 47, 118, 122, 131, 154, 166])
def test_whatever_goes_wrong_an_object_on_searched_ground_is_found(seed):
    rng = np.random.default_rng(seed)
    speed_mps, altitude_m = rng.uniform((0.6, 1.5), (2.5, 5))
    kinds = rng.choice(["dropped", "silent", "no fix", "short range"], seed % 4)
    faults = [(str(kind), rng.random(), rng.uniform(0.5, 2.8) ** 2) for kind in kinds]
    plates = [(2.0 + 1.7 * i, (3.0, -13.5, 8.0, -4.0, 13.5, -9.0)[i % 6]) for i in range(18)]
    sonar = {"speed_mps": speed_mps, "altitude_m": altitude_m, "samples": 400}
    pings = hold_fixes(LINE.steady(33, plates, **sonar))
    kept = np.ones(len(pings["number"]), bool)
    for fault, share, lasts_s in faults:
        rows = slice(int(share * len(kept)), int(share * len(kept) + 20 * lasts_s))
        if fault == "dropped":
            kept[rows] = False
        elif fault == "silent":
            pings["port"][rows] = 0
        elif fault == "no fix":
            pings["latitude"][rows] = pings["longitude"][rows] = np.nan
        else:
            short = LINE.steady(33, plates, range_m=9.0, **sonar)
            for name in ("port", "starboard", "port_range_m", "starboard_range_m"):
                pings[name][rows] = short[name][rows]
    survey_map = map_of([batch(pings, kept)])
    cells, found = searched_cells(survey_map), LINE.contacts(survey_map)
    for plate in plates:
        latitude, longitude, _ = LINE.place(*plate)
        if h3.latlng_to_cell(latitude[0], longitude[0], 14) in cells:
            assert np.hypot(*(found - plate).T).min(initial=9) < 0.7, (
                f"{plate} was missed: {faults}"
            )
    for contact in found:
        assert np.hypot(*(plates - contact).T).min() < 0.9, f"nothing lies at {contact}: {faults}"
