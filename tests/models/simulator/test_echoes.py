"""The pings against geometry worked out by hand."""

import tracemalloc
from dataclasses import replace
from math import hypot

import cv2
import numpy as np
import pyarrow as pa
import pytest
from support.recordings import echoes_of
from swathmap.models.simulator import (
    EXACT,
    FLAT_BED,
    Bed,
    Boat,
    Scene,
    Sonar,
    Survey,
    Thing,
    lawnmower,
    simulate,
)
from swathmap.models.simulator.render import View, imprint
from swathmap.models.simulator.scenarios import demo
from swathmap.schemas.pings import column

SAMPLE_M, PING_M, ALTITUDE_M = 0.03, 0.05, 2.5
STEADY = Boat(surge=0, altitude_sd_m=0, yaw_deg=0)


def survey_of(*things, bed=FLAT_BED, heading_deg=0, length_m=10, **sonar):
    return Survey(
        scene=Scene(things, bed),
        lines=lawnmower(1, length_m, heading_deg=heading_deg),
        sonar=replace(Sonar(samples=500, ping_hz=20), **sonar),
        boat=STEADY,
        navigation=EXACT,
    )


def echoes(survey, side="starboard"):
    return echoes_of(pa.concat_batches(list(simulate(survey))), side)


def change(survey, side="starboard"):
    """Echoes over those of the empty bed. The speckle is the same, so it cancels."""
    empty = replace(survey, scene=Scene(bed=survey.scene.bed))
    return (echoes(survey, side) + 1) / (echoes(empty, side) + 1)


@pytest.mark.parametrize("ground_m", [4, 9])
@pytest.mark.parametrize(("heading_deg", "side"), [(0, "starboard"), (180, "port")])
def test_a_block_has_its_highlight_and_shadow_where_similar_triangles_put_them(
    ground_m, heading_deg, side
):
    block = Thing("block", ground_m, 1.0, seed=2)
    length_m, width_m, height_m = block.size_m
    seen = change(survey_of(block, heading_deg=heading_deg, bits=16), side)
    rows = np.flatnonzero((seen < 0.6).any(axis=1))
    assert len(rows) * PING_M == pytest.approx(length_m, abs=0.12)
    assert rows.mean() * PING_M == pytest.approx(6 if heading_deg == 0 else 4, abs=0.05)

    ping = seen[round(rows.mean())]
    first_m = np.flatnonzero(ping > 1.3)[0] * SAMPLE_M
    tip_m = (np.flatnonzero(ping < 0.75)[-1] + 1) * SAMPLE_M
    drop_m = ALTITUDE_M - height_m
    assert first_m == pytest.approx(hypot(ground_m - width_m / 2, drop_m), abs=0.08)
    far_edge_m = hypot(ground_m + width_m / 2, drop_m)
    assert tip_m == pytest.approx(far_edge_m * ALTITUDE_M / drop_m, abs=0.1)


def test_a_sphere_shades_the_bed_between_its_two_tangents():
    sphere = Thing("sphere", 8, 0, seed=2)
    radius_m = sphere.size_m[0] / 2
    drop_m = ALTITUDE_M - (sphere.size_m[2] - radius_m)
    middle, half = np.arctan2(8, drop_m), np.arcsin(radius_m / hypot(8, drop_m))
    zero = np.zeros(1)
    view = View(zero, zero, zero + np.pi / 2, zero + ALTITUDE_M, zero, 0, 0.01, 1500, slant=True)
    mark = imprint(sphere, view)
    shaded_m = (np.flatnonzero(mark.shade < 0.5) + mark.window[1].start) * 0.01
    tangents_m = ALTITUDE_M / np.cos([middle - half, middle + half])
    assert shaded_m[[0, -1]] == pytest.approx(tangents_m, abs=0.1)


def test_an_object_shows_on_one_side_only():
    assert np.all(change(survey_of(Thing("block", 6, 0)), "port") == 1)


