"""The stored map: it follows evidence live, and settles to what `fuse` gives."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace
from support.evidence import CARD, Thing, Voyage, crossed, lawn, rocks
from swathmap.pipeline.survey import mapstore
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.mapstore_plan import plan
from swathmap.pipeline.survey.store import Store, writing
from swathmap.schemas.maps import Review
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.cells import searched_m2
from swathmap.transforms.fusion.fuse import fuse


class Subscriber:
    """Builds the map from updates alone."""

    def __init__(self):
        self.cells, self.contacts, self.detections = {}, {}, {}

    def take(self, update):
        self.cells |= {row["h3"]: row for row in update.cells.to_pylist()}
        self.contacts |= {contact.id: contact for contact in update.contacts}
        self.detections |= {placed.detection.id: placed for placed in update.detections}
        for held, gone in (
            (self.cells, update.removed_cells),
            (self.contacts, update.removed_contacts),
            (self.detections, update.removed_detections),
        ):
            for key in gone:
                held.pop(key, None)

    def check(self, survey):
        assert [self.cells[key] for key in sorted(self.cells)] == survey.cells.to_pylist()
        assert sorted(self.contacts.values(), key=lambda c: c.rank) == survey.contacts
        assert self.detections == {placed.detection.id: placed for placed in survey.detections}


@pytest.fixture
def store(tmp_path):
    with writing(tmp_path, Settings(), CARD) as opened:
        yield opened


def search(seed=0, **more):
    rng = np.random.default_rng(seed)
    things = [Thing(0j, 0.99), *rocks(rng, 30, (-30, 30), (-30, 30))]
    offsets = [complex(*rng.normal(0, 2, 2)) for _ in range(4)]
    return Voyage(crossed(90), things, offsets, jitter_m=0.2, **more)


def review_of(contact, status, **more):
    place = {"latitude": contact.latitude, "longitude": contact.longitude}
    return Review(**{"contact_id": contact.id, "label": "body", "status": status, **place, **more})


def test_an_empty_store_reads_as_an_empty_map(store):
    assert mapstore.read_map(store) == mapstore.map_after(store, 3) == fuse([], Settings(), CARD)
    assert mapstore.changes_since(store, 0).version == 0
    assert plan(store).lines == []
    Fuser(store).settle()
    assert mapstore.totals(store) == {"passes": 0, "contacts": 0, "searched_m2": 0}


@pytest.mark.parametrize(("seed", "resolution"), [(0, 14), (1, 14), (2, 15), (3, 11), (4, 13)])
def test_updates_sum_to_the_one_answer_in_any_order(tmp_path, seed, resolution):
    settings = Settings(h3_resolution=resolution)
    evidence = search(seed, layback_m=12 * (seed % 2)).evidence()
    evidence += search(seed, vessel="second").evidence()[:20]
    drafts = [replace(e, pings=9, detections=[], stretches=[]) for e in evidence[::4]]
    muddle = evidence + evidence[::5] + drafts
    random.Random(seed).shuffle(muddle)
    subscriber = Subscriber()
    with writing(tmp_path, settings, CARD) as store:
        for found in muddle:
            subscriber.take(Fuser(store).add(found))
        subscriber.check(mapstore.read_map(store))
        subscriber.take(Fuser(store).settle())
        expected = fuse(evidence, settings, CARD)
        assert mapstore.read_map(store) == expected
        subscriber.check(expected)
        assert Fuser(store).settle().cells.num_rows == 0


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("resolution", [11, 14])
def test_with_nothing_to_align_the_live_map_is_already_the_answer(tmp_path, order, resolution):
    pieces = [Thing(north + 8j, 0.8, "wreck", (24, 6)) for north in range(40, 100, 6)]
    evidence = Voyage(
        lawn(3, 140), [Thing(120 + 18j), Thing(10 + 5j, passes=(0,)), *pieces]
    ).evidence()
    settings = Settings(h3_resolution=resolution, align=False)
    with writing(tmp_path, settings, CARD) as store:
        for found in evidence[::order] + evidence[:1] * 10:
            Fuser(store).add(found)
        live, expected = mapstore.read_map(store), fuse(evidence, settings, CARD)
        assert (live.passes, live.cells) == (expected.passes, expected.cells)
        assert (live.contacts, live.detections) == (expected.contacts, expected.detections)
        totals = mapstore.totals(store)
        assert totals["searched_m2"] == pytest.approx(searched_m2(expected.cells), abs=0.1)


def test_the_live_map_follows_alignment_as_passes_finish(store):
    voyage = search(layback_m=15)
    for found in voyage.evidence():
        Fuser(store).add(found)
    live = mapstore.read_map(store)
    assert [p.layback_m for p in live.passes] == pytest.approx([15] * 4, abs=3)
    assert live.contacts[0].passes_detected == 4
    assert "layback" in live.notes[0]


def test_a_replaced_window_takes_back_what_it_showed(store):
    evidence = Voyage(lawn(1, 6), [Thing(3 + 8j)]).evidence()
    first = Fuser(store).add(evidence[0])
    second = Fuser(store).add(replace(evidence[0], pings=301, stretches=[], detections=[]))
    assert second.removed_cells == first.cells["h3"].to_pylist() != []
    assert second.removed_contacts == [first.contacts[0].id]
    assert mapstore.totals(store) == {"passes": 0, "contacts": 0, "searched_m2": 0}


def test_a_crash_in_mid_step_is_mended(store):
    evidence, fuser, subscriber, known = search().evidence(), Fuser(store), Subscriber(), 0
    for k, found in enumerate(evidence):
        if k % 7 == 3:
            with pytest.raises(KeyboardInterrupt), store.transaction():
                fuser.add(found)
                raise KeyboardInterrupt
        [fuser.add, fuser.bin_looks, store.add_evidence][k % 3](found)
        subscriber.take(update := mapstore.changes_since(store, known))
        known = update.version
    fuser.settle()
    subscriber.take(mapstore.changes_since(store, known))
    subscriber.check(fuse(evidence, Settings(), CARD))


def test_threads_may_share_a_survey(store):
    def add(found):
        with Store(store.folder) as own:
            Fuser(own).add(found)

    evidence = search().evidence()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, evidence))
    Fuser(store).settle()
    assert mapstore.read_map(store) == fuse(evidence, Settings(), CARD)


def test_reviews_from_another_connection_reach_the_changes_and_last(store):
    voyage = search()
    evidence = voyage.evidence()
    for found in evidence[:15]:
        known = Fuser(store).add(found).version
    target = mapstore.read_contacts(store)[0]
    latitude, longitude = voyage.degrees(20 + 1j)
    mark = Review(
        contact_id="MARK",
        label="anchor",
        latitude=latitude,
        longitude=longitude,
        status="confirmed",
        added=True,
    )
    with Store(store.folder) as other:
        Fuser(other).review(review_of(target, "rejected", remarks="=1+1"))
        Fuser(other).review(mark)
    changed = {c.id: c for c in mapstore.changes_since(store, known).contacts}
    assert (changed[target.id].status, changed[target.id].remarks) == ("rejected", "=1+1")
    assert (changed["MARK"].rank, changed["MARK"].passes_looked) == (1, 1)
    for found in evidence[15:]:
        Fuser(store).add(found)
    live = mapstore.read_contacts(store)
    assert (live[0].id, live[-1].id) == ("MARK", target.id) and live[0].passes_looked > 1
    Fuser(store).settle()
    Fuser(store).review(review_of(target, "unreviewed", time_us=1))
    assert mapstore.read_map(store) == fuse(evidence, Settings(), CARD, store.reviews())


def test_new_settings_remake_the_map(tmp_path):
    evidence, subscriber = search().evidence(), Subscriber()
    for settings in (Settings(), Settings(h3_resolution=11), Settings(target="cone")):
        with writing(tmp_path, settings, CARD) as store:
            subscriber.take(Fuser(store).add(evidence[0]))
            for found in evidence:
                store.add_evidence(found)
            subscriber.take(Fuser(store).settle())
            subscriber.check(fuse(evidence, settings, CARD))


def test_the_map_after_some_passes(store):
    evidence = Voyage(crossed(), [Thing(0j)]).evidence()
    for found in evidence:
        store.add_evidence(found)
    Fuser(store).settle()
    looked = [mapstore.map_after(store, n).contacts[0].passes_looked for n in (1, 2, 3, 4)]
    assert looked == [1, 2, 3, 4]
    assert mapstore.map_after(store, 4) == mapstore.read_map(store)


def test_a_survey_keeps_its_area_when_the_file_goes(tmp_path):
    voyage, path = Voyage(lawn(1, 50)), tmp_path / "area.gpx"
    corners = zip(*voyage.degrees([0j, 50 + 0j, 50 + 60j, 60j]), strict=True)
    path.write_text("<gpx>" + "".join(f'<wpt lat="{a}" lon="{b}"/>' for a, b in corners) + "</gpx>")
    with writing(tmp_path / "survey", Settings(search_area=str(path)), CARD) as store:
        path.unlink()
        for found in voyage.evidence():
            Fuser(store).add(found)
        planned = plan(store)
    assert planned.given and planned.area_m2 == pytest.approx(3000, rel=0.001)
    assert planned.searched_m2 == pytest.approx(48 * 12, rel=0.1) and planned.lines
