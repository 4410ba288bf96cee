import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.evidence import CARD, START_S, Thing, Voyage, crossed, lawn, rocks
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.fusion.tracks import PassFinder, placed_knots


def fused(evidence):
    return fuse(evidence, Settings(), CARD)


def test_no_evidence_is_an_empty_map():
    survey = fused([])
    assert (survey.passes, survey.contacts, survey.cells.num_rows) == ([], [], 0)


def test_each_line_is_a_pass():
    passes = Voyage(lawn(3)).fused().passes
    assert [(p.end_us - p.start_us) / 1e6 for p in passes] == [100, 100, 100]


@pytest.mark.parametrize(("lost", "passes"), [(1, 1), (4, 2)])
def test_a_short_dropout_does_not_end_a_pass_and_a_long_one_does(lost, passes):
    voyage = Voyage(lawn(1))
    evidence = voyage.evidence()
    survey = fused(evidence[:5] + evidence[5 + lost :])
    assert len(survey.passes) == passes
    north = voyage.cell_places(survey.cells).real
    assert not ((north > 29.1) & (north < 30.9 + 6 * lost)).any()


def test_a_restarted_counter_begins_a_new_pass():
    evidence = Voyage(lawn(1)).evidence()
    evidence[5] = replace(
        evidence[5], stretches=[replace(evidence[5].stretches[0], restarted=True)]
    )
    assert len(fused(evidence).passes) == 2


def test_a_slow_u_turn_does_not_make_the_return_line_the_same_pass():
    evidence = Voyage(lawn(2, 60, 24)).evidence()
    model = evidence[0].stretches[0]
    unbroken = []
    for here, after in pairwise(evidence):
        columns = (
            getattr(here.path, n) + getattr(after.path, n)[:1] for n in here.path.__struct_fields__
        )
        unbroken.append(replace(here, stretches=[replace(model, track=type(here.path)(*columns))]))
    survey = fused(unbroken)
    assert len(survey.passes) >= 3
    assert max(survey.cells["passes_looked"].to_pylist()) >= 2


def test_two_runs_in_the_same_windows_stay_apart():
    first = Voyage([(0j, 60 + 0j)], [Thing(30 + 8j)])
    second = Voyage([(100j, 60 + 100j)], [Thing(1j), Thing(31 + 108j)])
    evidence = [
        replace(a, stretches=a.stretches + b.stretches, detections=a.detections + b.detections)
        for a, b in zip(first.evidence(), second.evidence(), strict=True)
    ]
    survey = fused(evidence)
    assert len(survey.passes) == 2
    assert [(c.passes_detected, c.passes_looked) for c in survey.contacts] == [(1, 1), (1, 1)]
    finder = PassFinder(survey.passes)
    for stretch in evidence[3].stretches:
        assert placed_knots(stretch, finder.find("boat", stretch)) == stretch.track


def test_surveys_far_apart_do_not_affect_each_other():
    things = [Thing(1j), *rocks(np.random.default_rng(0), 15, (-20, 20), (-20, 20))]
    near = Voyage(crossed(), things, [2, 1j, -1, -2j])
    far = Voyage(crossed(), things, layback_m=12, origin=(55.0, 3.0), start_s=START_S + 86_400)
    both, apart = fused(near.evidence() + far.evidence()), [near.fused(), far.fused()]
    assert both.passes == apart[0].passes + apart[1].passes
    assert both.cells.to_pylist() == sorted(
        (row for survey in apart for row in survey.cells.to_pylist()), key=lambda row: row["h3"]
    )
    assert {c.id: c.score for c in both.contacts} == {
        c.id: c.score for survey in apart for c in survey.contacts
    }


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_one_answer_under_duplication_reordering_and_replacement(seed):
    rng = np.random.default_rng(seed)
    offsets = [complex(*rng.normal(0, 2, 2)) for _ in range(4)]
    things = rocks(rng, 25, (-25, 25), (-25, 25))
    evidence = Voyage(crossed(), things, offsets, layback_m=seed % 2 * 10, jitter_m=0.2).evidence()
    drafts = [replace(e, pings=e.pings // 2, detections=[], stretches=[]) for e in evidence[::3]]
    muddle = evidence + evidence[::2] + drafts
    random.Random(seed).shuffle(muddle)
    assert fused(muddle) == fused(evidence)


def test_a_recorded_layback_follows_the_path_and_the_turn_is_not_searched():
    voyage = Voyage(lawn(2, 100, 40), [Thing(30 + 48j)], layback_m=25, recorded=True)
    survey = voyage.fused()
    assert abs(voyage.place(survey.contacts[0]) - (30 + 48j)) < 0.1
    places = voyage.cell_places(survey.cells)
    back = places[places.imag > 20]
    assert 24.5 < back.real.min() < 27 and 95 < back.real.max() < 103
    assert abs(back.imag - 40).max() < 15
    stretch = voyage.evidence()[-1].stretches[0]
    knots = placed_knots(stretch, PassFinder(survey.passes).find("boat", stretch))
    assert abs(voyage.place_at(knots.latitude[-1], knots.longitude[-1]) - (25 + 40j)) < 0.1
