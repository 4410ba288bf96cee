"""A survey through kills, a broker restart and an outage ends as batch gives it.

SWATHMAP_LONG=1 runs it at full length: twenty kills and two minutes without a broker.
"""

import os
import random
import signal
import threading
import time
from contextlib import ExitStack

import pytest
from support.cli import swathmap
from support.kafka import Broker, read_topic, require_java
from support.station import (
    assert_same_map,
    eventually,
    map_in,
    map_on,
    running,
    search,
    status_of,
    summary_of,
)
from swathmap.schemas.formats.archive import write_archive
from swathmap.schemas.formats.xtf import write_xtf
from swathmap.schemas.topics.pings import decode_pings

LONG = bool(os.environ.get("SWATHMAP_LONG"))
KILLS, OUTAGE_S = (20, 120) if LONG else (4, 2)


@pytest.mark.timeout(1800)
def test_nothing_is_lost(tmp_path):
    require_java()
    rng, out, pings = random.Random(0), tmp_path / "live", len(search())
    write_xtf(alpha := tmp_path / "alpha.xtf", [search()])
    write_archive(bravo := tmp_path / "bravo.parquet", [search("bravo", 1)])
    for inputs in ((alpha, "--vessel", "alpha"), (bravo,)):
        swathmap("process", *inputs, "--out", tmp_path / "batch", "--model", "anomaly")
    (folder := tmp_path / "sonar").mkdir()
    recorded = alpha.read_bytes()
    step = len(recorded) // (10 * (KILLS + 2)) + 1
    chunks = [recorded[start : start + step] for start in range(0, len(recorded), step)]

    with ExitStack() as stack:
        broker = stack.enter_context(Broker(tmp_path / "kafka"))
        sonar = stack.enter_context((folder / "line.xtf").open("wb", 0))
        options = ("--kafka", broker.address, "--survey", "pond")
        stream = ("stream", *options, "--out", out, "--model", "anomaly")
        follow = ("feed", folder, "--follow", "--vessel", "alpha", "--spool", tmp_path, *options)
        speed = 230 / (5 * KILLS + OUTAGE_S)

        def start(command):
            return stack.enter_context(running(*command))

        def record(seconds):
            """The sonar's software writes on, whatever else is down."""
            for _ in range(5):
                sonar.write(chunks.pop(0))
                time.sleep(seconds / 5)

        def start_station():
            """Returns once it is mapping, so that each kill finds work under way."""
            began_us, process = time.time_ns() // 1000, start(stream)
            record(0)
            eventually(lambda: (now := status_of(out)) and now.time_us > began_us and now.windows)
            return process

        boat, other = start(follow), start(("feed", bravo, *options, "--speed", speed))
        for kill in range(KILLS):
            station = start_station()
            if kill == KILLS // 2:
                broker.stop(kill=True)
                record(OUTAGE_S)
                eventually(lambda: status_of(out).problems)
                boat.kill()  # with pings in its spool
                boat.wait()
                boat = start(follow)
                broker.start()
                eventually(lambda: not status_of(out).problems)
            if LONG and kill == 5:
                broker.stop()
                broker.start()
            if LONG and kill == 15:  # a dead radio link neither refuses nor hangs up
                broker.process.send_signal(signal.SIGSTOP)
                record(45)
                broker.process.send_signal(signal.SIGCONT)
            (killer := threading.Timer(rng.uniform(0.05, 2), station.kill)).start()
            record(killer.interval)
            assert station.wait() == -signal.SIGKILL, station.said()

        sonar.write(b"".join(chunks))
        other.ends()

        def arrived():
            batches = [decode_pings(r.value) for r in read_topic(broker.address, "pond.pings")]
            return {
                (p["vessel"], p["time_us"]) for b in batches for p in b.select([0, 1]).to_pylist()
            }

        eventually(lambda: len(arrived()) == pings + len(search("bravo", 1)))
        boat.send_signal(signal.SIGINT)
        boat.ends()
        swathmap(*stream, "--until-idle", 0.5)
        expected = map_in(tmp_path / "batch")
        assert_same_map(map_in(out), expected)
        assert_same_map(map_on(broker.address, "pond"), expected)
        assert summary_of(out)["pings"] == summary_of(tmp_path / "batch")["pings"]
        assert any(record.value is None for record in read_topic(broker.address, "pond.contacts"))
