"""What counts as searched, and what a cell says."""

import h3
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support.evidence import CARD, Thing, Voyage, crossed, lawn, with_swaths
from swathmap.schemas.errors import UserError
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion import earth
from swathmap.transforms.fusion.cells import roll_up, searched_m2
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.fusion.pod import pooled_pod

ORIGINS = {
    "bath": (51.4, -2.6),
    "antimeridian": (-16.8, 179.9999),
    "zone edge": (45.0, 6.0),
    "equator": (-0.0002, 0.0),
    "arctic": (82.5, -62.3),
    "pentagon": h3.cell_to_latlng(h3.get_pentagons(14)[0]),
}


def cell_at(voyage, survey, place):
    cell = h3.str_to_int(h3.latlng_to_cell(*voyage.degrees(place), 14))
    return next((row for row in survey.cells.to_pylist() if row["h3"] == cell), None)


@pytest.mark.parametrize("origin", ORIGINS.values(), ids=ORIGINS)
@pytest.mark.parametrize("heading_deg", [0, 77, 200])
def test_the_cells_are_those_inside_the_swath(origin, heading_deg):
    ahead = np.exp(1j * np.radians(heading_deg))
    voyage = Voyage([(-20 * ahead, 20 * ahead)], [Thing((3 + 8j) * ahead)], origin=origin)
    survey = voyage.fused()
    places = voyage.cell_places(survey.cells) / ahead
    assert abs(places.real).max() < 19.1
    assert 1.9 < abs(places.imag).min() < abs(places.imag).max() < 14.1
    inner = (np.arange(-16, 17)[:, None] + 1j * np.r_[-12:-3, 4:13]).ravel() * ahead
    wanted = {h3.latlng_to_cell(*place, 14) for place in zip(*voyage.degrees(inner), strict=True)}
    assert wanted <= set(map(h3.int_to_str, survey.cells["h3"].to_pylist()))
    assert searched_m2(survey.cells) == pytest.approx(38 * 24, rel=0.06)
    assert abs(voyage.place(survey.contacts[0]) - (3 + 8j) * ahead) < 0.01


def test_a_dropout_narrower_than_a_cell_stays_a_gap():
    def drop(swath, times_s):
        return replace(swath, far_m=np.where(times_s == 20, 0, swath.far_m).tolist())

    voyage = Voyage(lawn(1, 40))
    survey = fuse(with_swaths(voyage.evidence(), drop), Settings(), CARD)
    assert abs(voyage.cell_places(survey.cells).real - 20.5).min() > 1.4


def test_a_nadir_strip_narrower_than_a_cell_stays_a_gap():
    voyage = Voyage(lawn(1, 60), near_m=0.25)
    assert abs(voyage.cell_places(voyage.fused().cells).imag).min() > 1.2


def test_a_deep_shadow_is_not_searched_but_the_ground_beyond_it_is():
    def shade(swath, times_s):
        dark = np.flatnonzero((times_s >= 10) & (times_s < 30)).tolist()
        return replace(swath, hidden=[(k, 10.0, 18.0) for k in dark])

    voyage = Voyage(lawn(1, 40), far_m=30)
    places = voyage.cell_places(fuse(with_swaths(voyage.evidence(), shade), Settings(), CARD).cells)
    ranges = abs(places[(places.real > 10) & (places.real < 30)].imag)
    assert not ((ranges > 9.1) & (ranges < 18.9)).any()
    assert (ranges > 19).sum() > 50


def test_coarse_data_is_not_searched_and_says_so_but_its_wreck_stands():
    voyage = Voyage(lawn(1), [Thing(50 + 9j, label="wreck", size_m=(20, 5))], resolution_m=0.5)
    survey = voyage.fused()
    assert searched_m2(survey.cells) == 0
    assert "100%" in survey.notes[0] and "too coarse" in survey.notes[0]
    assert [contact.label for contact in survey.contacts] == ["wreck"]
    assert cell_at(voyage, survey, 50 + 9j)["label"] == "wreck"
    for_wrecks = voyage.fused(target="wreck")
    assert searched_m2(for_wrecks.cells) > 2000 and not for_wrecks.notes


def test_an_unknown_target_is_refused():
    with pytest.raises(UserError, match="body, cone, wreck"):
        Voyage(lawn(1, 10)).fused(target="car")


def test_confidence_is_the_mean_over_passes_that_looked_with_one_vote_each():
    things = [Thing(0j, 0.8, passes=(0, 3))]
    voyage = Voyage([*crossed(), (-30 + 40j, 30 + 40j)], things, frequencies=(450, 990))
    cell = cell_at(voyage, voyage.fused(), 0j)
    assert (cell["passes_detected"], cell["passes_looked"]) == (2, 4)
    assert cell["confidence"] == pytest.approx(0.4, abs=0.001)
    assert cell_at(voyage, voyage.fused(), 25 + 12j)["confidence"] == 0


def test_a_second_frequency_adds_reach_but_no_vote():
    def shorten(swath, _):
        return (
            replace(swath, far_m=[10.0] * len(swath.far_m)) if swath.frequency_khz > 500 else swath
        )

    both = with_swaths(Voyage(lawn(1, 40), frequencies=(450, 990)).evidence(), shorten)
    cells, single = fuse(both, Settings(), CARD).cells, Voyage(lawn(1, 40)).fused().cells
    assert cells == single


def test_a_new_direction_adds_more_pod_than_a_repeat():
    north, east = (-30 - 7j, 30 - 7j), (7 - 30j, 7 + 30j)
    voyages = [Voyage(lines) for lines in ([north], [north, north], [north, east])]
    one, repeated, across = (cell_at(v, v.fused(), 0j)["pod"] for v in voyages)
    assert one < repeated < across <= 1 - (1 - one) ** 2 + 0.02


@given(st.lists(st.tuples(st.floats(0, 0.95), st.floats(0, 360)), min_size=2, max_size=8))
def test_pod_never_falls_with_another_look_nor_beats_independent_ones(looks):
    pod, bearings = np.array(looks).T
    fewer, more = (
        pooled_pod(pod[:n], earth.unit(bearings[:n]), np.array([0]))[0] for n in (-1, len(pod))
    )
    assert fewer - 1e-9 <= more <= 1 - np.prod(1 - pod) + 1e-9
    assert more >= pod.max() - 1e-9


@pytest.mark.parametrize("resolution", [10, 12, 13])
def test_coarse_cells_keep_the_hottest_and_the_share_searched(resolution):
    voyage = Voyage(lawn(2, spacing_m=40), [Thing(50 + 8j)])
    fine = voyage.fused().cells
    coarse = voyage.fused(h3_resolution=resolution).cells
    assert coarse == roll_up(fine, resolution)
    assert max(coarse["confidence"].to_pylist()) == max(fine["confidence"].to_pylist())
    assert searched_m2(coarse) == pytest.approx(searched_m2(fine), rel=0.01)


def test_the_finest_cells_hug_the_swath():
    assert searched_m2(Voyage(lawn(1, 40)).fused(h3_resolution=15).cells) == pytest.approx(
        39.2 * 26.4, rel=0.03
    )
