"""The keyed stages, run in plain Python, against fusion in one piece."""

import random
from collections import defaultdict
from types import SimpleNamespace

import h3
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.evidence import CARD, START_S, Thing, Voyage, lawn
from swathmap.pipeline.cluster import batch, streaming
from swathmap.pipeline.cluster.fusion import Footprint, Fusion, link, regions_near
from swathmap.pipeline.cluster.incremental import Changes, compare, latest, next_tick_s
from swathmap.pipeline.cluster.slots import SLOT_WINDOWS, Slots, slot_key
from swathmap.schemas.maps import Contact, PlacedDetection
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.arrays import unpack
from swathmap.transforms.fusion.cells import cell_table, fuse_cells
from swathmap.transforms.fusion.contacts import HALO_M, rank
from swathmap.transforms.fusion.fuse import fuse, join_passes
from swathmap.transforms.fusion.looks import LOOK
from swathmap.transforms.fusion.placing import Shift, place

HOUR_US = 3_600_000_000
encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode


def corner(resolution):
    return h3.cell_to_boundary(h3.latlng_to_cell(51.4, -2.6, resolution))[0]


def search(origin, seed, **changes):
    """Four lines with GPS errors round an origin, on which the first thing lies."""
    rng = np.random.default_rng(seed)
    lines = lawn(4)
    middle = np.mean([end for line in lines for end in line])
    places = [0j, *(rng.uniform(-40, 40, 12) + 1j * rng.uniform(-20, 20, 12))]
    return Voyage(
        [(start - middle, end - middle) for start, end in lines],
        [Thing(place, rng.uniform(0.55, 0.95)) for place in places],
        offsets=list(rng.normal(0, 1.5, 4) + 1j * rng.normal(0, 1.5, 4)),
        origin=origin,
        jitter_m=0.2,
        seed=seed,
        **changes,
    ).evidence()


def run_stages(stages, keyed, seed=0):
    held = defaultdict(lambda: defaultdict(list))
    for key, value in keyed:
        held[stages[0].name][key].append(value)
    for stage in stages:
        for key, values in held.pop(stage.name, {}).items():
            random.Random(seed).shuffle(values)
            for item in stage.apply(key, values):
                held[item.stage][item.key].append(item.value)
    return held


def as_batch(evidence, config):
    fusion = Fusion(config, CARD, batch.REGION_RESOLUTION, batch.REGION_RESOLUTION)
    keyed = [(found.vessel, encode(found)) for found in evidence]
    return fusion, run_stages(fusion.stages(fusion.chain), keyed)


def as_stream(evidence, config):
    fusion = Fusion(config, CARD, streaming.CELL_RESOLUTION, streaming.REGION_RESOLUTION, live=True)
    keyed = [(slot_key(found), encode(found)) for found in evidence]
    return fusion, run_stages(Slots(fusion).stages(), keyed)


def assert_as_in_one_piece(how, evidence, config):
    fusion, held = how(evidence, config)
    whole = fuse(evidence, config, CARD)

    def values(stage, kind):
        return [decode(value, type=kind) for some in held[stage].values() for value in some]

    parents = [held["Cells"][parent] for parent in sorted(held["Cells"])]
    cells = [fuse_cells(unpack(map(decode, looks), LOOK), config) for looks in parents]
    assert cell_table(np.concatenate(cells), fusion.labels.names).equals(whole.cells)
    assert rank(values("Contacts", Contact)) == whole.contacts
    found = values("Detections", PlacedDetection)
    assert sorted(map(encode, found)) == sorted(map(encode, whole.detections))
    return whole


