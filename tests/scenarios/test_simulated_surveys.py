"""Whole simulated surveys, turns included, against their truth."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from support.plates import map_of, searched_centres
from swathmap.models.detector import load_detector
from swathmap.models.simulator import (
    EXACT,
    FLAT_BED,
    Bed,
    Boat,
    Navigation,
    Scene,
    Sonar,
    Survey,
    Thing,
    lawnmower,
    simulate,
)
from swathmap.models.simulator.route import ahead

SONAR = Sonar(samples=512, ping_hz=20, pulse_m=0.03)
STEADY_GPS = Navigation(drift_m=0, pass_offset_m=0)


def markers(*places):
    """Low, round and very bright on a plain bed, for a detector that only thresholds."""
    return Scene(tuple(Thing("tyre", *place, seed=1, strength=25) for place in places), FLAT_BED)


def contacts_m(survey, survey_map):
    found = np.array([(c.latitude, c.longitude) for c in survey_map.contacts]).reshape(-1, 2)
    return np.transpose(survey.to_local(*found.T))


def misses_m(survey, survey_map):
    """How far each contact (rows) is from each object."""
    truth = np.array([(thing.east_m, thing.north_m) for thing in survey.scene.things])
    return np.linalg.norm(contacts_m(survey, survey_map)[:, None] - truth, axis=2)


def searched_m(survey, survey_map):
    return survey.to_local(*searched_centres(survey_map))


def seen_at_two_speeds(scene, heading_deg, detector=None):
    """Each object's miss and measured length, at 0.5 and at 2.5 m/s."""
    for speed_mps, ping_hz in ((0.5, 20), (2.5, 50)):
        survey = Survey(
            scene=scene,
            lines=lawnmower(1, 26, heading_deg=heading_deg),
            sonar=replace(SONAR, ping_hz=ping_hz),
            boat=Boat(speed_mps=speed_mps),
            navigation=EXACT,
        )
        survey_map = map_of(simulate(survey), detector)
        misses = misses_m(survey, survey_map)
        found = [survey_map.contacts[i].best.detection for i in misses.argmin(axis=0)]
        yield misses.min(axis=0), np.array([detection.length_m for detection in found])


def either_side(heading_deg, count):
    course = np.radians(heading_deg)
    return [
        ahead(ahead((0, 0), course, along_m), course + np.pi / 2, (-1) ** i * (4 + 7 * i / count))
        for i, along_m in enumerate(np.linspace(-9, 9, count))
    ]


@pytest.mark.parametrize("heading_deg", [0, 110, 215, 300])
def test_a_target_is_placed_within_30_cm_and_measures_alike_at_any_speed(heading_deg):
    scene = markers(*either_side(heading_deg, 4))
    (slow_m, slow), (fast_m, fast) = seen_at_two_speeds(scene, heading_deg)
    assert max(*slow_m, *fast_m) <= 0.3
    assert slow == pytest.approx(fast, rel=0.1)


def test_the_bundled_detector_places_and_measures_bodies_in_any_pose():
    """A limb in shadow moves the box, so single bodies may be further out than geometry is."""
    rng, misses, ratios = np.random.default_rng(0), [], []
    for heading_deg in (70, 250):
        bodies = tuple(
            Thing("body", *place, rng.uniform(0, 360), seed=heading_deg + i, strength=3)
            for i, place in enumerate(either_side(heading_deg, 8))
        )
        slow, fast = seen_at_two_speeds(Scene(bodies), heading_deg, load_detector())
        found = np.maximum(slow[0], fast[0]) < 2
        misses += [*slow[0][found], *fast[0][found]]
        ratios += [*(slow[1] / fast[1])[found]]
    assert len(ratios) >= 11  # of 16; the detector's benchmark measures recall
    assert np.quantile(misses, 0.8) <= 0.3
    assert max(misses) <= 0.7
    assert np.quantile(np.abs(np.log(ratios)), 0.6) <= 0.1


