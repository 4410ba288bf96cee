import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from swathmap.models.recipe.craft import sunken
from swathmap.models.recipe.sonars import smeared
from swathmap.models.recipe.terrain import seabed
from swathmap.models.simulator.tiles import random_thing

SEEDS = st.integers(0, 2**31)


@pytest.mark.parametrize("kind", ["ship", "wreck", "aircraft"])
@given(seed=SEEDS)
def test_a_sunken_craft_is_drawn_no_larger_than_it_is_and_leaves_the_bed_around_it(kind, seed):
    rng = np.random.default_rng(seed)
    thing = random_thing(rng, kind)
    sprite = sunken(rng, thing, 0.25)
    assert np.isfinite(sprite.gain).all()
    assert sprite.gain.min() > 0
    assert np.ptp(sprite.points[:, 1]) * 0.25 <= 2 * thing.radius_m
    rim = np.concatenate([sprite.gain[0], sprite.gain[-1], sprite.gain[:, 0], sprite.gain[:, -1]])
    assert np.median(np.abs(rim - 1)) < 0.01


def test_sunken_ships_cast_their_shadows_away_from_the_track():
    rng, behind = np.random.default_rng(0), []
    for _ in range(40):
        sprite = sunken(rng, random_thing(rng, "ship"), 0.25)
        shadow = np.nonzero(sprite.gain <= np.quantile(sprite.gain, 0.01))[1]
        behind.append(shadow.mean() > sprite.points[:, 0].mean())
    assert np.mean(behind) > 0.85


def test_overflown_ships_often_stand_up_into_the_water():
    rng, in_water = np.random.default_rng(0), []
    for _ in range(30):
        sprite = sunken(rng, random_thing(rng, "ship"), 0.25, overflown=True)
        assert sprite.gain[0, -1] >= 1
        in_water.append(sprite.gain[0, int(sprite.points[:, 0].min())] < 0.6)
    assert np.mean(in_water) > 0.4


@given(seed=SEEDS)
def test_any_seabed_has_an_amplitude_near_one(seed):
    amplitude = seabed(np.random.default_rng(seed), 0.25)
    assert amplitude.min() > 0
    assert 0.1 < amplitude.mean() < 5


def test_a_turn_draws_stones_out_along_the_track_and_not_across_it():
    rng, ground = np.random.default_rng(0), np.ones((160, 160), np.float32)
    ground[3::16, 72:88] = ground[4::16, 72:88] = ground[5::16, 72:88] = 6
    lengths, widths = [], []
    for _ in range(30):
        bright = smeared(rng, ground) > 3
        rows = bright.sum(axis=1) > 6
        lengths.append(rows.sum() / max((np.diff(rows.astype(int)) > 0).sum(), 1))
        widths.append(bright[rows].sum(axis=1).mean())
    assert np.median(lengths) > 2 * 3
    assert 13 < np.median(widths) < 19