@pytest.mark.parametrize(("how", "resolution"), [(as_batch, 7), (as_stream, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_a_contact_where_three_regions_meet_is_found_once(how, resolution, seed):
    origin = corner(resolution)
    evidence = search(origin, seed) + search(origin, seed, vessel="towing", layback_m=12)

    whole = assert_as_in_one_piece(how, evidence, Settings(h3_resolution=14 - 2 * seed))

    regions = {h3.latlng_to_cell(c.latitude, c.longitude, resolution) for c in whole.contacts}
    assert len(regions) == 3
    assert any(p.layback_m for p in whole.passes)
    assert any(p.north_m for p in whole.passes)


@pytest.mark.parametrize("how", [as_batch, as_stream])
def test_sites_far_apart_and_a_pass_across_two_slots(how):
    slot_s = 6 * SLOT_WINDOWS
    across = (START_S // slot_s + 1) * slot_s - 3 - 150
    evidence = search((51.4, -2.6), 0, start_s=across, layback_m=20, recorded=True)
    evidence += search((-33.9, 151.2), 1, vessel="far away")
    assert len({e.window // SLOT_WINDOWS for e in evidence if e.vessel == "boat"}) == 2

    whole = assert_as_in_one_piece(how, evidence + evidence[:9], Settings())

    assert len(whole.passes) == 8


@pytest.mark.parametrize(("dropout_windows", "passes"), [(0, 2), (1, 2), (2, 6)])
def test_a_straight_run_of_hours_is_one_pass_on_a_stream(dropout_windows, passes):
    """It crosses four borders between slots, with a dropout at each, and comes a short way back."""
    slot_s = 6 * SLOT_WINDOWS
    length_m = 3 * slot_s + 200
    voyage = Voyage(
        [(0j, length_m + 0j), (length_m + 10j, length_m - 50 + 10j)],
        [Thing(north_m + 5j) for north_m in (100, slot_s + 100, 3 * slot_s + 100, length_m - 20)],
        layback_m=20,
        recorded=True,
        start_s=(START_S // slot_s + 1) * slot_s - 3 - 60,
    )
    evidence = [e for e in voyage.evidence() if e.window % SLOT_WINDOWS >= dropout_windows]

    whole = assert_as_in_one_piece(as_stream, evidence, Settings(h3_resolution=12))

    assert len({e.window // SLOT_WINDOWS for e in evidence}) == 5
    assert len(whole.passes) == passes


@pytest.mark.parametrize("origin", [corner(8), (-16.5, 180.0), (64.7, 10.536)])
def test_a_piece_goes_to_the_regions_within_its_halo_and_no_others(origin):
    """The last origin is the centre of a pentagon."""
    voyage = Voyage([(-900 - 300j, 900 + 300j)], origin=origin)
    (run,) = join_passes(voyage.evidence())
    circle = np.exp(1j * np.radians(np.arange(0, 360, 0.5)))

    def within(piece, metres):
        here = voyage.place_at(piece.track.latitude[0], piece.track.longitude[0])
        places = zip(*voyage.degrees([here, *(here + metres * circle)]), strict=True)
        return {h3.latlng_to_cell(*there, 8) for there in places}

    for piece in place(run, Shift(), Settings())[::7]:
        assert within(piece, HALO_M + 15) <= {*regions_near(piece, 8)} <= within(piece, HALO_M + 40)


def test_an_outing_ends_only_at_a_long_break_in_all_that_a_vessel_may_have_logged():
    def logged(vessel, first_h, last_h):
        return SimpleNamespace(vessel=vessel, first_us=first_h * HOUR_US, last_us=last_h * HOUR_US)

    own = [logged("a", 0, 9), logged("a", 1, 2), logged("a", 10, 11), logged("a", 20, 21)]
    starts = batch.outing_starts([*own, logged("b", 12, 19)])
    assert starts == {"": [], "a": [0, 20 * HOUR_US], "b": [12 * HOUR_US]}
    assert batch.outing_starts([*own, logged(None, 12, 19)])["a"] == [0]


def test_outings_share_a_site_only_through_neighbouring_ground():
    here = h3.latlng_to_cell(51.4, -2.6, 5)
    line = h3.grid_path_cells(here, h3.grid_ring(here, 5)[0])
    cells = {"b": line[0], "c": line[1], "a": line[2], "d": line[5]}
    footprints = [Footprint(outing, [cell]) for outing, cell in cells.items()]

    sites = {item.key: item.value.site for item in link("", footprints)}

    assert sites == {"a": "a", "b": "a", "c": "a", "d": "d"}


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.binary(min_size=1))), st.randoms())
@settings(max_examples=100)
def test_changes_in_any_order_and_repeated_add_up_to_the_last_result(results, rng):
    log, sent = [], {}
    for version, result in enumerate(results):
        changed, sent = compare([("Next", "key", *pair) for pair in result.items()], sent)
        log += [Changes("source", version, values) for values in changed.values()]
    log += rng.sample(log, len(log) // 2)
    rng.shuffle(log)

    compacted = latest(latest(log[:3], 0) + log[3:], len(results))

    held = {name: value for entry in compacted for name, value in entry.values.items()}
    assert held == (results[-1] if results else {})


@given(st.integers(0, 2 * 10**12), st.integers(0, 12))
def test_a_change_reaches_the_next_stage_within_its_wave(time_ms, depth):
    tick_s = next_tick_s(time_ms / 1000, depth)
    assert 0 < tick_s - time_ms / 1000 <= 1.0001
    assert next_tick_s(tick_s, depth + 1) == pytest.approx(tick_s + 0.01, abs=1e-4)
    assert next_tick_s(tick_s, depth) == pytest.approx(tick_s + 1, abs=1e-4)