@pytest.mark.parametrize(
    "navigation", [EXACT, replace(STEADY_GPS, compass_deg=None)], ids=["exact", "1 Hz"]
)
@pytest.mark.parametrize(("spacing_m", "speed_mps"), [(6, 0.8), (12, 1.25), (24, 2.5)])
def test_u_turns_end_passes_and_search_nothing(navigation, spacing_m, speed_mps):
    beyond_m = 15 + spacing_m / 2 + 7  # abeam of the middle of the turn, on its outside
    survey = Survey(
        scene=markers((spacing_m / 2 - 5, 0), (0, beyond_m)),
        lines=lawnmower(2, 30, spacing_m),
        sonar=SONAR,
        boat=Boat(speed_mps=speed_mps, turn_radius_m=spacing_m / 2),
        navigation=navigation,
    )
    survey_map = map_of(simulate(survey))
    assert len(survey_map.passes) == 2
    assert misses_m(survey, survey_map)[:, 0] == pytest.approx([0], abs=0.3)
    north_m = searched_m(survey, survey_map)[1]
    assert 5 < north_m.max() < 18


@pytest.mark.parametrize("told", ["logged", "given", "neither"])
def test_a_towed_fish_on_opposite_headings_finds_each_object_once(told):
    places = [(0, -22), (1.5, -13), (-2, 1), (2, 7), (-1, 18), (0.5, 29)]
    survey = Survey(
        scene=markers(*places),
        lines=lawnmower(2, 130, 14),
        sonar=replace(SONAR, samples=300),
        boat=Boat(speed_mps=2, turn_radius_m=7, layback_m=18),
        navigation=replace(STEADY_GPS, logs_layback=told == "logged"),
    )
    survey_map = map_of(simulate(survey), layback_m=18 if told == "given" else None)
    misses = misses_m(survey, survey_map)
    assert len(misses) == len(places)
    assert misses.min(axis=0).max() < 0.5
    assert {contact.passes_detected for contact in survey_map.contacts} == {2}
    # The fish turns after the boat does, and what it passes meanwhile is not searched.
    assert searched_m(survey, survey_map)[1].max() < 65 + 4


@pytest.mark.parametrize("bed", [Bed(), FLAT_BED], ids=["textured", "plain"])
@pytest.mark.parametrize("log", [False, True], ids=["linear", "log"])
def test_range_set_past_the_sonars_reach_is_not_searched(bed, log):
    survey = Survey(
        scene=Scene(bed=bed),
        lines=lawnmower(1, 40),
        sonar=replace(SONAR, range_m=40, reach_m=16, samples=1024, log=log),
        navigation=EXACT,
    )
    east_m = searched_m(survey, map_of(simulate(survey)))[0]
    assert 9 < np.abs(east_m).max() < 20  # there the bed is 3.5 dB under the noise


@pytest.mark.parametrize("sonar", [{"bits": 16}, {"log": True}, {"bits": 16, "log": True}], ids=str)
def test_the_way_that_samples_are_stored_does_not_change_the_map(sonar):
    scene = Scene((Thing("body", 7, 0, 30, seed=4, strength=3),))
    plain = Survey(scene=scene, lines=lawnmower(1, 24), sonar=SONAR, navigation=EXACT)
    stored = replace(plain, sonar=replace(SONAR, **sonar))
    maps = [map_of(simulate(survey), load_detector()) for survey in (plain, stored)]
    assert misses_m(stored, maps[1])[:, 0] == pytest.approx([0], abs=0.3)
    assert maps[1].cells.num_rows == pytest.approx(maps[0].cells.num_rows, rel=0.05)


def test_a_stone_at_the_end_of_the_range_is_no_contact_but_a_body_near_it_is():
    survey = Survey(scene=Scene(), lines=lawnmower(1, 40), sonar=SONAR, navigation=EXACT)
    assert not map_of(simulate(survey), load_detector()).contacts
    survey = replace(survey, scene=Scene((Thing("body", 13.8, 2.5, 0, seed=4, strength=3),)))
    assert misses_m(survey, map_of(simulate(survey), load_detector())).min() < 0.5


@pytest.mark.parametrize("factor", [0.25, 4])
def test_a_body_is_found_just_after_the_operator_changes_the_gain(factor):
    scene = Scene((Thing("body", 7, 2.5, 30, seed=4, strength=3),))
    survey = Survey(scene=scene, lines=lawnmower(1, 40), sonar=SONAR, navigation=EXACT)
    pings = pa.concat_batches(list(simulate(survey)))
    gain = pa.array(np.where(np.arange(len(pings)) < 400, 1, factor).astype(np.float32))
    pings = pings.set_column(pings.schema.get_field_index("starboard_gain"), "starboard_gain", gain)
    assert misses_m(survey, map_of([pings], load_detector()))[:, 0] == pytest.approx([0], abs=0.3)
