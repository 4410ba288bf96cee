import numpy as np
import pytest
from support.evidence import Thing, Voyage, crossed, lawn, rocks


def errors(rng, count, sigma_m=2.0):
    return [complex(*rng.normal(0, sigma_m, 2)) for _ in range(count)]


def moves(survey):
    return np.array([complex(p.north_m, p.east_m) for p in survey.passes])


@pytest.mark.parametrize("layback_m", [5, 10, 18, 27.5, 30])
def test_one_target_on_reciprocal_passes_gives_the_layback(layback_m):
    voyage = Voyage(lawn(2, 120, 14), [Thing(60 + 7j, 0.95)], [0.3j, 0.4], layback_m=layback_m)
    survey = voyage.fused()
    (contact,) = survey.contacts
    assert abs(voyage.place(contact) - (60 + 7j)) < 0.5
    assert survey.passes[0].layback_m == pytest.approx(layback_m, abs=0.8)
    assert "layback" in survey.notes[0]
    assert len(voyage.fused(align=False).contacts) == 2 or layback_m == 5


@pytest.mark.parametrize("seed", range(5))
def test_layback_and_offsets_are_found_together_from_weak_landmarks(seed):
    rng = np.random.default_rng(seed)
    things = [Thing(0j), *rocks(rng, 60, (-40, 40), (-40, 40), (0.15, 0.45))]
    offsets = errors(rng, 4)
    voyage = Voyage(crossed(120), things, offsets, layback_m=20, jitter_m=0.25, seed=seed)
    survey = voyage.fused()
    assert survey.contacts[0].passes_detected == 4
    assert abs(voyage.place(survey.contacts[0]) - np.mean(offsets)) < 0.5
    assert survey.passes[0].layback_m == pytest.approx(20, abs=3)


@pytest.mark.parametrize("seed", range(5))
def test_offsets_are_taken_out_and_no_layback_is_invented(seed):
    rng = np.random.default_rng(seed)
    offsets = np.array(errors(rng, 6))
    things = rocks(rng, 80, (0, 100), (-15, 75))
    survey = Voyage(lawn(6), things, list(offsets), jitter_m=0.2, seed=seed).fused()
    assert not any(p.layback_m for p in survey.passes)
    left = moves(survey) + offsets - offsets.mean()
    assert abs(np.diff(left)).max() < 0.7 and abs(left).max() < 1
    assert "6 passes were moved" in survey.notes[0]


def test_rocks_that_the_detector_ignores_are_landmarks_enough():
    things = rocks(np.random.default_rng(0), 150, (-50, 50), (-50, 50), label=None)
    offsets = np.array([2, -1 + 2j, -2j, -1])
    survey = Voyage(crossed(100), things, list(offsets), layback_m=12).fused()
    assert not survey.contacts
    assert survey.passes[0].layback_m == pytest.approx(12, abs=1.5)
    assert abs(moves(survey).imag + offsets.imag)[:2].max() < 0.3


def test_long_lines_over_many_rocks_are_aligned_too():
    things = rocks(np.random.default_rng(0), 1500, (0, 1500), (-15, 27), label=None)
    survey = Voyage(lawn(2, 1500), things, [2j, -2j], layback_m=20, jitter_m=0.2).fused()
    assert survey.passes[0].layback_m == pytest.approx(20, abs=0.5)
    assert moves(survey) == pytest.approx([-2j, 2j], abs=0.3)


def test_a_detection_and_its_own_highlight_are_one_landmark():
    things = [Thing(50 + 6j), Thing(50.3 + 6j, label=None)]
    assert not moves(Voyage(lawn(2), things, [0, 3j], frequencies=(450, 990)).fused()).any()


def test_good_navigation_is_left_alone():
    things = rocks(np.random.default_rng(0), 60, (0, 100), (-15, 50))
    survey = Voyage(lawn(4), things, jitter_m=0.2).fused()
    assert not moves(survey).any() and not survey.notes


def test_a_bias_in_range_does_not_draw_the_lines_together():
    things = rocks(np.random.default_rng(0), 300, (0, 100), (-15, 200))
    survey = Voyage(lawn(16), things, jitter_m=0.2, range_bias_m=-0.4).fused()
    assert abs(moves(survey)).max() < 0.5


def test_a_row_of_like_rocks_is_not_slid_along_itself():
    survey = Voyage(lawn(2, 120), [Thing(north + 6j, 0.8) for north in range(10, 115, 10)]).fused()
    assert not any(p.layback_m for p in survey.passes) and not moves(survey).any()
    assert [c.passes_detected for c in survey.contacts] == [2] * 11


def test_fish_alone_move_nothing():
    harmed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        fish = rocks(rng, 24, (0, 100), (-15, 50), (0.3, 0.95))
        for thing in fish:
            thing.passes = (int(rng.integers(4)),)
        survey = Voyage(lawn(4), fish).fused()
        harmed += any(p.layback_m for p in survey.passes) or moves(survey).any()
    assert harmed == 0


def test_a_known_layback_is_not_estimated_again():
    voyage = Voyage(lawn(2, 120), [Thing(60 + 6j)], layback_m=15, recorded=True)
    survey = voyage.fused()
    assert [p.layback_m for p in survey.passes] == [15, 15] and not survey.notes
