"""A broker, a `stream` process, simulated boats and a plain subscriber, all on this machine."""

import re
import runpy
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from urllib.request import urlopen

import numpy as np
import psutil
import pyarrow as pa
from kafka import TopicPartition
from swathmap.pipeline.kafka.clients import consumer, producer
from swathmap.pipeline.kafka.settings import KafkaSettings
from swathmap.pipeline.kafka.sinks import send_all
from swathmap.pipeline.live.sources import bundled, replay
from swathmap.schemas.formats import open_recording, read_pings
from swathmap.schemas.pings import column, with_vessel
from swathmap.schemas.topics.pings import encode_pings
from swathmap.transforms.sonar.windows import BLOCK_US

from .common import ROOT, SWATHMAP, scratch, simulated

SURVEY = "bench"
BOAT_DEGREES = 0.02  # of longitude between boats' search areas
_HOUR_US = 3_600_000_000
_HOUR_DEGREES = 0.002  # of latitude: each hour's lines adjoin the last hour's


@dataclass
class Rig:
    kafka: KafkaSettings
    station: psutil.Process
    broker: psutil.Process
    url: str
    closings: list[float] = field(default_factory=list)  # the clock times at which windows ended
    heard: list[tuple[float, str, bytes, bytes | None]] = field(default_factory=list)

    def sample(self) -> dict[str, float]:
        """The station's metrics, each the highest over its labels, and its use of the machine."""
        found: dict[str, float] = {}
        with urlopen(f"{self.url}/metrics", timeout=60) as page:
            for name, value in re.findall(r"^swathmap_(\w+)\S* (\S+)$", page.read().decode(), re.M):
                found[name] = max(found.get(name, 0.0), float(value))
        return found | {
            "time_s": time.time(),
            "cpu_s": sum(self.station.cpu_times()[:2]),
            "broker_cpu_s": sum(self.broker.cpu_times()[:2]),
            "memory_mb": self.station.memory_info().rss / 1e6,
        }

    def sail(self, boats: int, seconds: float) -> None:
        """Sends as `feed` does at true speed. Ping times are the wall clock's."""
        start_us = (time.time_ns() // 1000 // BLOCK_US + 1) * BLOCK_US
        block = start_us // BLOCK_US
        with closing(producer(self.kafka)) as client:
            pings = reference_pings(start_us, seconds)
            first = next(pings)
            time.sleep(max(start_us / 1e6 - time.time(), 0))
            for delivery in bundled(replay(chain([first], pings), speed=1)({})):
                for batch in delivery.batches:
                    if (last_us := int(column(batch, "time_us")[-1])) // BLOCK_US > block:
                        block = last_us // BLOCK_US
                        self.closings.append(block * BLOCK_US / 1e6)
                    for boat in range(boats):
                        own = moved(batch, f"boat-{boat}", longitude=boat * BOAT_DEGREES)
                        for value in encode_pings(own):
                            client.send(f"{SURVEY}.pings", value, f"boat-{boat}".encode())

    def flood(self, start_us: int, seconds: float) -> None:
        """Sends one boat's pings as fast as the broker takes them."""
        with closing(producer(self.kafka)) as client:
            for batch in reference_pings(start_us, seconds):
                values = encode_pings(moved(batch, "boat-0"))
                send_all(client, ((f"{SURVEY}.pings", b"boat-0", value) for value in values))

    @contextmanager
    def subscribing(self) -> Iterator[None]:
        stop, client = threading.Event(), consumer(self.kafka)
        client.assign([TopicPartition(f"{SURVEY}.{kind}", 0) for kind in ("cells", "contacts")])

        def listen() -> None:
            while not stop.is_set():
                for partition, records in client.poll(200, max_records=10_000).items():
                    now, kind = time.time(), partition.topic.partition(".")[2]
                    self.heard += [(now, kind, record.key, record.value) for record in records]

        (thread := threading.Thread(target=listen, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            client.close()


@contextmanager
def rigged() -> Iterator[Rig]:
    simulated()
    launcher = runpy.run_path(str(ROOT / "deploy" / "kafka" / "broker.py"))
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        broker = launcher["Broker"](folder / "kafka")
        stack.callback(broker.stop, kill=True)
        broker.start()
        port = launcher["free_port"]()
        command = [SWATHMAP, "stream", "--kafka", broker.address, "--survey", SURVEY]
        command += ["--out", str(folder / "survey"), "--metrics", str(port), "--port", "0"]
        log = stack.enter_context((folder / "stream.log").open("w"))
        station = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        stack.callback(station.send_signal, signal.SIGKILL)
        while "The map is at" not in (said := (folder / "stream.log").read_text()):
            if station.poll() is not None:
                raise RuntimeError(f"stream failed:\n{said}")
            time.sleep(0.2)
        time.sleep(3)
        processes = psutil.Process(station.pid), psutil.Process(broker.process.pid)
        yield Rig(KafkaSettings(servers=broker.address), *processes, f"http://127.0.0.1:{port}")


def reference_pings(start_us: int, seconds: float) -> Iterator[pa.RecordBatch]:
    """The reference hour, over and over on fresh ground."""
    recording, end_us = open_recording(str(simulated())), start_us + round(seconds * 1e6)
    shift_us = start_us - next(recording.segments()).first_us
    for hour in range(int(seconds // 3600) + 1):
        for batch in read_pings(recording):
            later_us = shift_us + hour * _HOUR_US
            count = int(np.searchsorted(column(batch, "time_us"), end_us - later_us))
            if count == 0:
                return
            yield moved(batch[:count], "boat-0", time_us=later_us, latitude=hour * _HOUR_DEGREES)


def moved(batch: pa.RecordBatch, vessel: str, **shifts: float) -> pa.RecordBatch:
    for name, shift in shifts.items():
        where = batch.schema.get_field_index(name)
        batch = batch.set_column(where, name, pa.array(column(batch, name) + shift))
    return with_vessel(batch, vessel)
