from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from swathmap.models.simulator import EXACT, Boat, Navigation, Scene, Survey, lawnmower, truth_of
from swathmap.models.simulator.route import Route
from swathmap.models.simulator.scenarios import SCENARIOS, demo, hard, reference

EARTH = Geod(ellps="WGS84")
TIMES_S = np.arange(0, 200, 0.05)


def logged_m(survey):
    logged = survey.logged(TIMES_S)
    return np.array(survey.to_local(logged["latitude"], logged["longitude"]))


@given(
    st.lists(
        st.tuples(st.integers(-40, 40), st.integers(-40, 40), st.integers(0, 359)),
        min_size=2,
        max_size=4,
    ),
    st.integers(2, 30),
)
def test_a_route_runs_every_line_and_never_turns_tighter_than_the_boat_can(places, radius_m):
    lines = [lawnmower(1, 20, 0, heading, (east, north))[0] for east, north, heading in places]
    route = Route(lines, radius_m)
    east, north, course = route.at(np.arange(0, route.length_m, 0.1))
    assert np.hypot(np.diff(east), np.diff(north)) == pytest.approx(0.1, abs=2e-3)
    assert np.abs(np.diff(course)).max() <= 0.1 / radius_m + 1e-6
    travel = np.arctan2(np.diff(east), np.diff(north))
    assert np.cos(travel - course[1:]).min() > 0.999
    ends = np.transpose(route.at(route.spans_m.ravel())[:2])
    assert ends == pytest.approx(np.reshape(lines, (-1, 2)), abs=0.01)


def test_lines_twice_the_turning_radius_apart_are_joined_by_a_half_circle():
    assert Route(lawnmower(3, 50, 12, 77), 6).length_m == pytest.approx(
        150 + 2 * np.pi * 6, abs=0.01
    )


@pytest.mark.parametrize(("latitude", "longitude"), [(53.5, 14.7), (-41, 179.9999), (0, 0.0001)])
def test_exact_navigation_logs_the_true_course_and_speed(latitude, longitude):
    survey = Survey(
        scene=Scene(),
        lines=lawnmower(1, 400, heading_deg=70),
        boat=Boat(speed_mps=2, surge=0, yaw_deg=0),
        navigation=EXACT,
        latitude=latitude,
        longitude=longitude,
    )
    logged = survey.logged(np.array([0.0, 200.0]))
    ends = np.column_stack([logged["longitude"], logged["latitude"]]).ravel()
    azimuth, _, distance_m = EARTH.inv(*ends)
    assert (azimuth, distance_m) == pytest.approx((70, 400), abs=0.01)
    assert logged["heading_deg"] == pytest.approx(70)


def test_fixes_repeat_for_a_second_and_their_error_drifts():
    navigation = Navigation(drift_m=2, pass_offset_m=0)
    survey = Survey(scene=Scene(), lines=lawnmower(1, 200), navigation=navigation)
    fixes = logged_m(survey)
    assert (np.flatnonzero(np.diff(fixes[1])) + 1).tolist() == list(range(20, 4000, 20))
    error = (fixes - survey.pose(TIMES_S)[:2])[:, ::20]
    assert np.sqrt(np.mean(error**2)) > 0.7
    assert np.abs(np.diff(error)).max() < 0.3


def test_each_line_has_its_own_gps_offset():
    navigation = replace(EXACT, pass_offset_m=3)
    survey = Survey(scene=Scene(), lines=lawnmower(3, 50), navigation=navigation)
    error = logged_m(survey) - survey.pose(TIMES_S)[:2]
    for (start_s, end_s), offset in zip(survey.line_times_s, survey.pass_offsets_m, strict=True):
        on_line = error[:, round(20 * start_s) + 5 : round(20 * end_s) - 5]
        assert np.abs(on_line.T - offset).max() < 0.01
    assert survey.pass_offsets_m.std() > 1


def test_a_towed_fish_follows_the_boats_path_round_a_turn():
    boat = Boat(surge=0, layback_m=20)
    survey = Survey(scene=Scene(), lines=lawnmower(3, 50), boat=boat, navigation=EXACT)
    assert logged_m(survey) == pytest.approx(np.array(survey.pose(TIMES_S + 20)[:2]), abs=1e-3)
    assert survey.logged(TIMES_S)["layback_m"] == 20
    hidden = replace(
        survey, navigation=Navigation(logs_layback=False, logs_altitude=False, compass_deg=None)
    )
    assert set(hidden.logged(TIMES_S)) == {"latitude", "longitude"}


def test_speed_and_altitude_vary_as_asked():
    pose = Survey(scene=Scene(), lines=lawnmower(1, 2000)).pose(np.arange(2000.0))
    speed_mps = np.diff(pose.north_m)
    assert (speed_mps.mean(), speed_mps.std()) == pytest.approx((1, 0.08), abs=0.03)
    assert (pose.altitude_m.mean(), pose.altitude_m.std()) == pytest.approx((2.5, 0.15), abs=0.03)


def test_the_demo_shows_its_body_to_four_lines_and_its_fish_to_one():
    body, fish = truth_of(demo())[:2]
    assert (body.thing.kind, body.target, body.lines_in_range) == ("body", True, 4)
    assert (fish.thing.kind, fish.target, fish.lines_in_range) == ("fish", False, 1)


@pytest.mark.parametrize("seed", range(10))
def test_a_hard_search_has_one_body_and_decoys_seen_once(seed):
    truths = truth_of(hard(seed))
    assert [truth.lines_in_range for truth in truths if truth.target] == [4]
    assert [truth.lines_in_range for truth in truths if truth.thing.looks_like] == [1, 1, 1]


def test_the_reference_hour_is_the_stated_sonar_and_never_leaves_its_lines():
    survey = reference()
    assert survey.pings * 2 * survey.sonar.samples * survey.sonar.bits // 8 == 737_280_000
    assert survey.route.length_m > 3600
    seen = {truth.thing.kind for truth in truth_of(survey) if truth.lines_in_range}
    assert seen >= {"body", "block", "cone", "sphere", "cylinder", "rock", "fish", "weed", "log"}


def test_the_command_offers_every_scenario():
    from swathmap.pipeline.cli.simulate import Scenario

    assert set(Scenario) == set(SCENARIOS)
