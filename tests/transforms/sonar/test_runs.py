import numpy as np
import pytest
from support.plates import Line, batch, hold_fixes, map_of

LINE = Line()
PLATES = [(12, 7), (38, -6)]


def test_a_counter_that_restarts_begins_a_new_pass():
    pings = LINE.steady(50, PLATES)
    found = map_of([batch(pings, number=pings["number"] % 400 + 5000 * (pings["number"] < 400))])
    assert len(found.passes) >= 2
    LINE.assert_found(found, PLATES)


@pytest.mark.parametrize("jump_s", [-15, -3600, 3600])
def test_a_clock_that_jumps_begins_a_new_pass_and_loses_nothing(jump_s):
    pings = hold_fixes(LINE.steady(50, PLATES))
    pings["time_us"][400:] += jump_s * 1_000_000
    found = map_of([batch(pings)])
    assert len(found.passes) == 2
    LINE.assert_found(found, PLATES)


def test_a_clock_that_ticks_once_a_second_still_gives_whole_objects():
    pings = hold_fixes(LINE.steady(50, PLATES))
    LINE.assert_found(map_of([batch(pings, time_us=pings["time_us"] // 10**6 * 10**6)]), PLATES)


@pytest.mark.parametrize("numbers", [np.zeros(800), np.random.default_rng(0).permutation(800)])
def test_ping_numbers_that_mean_nothing_are_ignored(numbers):
    found = map_of([batch(LINE.steady(50, PLATES), number=numbers)])
    assert len(found.passes) == 1
    LINE.assert_found(found, PLATES)


def test_a_fix_every_five_seconds_is_enough():
    pings = hold_fixes(LINE.steady(50, PLATES), every=100)
    LINE.assert_found(map_of([batch(pings)]), PLATES)


@pytest.mark.parametrize("compass", [True, False])
def test_a_noisy_gps_still_gives_one_pass(compass):
    pings = LINE.steady(120, [(60, 7)])
    scatter = np.random.default_rng(1).normal(0, 0.7 / 111_000, (2, len(pings["time_us"])))
    pings["latitude"], pings["longitude"] = np.add([pings["latitude"], pings["longitude"]], scatter)
    found = map_of([batch(hold_fixes(pings), **({} if compass else {"heading_deg": None}))])
    along, _ = LINE.searched(found)
    assert len(np.unique(along // 4)) >= 26
    LINE.assert_found(found, [(60, 7)], within_m=1.5, size_share=0.35)


def test_a_position_that_steps_for_good_is_not_bridged():
    time_s = np.arange(800) / 20
    pings = LINE.pings(time_s, 1.25 * time_s + 40 * (time_s >= 20))
    along, _ = LINE.searched(map_of([batch(hold_fixes(pings))]))
    assert not np.any((along > 26) & (along < 64))
    assert along.min() < 5
    assert along.max() > 85
