"""The inbox and its journal, without a detector: which pings each window is mapped from."""

import os
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from swathmap.pipeline.live import inbox as inbox_module
from swathmap.pipeline.live import journal as journal_module
from swathmap.pipeline.live.inbox import DUPLICATES, FLOOD, SILENCE_S, Inbox
from swathmap.pipeline.live.journal import Journal, copy_unarchived
from swathmap.pipeline.live.sources import Delivery
from swathmap.pipeline.survey.store import writing
from swathmap.schemas.cards import Label, ModelCard, Scale
from swathmap.schemas.formats import find_recordings, open_recording, read_pings
from swathmap.schemas.pings import by_vessel, column, ping_batch
from swathmap.schemas.settings import Settings
from swathmap.transforms.sonar.windows import BLOCK_US, cut_windows

START_US = 300_000_000 * BLOCK_US


def pings(seconds, vessel="a", **columns):
    time = START_US + np.round(np.asarray(seconds, float) * 1e6).astype(np.int64)
    echoes = np.repeat((time // 1000 % 251).astype(np.uint8)[:, None], 16, 1)
    plain = {"number": time // 1000, "latitude": 50.0, "longitude": 4.0, "port_range_m": 9}
    return ping_batch(vessel=vessel, time_us=time, port=echoes, **plain | columns)


def content(window):
    whole = pa.concat_batches(window.blocks)
    numbers = (column(whole, name).tobytes() for name in ("time_us", "frequency_khz", "latitude"))
    return *numbers, *whole.column("port").to_pylist()


def expected(batches):
    vessels = by_vessel(pa.concat_batches(batches))
    return {(w.vessel, w.index): content(w) for v, b in vessels for w in cut_windows(v, [b])}


def archived(folder):
    files = find_recordings([str(folder / "pings")])
    return [batch for file in files for batch in read_pings(open_recording(file))]


class Bench:
    """A station whose map is the pings that each window was last mapped from."""

    def __init__(self, store):
        self.store, self.mapped, self.work, self.skipped = store, {}, Counter(), Counter()
        self.start()

    def start(self):
        self.journal = Journal(self.store)
        self.inbox = Inbox(self.journal)

    def add(self, batch, wait_s=0.1):
        self.inbox.add(batch, self.skipped)
        self.wait(wait_s)

    def wait(self, seconds):
        self.inbox.now_s += seconds
        self.inbox.sweep()
        while window := self.inbox.take():
            key = window.vessel, window.index
            self.mapped[key] = content(window)
            self.work[key] += 1
            self.inbox.finish(key)

    def checkpoint(self):
        self.journal.checkpoint(self.inbox.open_windows())

    def end(self):
        self.inbox.flush()
        self.wait(0)
        self.checkpoint()
        self.journal.roll_all()
        self.journal.close()


def survey(folder):
    return writing(
        folder,
        Settings(),
        ModelCard("test", "none", (Scale(0.05, (Label("body", 0.5, 0.2),), 2),), 0),
    )


@pytest.fixture
def bench(tmp_path):
    with survey(tmp_path) as store:
        yield Bench(store)


def test_a_window_is_mapped_once_at_the_first_ping_past_its_end(bench):
    for second in np.arange(0, 6, 0.5):
        bench.add(pings([second]))
    assert not bench.mapped
    bench.add(pings([6]))
    assert list(bench.mapped) == [("a", START_US // BLOCK_US)]
    for second in np.arange(6.5, 60, 0.5):
        bench.add(pings([second]))
    assert list(bench.work.values()) == [1] * 9


def test_a_silent_boat_is_closed_while_another_goes_on(bench):
    bench.add(pings([1, 2, 4], "quiet"), 0)
    for second in np.arange(0, SILENCE_S + 0.2, 0.1):
        bench.add(pings([second], "busy"))
    assert bench.mapped == expected([pings([1, 2, 4], "quiet")])


def test_a_wild_time_and_a_backlog_cost_only_their_own_windows(bench):
    sent = [pings([1e8])]
    for second in np.arange(0, 60, 0.5):
        sent += [pings([600 + second]), pings([second])]
    for batch in sent:
        bench.add(batch)
    bench.end()
    assert bench.mapped == expected(sent)
    assert set(bench.work.values()) == {1}


def test_duplicates_cause_no_work_even_once_archived(bench):
    whole = pings(np.arange(0, 60, 0.5))
    bench.add(whole)
    bench.end()
    work, files = bench.work.copy(), sorted(bench.store.folder.rglob("*.parquet"))
    bench.start()
    for start in range(0, 120, 7):
        bench.add(whole.slice(start, 7))
    bench.end()
    assert bench.work == work
    assert bench.skipped == {DUPLICATES: 120}
    assert sorted(bench.store.folder.rglob("*.parquet")) == files


def test_pings_that_a_killed_station_never_archived_can_still_be_processed(bench, tmp_path_factory):
    whole, copy = pings(np.arange(0, 20, 0.5)), tmp_path_factory.mktemp("copy")
    bench.add(whole)
    bench.checkpoint()
    assert copy_unarchived(bench.store.folder, copy)
    assert expected(archived(copy)) == expected([whole])
    bench.end()
    assert not copy_unarchived(bench.store.folder, copy)


def test_a_stuck_clock_cannot_fill_the_memory(bench, monkeypatch):
    monkeypatch.setattr(inbox_module, "MAX_BLOCK_BYTES", 10_000)
    for number in range(0, 1000, 10):
        bench.add(pings([1] * 10, number=np.arange(number, number + 10)), 0)
    assert 800 < bench.skipped[FLOOD] < 1000


def test_a_vessels_name_cannot_lead_out_of_the_archive(bench):
    for name in ("../../up", "CON", "A", "a", "船"):
        bench.add(pings([1], name))
    bench.end()
    assert len(list(bench.store.folder.glob("pings/*/*.parquet"))) == 5


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32), disorder_s=st.sampled_from([0, 1, 10, 1000]))
def test_one_answer_under_any_batching_order_duplicates_and_power_cuts(
    tmp_path_factory, seed, disorder_s
):
    rng = random.Random(seed)
    times = [t for t in np.arange(0, 70, 0.7) if not 30 < t < 30 + seed % 20]
    wholes = [pings(times), pings(times[::2], frequency_khz=900), pings(times[9:], "b")]
    wholes.append(pings(times[40:43], latitude=49.0))  # copies that differ: the same one must win
    log = []
    for whole in wholes:
        for _ in range(rng.choice([1, 1, 2])):
            start = 0
            while start < len(whole):
                part = whole.slice(start, rng.choice([1, 2, 5, 30]))
                when = part.column("time_us")[0].as_py() / 1e6 + rng.uniform(0, disorder_s)
                log.append((when, part.take(rng.sample(range(len(part)), len(part)))))
                start += len(part)
    log = [part for _, part in sorted(log, key=lambda entry: entry[0])]

    folder, synced = tmp_path_factory.mktemp("survey"), {}
    with survey(folder) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal_module, "ROLL_BYTES", 6000)
        patch.setattr(journal_module, "SEGMENT_BYTES", 9000)
        patch.setattr(
            os, "fsync", lambda fd: synced.update({(s := os.fstat(fd)).st_ino: s.st_size})
        )
        bench, offset, cuts = Bench(store), 0, 3
        while offset < len(log):
            bench.add(log[offset], rng.choice([0, 0.1, 0.1, 3]))
            offset += 1
            bench.journal.note(Delivery(places={"log": str(offset).encode()}))
            if rng.random() < 0.2:
                bench.checkpoint()
                bench.journal.roll()
            if cuts and rng.random() < 0.05:
                bench.journal.close()
                for path in folder.glob("*/**/*.*"):  # what was never synced is lost
                    os.truncate(path, min(synced.get(path.stat().st_ino, 0), path.stat().st_size))
                bench.start()
                offset, cuts = int(bench.journal.places().get("log", 0)), cuts - 1
        bench.end()

    assert bench.mapped == expected(wholes)
    assert expected(archived(folder)) == expected(wholes)
    assert not (folder / "journal").exists()
