"""Objects land where they are and keep their size, by geometry that the engine has no part in."""

import numpy as np
import pytest
from support.plates import Line, batch, hold_fixes, map_of

LINE = Line()
PLATES = [(12.0, 4.0), (17.0, -12.5), (24.0, 12.0), (30.0, -5.0)]


@pytest.mark.parametrize("course_deg", [0, 47, 90, 133, 180, 226, 270, 359.9])
def test_either_side_at_any_heading(course_deg):
    line = Line(course_deg=course_deg)
    line.assert_found(map_of([batch(line.steady(plates=PLATES))]), PLATES, within_m=0.1)


@pytest.mark.parametrize("speed_mps", [0.5, 2.5])
def test_size_does_not_depend_on_speed(speed_mps):
    pings = hold_fixes(LINE.steady(plates=PLATES, speed_mps=speed_mps))
    LINE.assert_found(map_of([batch(pings)]), PLATES)


def test_speed_that_doubles_along_the_line():
    time_s = np.arange(0, 30, 0.05)
    pings = hold_fixes(LINE.pings(time_s, 0.9 * time_s + 0.016 * time_s**2, PLATES))
    LINE.assert_found(map_of([batch(pings)]), PLATES)


@pytest.mark.parametrize("crab_deg", [-18, 18])
def test_beams_are_square_to_the_heading_and_not_the_course(crab_deg):
    pings = LINE.steady(plates=PLATES, crab_deg=crab_deg)
    LINE.assert_found(map_of([batch(pings)]), PLATES, size_share=0.15)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(Line(-43.5, 172.7, 200), id="southern hemisphere"),
        pytest.param(Line(-16.8, 179.9998, 80), id="antimeridian"),
        pytest.param(Line(65.0, -179.9996, 275), id="antimeridian westward"),
        pytest.param(Line(54.0, 11.9997, 100), id="UTM zone edge"),
        pytest.param(Line(-0.0002, 9.3, 5), id="equator"),
        pytest.param(Line(50.7, -0.0003, 90), id="Greenwich"),
        pytest.param(Line(79.0, 11.9, 60), id="Svalbard"),
        pytest.param(Line(start="2026-12-31T23:59:45"), id="midnight"),
    ],
)
def test_any_place_and_time(line):
    survey_map = map_of([batch(hold_fixes(line.steady(plates=PLATES)))])
    line.assert_found(survey_map, PLATES)
    along, aside = line.searched(survey_map)
    assert len(survey_map.passes) == 1
    assert len(along) > 80
    assert np.abs(aside).max() < 14.8
    assert 0 < along.min() < along.max() < 40


@pytest.mark.parametrize(("range_m", "samples"), [(25, 500), (15, 1300), (30, 1000)])
def test_range_or_sample_count_changes_under_an_object(range_m, samples):
    before = LINE.steady(plates=PLATES)
    after = LINE.steady(plates=PLATES, range_m=range_m, samples=samples)
    change = 272  # abeam of the second plate
    parts = [batch(before, slice(change)), batch(after, slice(change, None))]
    LINE.assert_found(map_of(parts), PLATES)


def test_range_jitters_in_the_third_decimal():
    range_m = 15 + np.random.default_rng(0).integers(-9, 10, 640) / 1000
    LINE.assert_found(map_of([batch(LINE.steady(plates=PLATES, range_m=range_m))]), PLATES)


def test_no_heading_falls_back_on_the_course():
    pings = hold_fixes(LINE.steady(plates=PLATES))
    LINE.assert_found(map_of([batch(pings, heading_deg=None)]), PLATES)


@pytest.mark.parametrize("logged", [np.nan, 0.0, 0.5, 2.0, 3.0], ids=lambda x: f"altitude x {x}")
def test_the_bottom_is_found_in_the_echoes_when_the_log_is_wrong(logged):
    pings = LINE.steady(plates=PLATES, altitude_m=np.linspace(2.2, 4, 640))
    survey_map = map_of([batch(pings, altitude_m=pings["altitude_m"] * logged)])
    LINE.assert_found(survey_map, PLATES, within_m=0.15)


def test_altitude_locks_on_a_multiple_for_a_while():
    pings = LINE.steady(plates=PLATES, altitude_m=3.0)
    pings["altitude_m"][185:480] *= 2
    LINE.assert_found(map_of([batch(pings)]), PLATES, within_m=0.15)


@pytest.mark.parametrize("nothing", [np.nan, 0.0], ids=["no fix", "null island"])
def test_no_fix_and_then_a_fix(nothing):
    pings = hold_fixes(LINE.steady(plates=[(3.0, 8.0), *PLATES]))
    pings["latitude"][:120] = pings["longitude"][:120] = nothing
    survey_map = map_of([batch(pings)])
    LINE.assert_found(survey_map, PLATES)
    assert LINE.searched(survey_map)[0].min() > 6


