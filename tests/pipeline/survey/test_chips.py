import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support.evidence import Thing, Voyage
from support.surveys import BED, FISH, contact_at, contacts_of, make_survey, voyage
from swathmap.pipeline.survey.chips import cut_chip, view_chip, view_side_m
from swathmap.pipeline.survey.store import Store


def centre_m(mask, pixel_m):
    """Of the marked pixels, from the middle of the chip: down, and right."""
    return (np.mean(np.nonzero(mask), axis=1) + 0.5 - len(mask) / 2) * pixel_m


@given(st.floats(0, 360), st.integers(17, 40), st.floats(3, 12), st.sampled_from([-1, 1]))
def test_a_chip_is_centred_with_the_shadow_to_the_right(
    tmp_path_factory, heading, along, out, side
):
    ahead = np.exp(1j * np.radians(heading))
    trip = Voyage([(0j, 40 * ahead)], [Thing(ahead * (0.71 * along + 1j * side * out))])
    folder = make_survey(tmp_path_factory.mktemp("chip"), trip)
    with Store(folder) as store:
        chip = cut_chip(store, contacts_of(folder)[0].looks[0], 0.04, 100)
    assert chip.seen.all()
    assert centre_m(chip.grey > 2 * BED, 0.04) == pytest.approx([0, 0], abs=0.06)
    assert centre_m(chip.grey < BED / 2, 0.04) == pytest.approx([0, 1], abs=0.1)
    assert (chip.grey > 2 * BED).sum() * 0.04**2 == pytest.approx(np.pi * 0.5**2, rel=0.15)


def test_passes_that_missed_have_chips_too(tmp_path):
    folder = make_survey(tmp_path / "survey", voyage())
    fish = contact_at(folder, FISH)
    misses = [look for look in fish.looks if look.detection_id is None]
    assert misses
    with Store(folder) as store:
        for look in misses:
            blue, *_, alpha = np.moveaxis(view_chip(store, fish, look), -1, 0)
            assert centre_m(
                (blue > 200) & (alpha > 0), view_side_m(fish) / len(blue)
            ) == pytest.approx([0, 0], abs=0.1)


def test_a_chip_shows_nothing_beyond_the_swath(tmp_path):
    folder = make_survey(tmp_path / "survey", Voyage([(0j, 40 + 0j)], [Thing(10 + 5j)]))
    look = contacts_of(folder)[0].looks[0]
    with Store(folder) as store:
        rows, columns = np.nonzero(cut_chip(store, look, 0.5, 200).seen)
        assert not cut_chip(store, replace(look, vessel="another"), 0.5, 200).seen.any()
    assert (rows.min(), rows.max() + 1) == (100 - 20, 100 + 60)  # 10 m behind and 30 m ahead
    assert (columns.min(), columns.max() + 1) == (100 - 10, 100 + 20)  # nadir, and 15 m out