def test_a_swimming_fish_is_parted_from_its_shadow_by_lit_bed():
    rows = np.zeros(200)
    north_m = np.linspace(-2, 2, 200)
    view = View(rows, north_m, rows + np.pi / 2, rows + 4, rows, 0, 0.02, 800, slant=True)
    gaps_m = {}
    for kind in ("fish", "rock"):
        mark = imprint(Thing(kind, 8, 0, seed=2), view)
        row = mark.echo.sum(axis=1).argmax()
        shadow, echo = np.flatnonzero(mark.shade[row] < 0.5), np.flatnonzero(mark.echo[row] > 0.1)
        gaps_m[kind] = (shadow[0] - echo[0]) * 0.02
    assert gaps_m["fish"] > 0.4 > gaps_m["rock"]


def test_a_fish_is_seen_only_while_it_is_there():
    fish = Thing("fish", 6, 0, seed=2, present_s=(0, 10))
    assert change(survey_of(fish)).max() > 2
    assert change(survey_of(replace(fish, present_s=(20, 30)))).max() == 1


def test_water_column_then_bed_then_noise():
    level = echoes(survey_of(reach_m=8, bits=16)).mean(axis=0)
    water, slant_m = level[20:75].mean(), (np.arange(500) + 0.5) * SAMPLE_M
    assert slant_m[20 + np.argmax(level[20:] > 3 * water)] == pytest.approx(ALTITUDE_M, abs=0.05)
    assert level[abs(slant_m - 8) < 0.2].mean() == pytest.approx(2**0.5 * water, rel=0.05)
    assert level[-30:].mean() == pytest.approx(water, rel=0.05)


def test_speckle_is_a_little_softer_than_rayleigh():
    bed = echoes(survey_of(bits=16))[:, 200:400]
    assert 0.4 < (bed / bed.mean(axis=0)).std() < (4 / np.pi - 1) ** 0.5


def test_the_bed_is_fixed_to_the_ground():
    def texture(survey, side):
        image = echoes(survey, side)[:, 120:]
        return cv2.blur(image / image.mean(axis=0), (15, 15))

    def likeness(a, b):
        return np.corrcoef(a.ravel(), b.ravel())[0, 1]

    north = texture(survey_of(bed=Bed(1), length_m=20), "starboard")
    south = replace(survey_of(bed=Bed(1), length_m=20, heading_deg=180), seed=5)
    assert likeness(north, texture(south, "port")[::-1]) > 0.7
    assert likeness(north, texture(south, "starboard")[::-1]) < 0.4


def test_the_beam_widens_with_range_and_at_the_lower_frequency():
    def smear_m(ground_m, channel):
        speck = Thing("sphere", ground_m, 0, scale=0.15, strength=60)
        survey = survey_of(speck, beam_deg=2, bits=16, frequencies_khz=(900, 300))
        extra = (change(survey)[channel::2] ** 2 - 1).clip(0).sum(axis=1)
        return (extra > extra.max() / 2).sum() * PING_M

    assert smear_m(3, 0) < smear_m(12, 0) < smear_m(12, 1)
    assert smear_m(12, 0) == pytest.approx(np.radians(2) * 12.3, rel=0.25)


def test_log_samples_are_decibels_of_the_linear_ones():
    linear, log = (echoes(survey_of(bits=16, log=log))[:, 100:] for log in (False, True))
    slope, _ = np.polyfit(20 * np.log10(linear[linear > 50]), log[linear > 50], 1)
    assert slope == pytest.approx(65535 / 60, rel=0.01)


def test_two_frequencies_share_their_times_and_numbers():
    batch = next(simulate(survey_of(frequencies_khz=(900, 450))))
    assert column(batch, "frequency_khz")[:4].tolist() == [900, 450, 900, 450]
    assert column(batch, "number")[:4].tolist() == [0, 0, 1, 1]
    assert np.diff(column(batch, "time_us"))[:3].tolist() == [0, 50_000, 0]


def test_a_seed_fixes_every_sample_on_any_number_of_threads():
    def samples(seed, threads):
        batches = simulate(replace(demo(seed), duration_s=45), threads)
        return echoes_of(pa.concat_batches(list(batches)), "port")

    assert np.array_equal(samples(1, 1), samples(1, 3))
    assert not np.array_equal(samples(1, 1), samples(2, 1))


def test_memory_does_not_grow_with_duration():
    def peak_bytes(duration_s):
        survey = survey_of(bed=Bed(), length_m=duration_s)
        next(simulate(survey))  # builds the fields that are kept
        tracemalloc.start()
        try:
            assert sum(map(len, simulate(survey))) == 20 * duration_s
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(200) < 1.2 * peak_bytes(50)