@pytest.mark.parametrize("jump_m", [4, 30, 5e5])
def test_fixes_that_jump_away_and_back_are_dropped(jump_m):
    pings = hold_fixes(LINE.steady(plates=PLATES))
    for first in (180, 380):
        wild = LINE.place(first / 16, jump_m)
        pings["latitude"][first : first + 20], pings["longitude"][first : first + 20] = wild[:2]
    survey_map = map_of([batch(pings)])
    LINE.assert_found(survey_map, PLATES)
    assert np.abs(LINE.searched(survey_map)[1]).max() < 14.8


@pytest.mark.parametrize("course_deg", [3, 35, 100])
def test_whole_metre_fixes_give_a_smooth_track(course_deg):
    line, plates = Line(course_deg=course_deg), [(20 + along, aside) for along, aside in PLATES]
    pings = hold_fixes(line.steady(60, plates))
    for name, degree_m in (("latitude", 111_200), ("longitude", 74_300)):
        pings[name] = np.round(pings[name] * degree_m) / degree_m
    survey_map = map_of([batch(pings, heading_deg=None)])
    line.assert_found(survey_map, plates, within_m=1.2, size_share=0.25)
    assert all(0 <= pod <= 0.92 for pod in survey_map.cells["pod"].to_pylist())  # one look's most
    assert len(survey_map.passes) == 1


@pytest.mark.parametrize("recorded", [True, False])
def test_a_towed_fish_sees_objects_from_where_it_is(recorded):
    time_s = np.arange(0, 32, 0.05)
    pings = LINE.pings(time_s, 1.25 * time_s, PLATES)
    pings["latitude"], pings["longitude"], _ = LINE.place(1.25 * time_s + 27.5)
    if recorded:
        survey_map = map_of([batch(pings, layback_m=27.5)])
    else:
        survey_map = map_of([batch(pings)], layback_m=27.5)
    LINE.assert_found(survey_map, PLATES)
    assert 30 < LINE.searched(survey_map)[0].max() < 40


def test_two_frequencies_are_one_look():
    pings = LINE.steady(plates=PLATES)
    survey_map = map_of([batch(pings), batch(pings, frequency_khz=450.0)])
    LINE.assert_found(survey_map, PLATES)
    assert {(c.passes_detected, c.passes_looked) for c in survey_map.contacts} == {(1, 1)}
    assert set(survey_map.cells["passes_looked"].to_pylist()) == {1}


@pytest.mark.parametrize("speed_mps", [0.5, 1.25, 3.0])
def test_an_object_slid_across_a_seam_is_reported_once_and_whole(speed_mps):
    # The line starts at 1 s past the minute, and windows meet at 3 s and every 6 s after.
    slides_m = np.linspace(-1.6, 1.6, 17) + 0.013
    seams_m = (np.arange(len(slides_m)) // 6 * 12 + 8) * speed_mps
    lanes_m = np.resize([4.5, -4.5, 8.5, -8.5, 12.5, -12.5], len(slides_m))
    plates = list(zip((seams_m + slides_m).tolist(), lanes_m.tolist(), strict=True))
    survey_map = map_of([batch(hold_fixes(LINE.steady(40 * speed_mps, plates, speed_mps)))])
    LINE.assert_found(survey_map, plates, size_share=0.13)
    assert len(survey_map.detections) == len(plates)
    assert not any(found.detection.cut for found in survey_map.detections)


def test_a_clock_that_only_counts_whole_seconds():
    pings = hold_fixes(LINE.steady(plates=PLATES))
    survey_map = map_of([batch(pings, time_us=pings["time_us"] // 10**6 * 10**6)])
    LINE.assert_found(survey_map, PLATES)


@pytest.mark.parametrize("fix_s", [0.1, 2, 5])
def test_other_fix_rates(fix_s):
    pings = hold_fixes(LINE.steady(50, PLATES), every=round(20 * fix_s))
    LINE.assert_found(map_of([batch(pings)]), PLATES)


def test_samples_that_begin_some_way_out():
    pings = LINE.steady(plates=PLATES)
    sides = {side: pings[side][:, 50:] for side in ("port", "starboard")}
    LINE.assert_found(map_of([batch(pings, start_m=1.5, **sides)]), PLATES, within_m=0.1)


def test_sides_with_different_ranges():
    pings, wider = (LINE.steady(plates=PLATES, range_m=range_m) for range_m in (15, 25))
    survey_map = map_of([batch(pings, port=wider["port"], port_range_m=25)])
    LINE.assert_found(survey_map, PLATES)
    aside = LINE.searched(survey_map)[1]
    assert aside.min() < -22
    assert aside.max() < 14.8
