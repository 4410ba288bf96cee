"""Pings straight from Omniscans, joined with positions from NMEA 0183."""

import queue
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ...schemas.formats.nmea import NmeaParser
from ...schemas.formats.omniscan import OmniscanParser
from ...schemas.pings import NUMERIC_COLUMNS, SIDES, column, ping_batch
from .links import Link, parse_link
from .notices import Problem
from .sources import STEP_S, Deliveries, Delivery, Source

FIX_LIFE_US = 3_000_000  # a GPS that has been quiet for longer gives no position
_FIXES_KEPT = 4096
_DELAY_SAMPLES = 100
_RETRY_S = 1.0

Chunk = tuple[int, bytes]  # when it came, on the steady clock


def omniscan(addresses: Sequence[str], nmea: str | None, vessel: str | None) -> Source:
    """Each side is a device of its own, so a boat may have two addresses."""
    links = {f"The Omniscan at {address}": parse_link(address) for address in addresses}
    gps = (f"The NMEA source {nmea}", parse_link(nmea, or_serial=True)) if nmea else None

    def read(places: Mapping[str, bytes]) -> Deliveries:
        name = vessel or places.get("vessel", b"").decode()
        if not name:  # boats' computers often share a host name
            name = f"{socket.gethostname()[:40]}-{secrets.token_hex(3)}"
            yield Delivery(places={"vessel": name.encode()})
        stop, clock = threading.Event(), _Clock()
        navigation = Navigation()
        sonars = {
            _Listener(*named, clock, stop): Sonar(name, navigation) for named in links.items()
        }
        receiver = _Listener(*gps, clock, stop) if gps else None
        try:
            while True:
                time.sleep(STEP_S)
                delivery = Delivery()
                heard = {listener: listener.drain() for listener in sonars}
                for chunk in receiver.drain() if receiver else ():
                    navigation.hear(*chunk, delivery)
                for listener, chunks in heard.items():
                    sonars[listener].hear(chunks, delivery)
                problems = (each.problem.text for each in (*sonars, receiver) if each)
                delivery.problem = next(filter(None, problems), None)
                yield delivery
        finally:
            stop.set()

    return read


class Navigation:
    """Recent fixes by their time of arrival, since the sonar's clock knows nothing of UTC."""

    def __init__(self) -> None:
        self.to_utc_us: int | None = None  # from the steady clock, by the first dated fix
        self._parser = NmeaParser()
        self._fixes: deque[tuple[int, float, float, float]] = deque(maxlen=_FIXES_KEPT)

    def hear(self, arrival_us: int, data: bytes, delivery: Delivery) -> None:
        fixes = self._parser.feed(data)
        delivery.skipped.update(self._parser.skipped)
        self._parser.skipped.clear()
        if fixes:
            fix = self._parser.latest
            self._fixes.append((arrival_us, fix.latitude, fix.longitude, fix.heading_deg))
            if fix.dated and self.to_utc_us is None and np.isfinite(fix.latitude):
                self.to_utc_us = fix.time_us - arrival_us

    def at(self, arrival_us: np.ndarray) -> np.ndarray:
        """Rows of latitude, longitude and heading, as last heard before each moment."""
        fixes = np.array([(0, np.nan, np.nan, np.nan), *self._fixes])
        last = fixes[np.maximum(np.searchsorted(fixes[:, 0], arrival_us, "right") - 1, 0)]
        last[arrival_us - last[:, 0] > FIX_LIFE_US] = np.nan
        return last[:, 1:]


class Sonar:
    def __init__(self, vessel: str, navigation: Navigation) -> None:
        self._vessel, self._navigation, self._parser = vessel, navigation, OmniscanParser()
        self._delays_us: deque[int] = deque(maxlen=_DELAY_SAMPLES)

    def hear(self, chunks: list[Chunk], delivery: Delivery) -> None:
        if not chunks:
            return
        batch = self._parser.feed(b"".join(data for _, data in chunks), chunks[0][0])
        delivery.skipped.update(self._parser.skipped)
        self._parser.skipped.clear()
        if batch.num_rows:
            self._delays_us.append(chunks[-1][0] - int(column(batch, "time_us").max()))
            delivery.batches.append(self._steer(batch))

    def _steer(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: column(batch, name) for name in NUMERIC_COLUMNS}
        # The least recent delay ties the sonar's clock to ours, through drift and network stalls.
        heard = self._navigation.at(columns["time_us"] + min(self._delays_us))
        for name, values in zip(("latitude", "longitude", "heading_deg"), heard.T, strict=True):
            columns[name] = np.where(np.isnan(values), columns[name], values)
        if not self._parser.dated:
            columns["time_us"] = columns["time_us"] + (self._navigation.to_utc_us or 0)
        sides = {side: batch.column(side) for side in SIDES}
        return ping_batch(vessel=self._vessel, **sides, **columns)


class _Clock:
    """The wall clock at the start, running on without its later corrections."""

    def __init__(self) -> None:
        self._origin_ns = time.time_ns() - time.monotonic_ns()

    def now_us(self) -> int:
        return (self._origin_ns + time.monotonic_ns()) // 1000


class _Listener:
    """Reads a link on a thread of its own, so that no datagram waits on a disk or a broker."""

    def __init__(self, name: str, link: Link, clock: _Clock, stop: threading.Event) -> None:
        self.problem = Problem(f"{name} is back.")
        self._chunks: queue.Queue[Chunk] = queue.Queue(20_000)
        listen = (name, link, clock, stop)
        threading.Thread(target=self._listen, args=listen, name="link", daemon=True).start()

    def drain(self) -> list[Chunk]:
        return [self._chunks.get() for _ in range(self._chunks.qsize())]

    def _listen(self, name: str, link: Link, clock: _Clock, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with link() as read:
                    while not stop.is_set():
                        if data := read():
                            self._chunks.put((clock.now_us(), data))
                            self.problem.clear()
            except (OSError, ValueError) as error:
                if stop.is_set():
                    return
                self.problem.report(f"{name} cannot be read: {error}. Trying again each second.")
                stop.wait(_RETRY_S)
