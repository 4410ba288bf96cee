"""The reference subscriber: builds the map from the cells and contacts topics alone.

Both are compacted and keyed by id. Reading them from the beginning, and keeping the last value of
each key or dropping it at a tombstone, gives the present map. Reading on keeps it live.
"""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from h3.api.basic_int import is_valid_cell
from kafka import KafkaConsumer, errors

from ...schemas.errors import UserError
from ...schemas.maps import MapUpdate, Review
from ...schemas.topics import topics_of
from ...schemas.topics.features import decode_cells, decode_contact
from ...schemas.topics.status import StationStatus
from ..kafka.clients import consumer, producer
from ..kafka.settings import KafkaSettings
from ..kafka.sinks import send_update
from ..kafka.topics import TopicInfo, find_topics
from ..survey.store import STORE_NAME
from .folder import FolderSource
from .source import Snapshot

_BAD = (ValueError, OverflowError)
_KINDS = ("cells", "contacts")
_CHECK_EVERY_S = 3.0
_APPLY_EVERY_S = 0.5
_LIVE_S = 20.0  # since the last message, for the map to count as live

T = TypeVar("T")


class TopicSource:
    def __init__(self, settings: KafkaSettings, survey: str, folder: Path | None = None) -> None:
        """`folder`, if it is this survey's, adds its pictures and takes reviews."""
        self.name, self._names, self._settings = survey, topics_of(survey), settings
        self._topics = self._find()  # a wrong address or password is told at once
        self.folder = folder if folder and (folder / STORE_NAME).exists() else None
        self._local = FolderSource(self.folder) if self.folder else None
        self._snapshot, self._heard_s, self._unreadable = Snapshot(), 0.0, 0
        self._problem: str | None = "Reading the map from its topics."
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="subscriber", daemon=True)
        self._thread.start()

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def station(self) -> StationStatus | None:
        if self._local and (status := self._local.station()):
            return status
        fresh = time.time() - self._heard_s < _LIVE_S
        return StationStatus(time_us=0, running=True, boats=[]) if fresh else None

    def trouble(self) -> str | None:
        skipped = f"Messages that could not be read, and are not on the map: {self._unreadable}."
        return self._problem or (skipped if self._unreadable else None)

    def review(self, review: Review) -> None:
        if self._local is None:
            raise UserError("Reviews are kept in the survey folder. Serve that to make them.")
        update = self._local.store_review(review)
        if not self._local.station():  # a running station publishes the folder's changes itself
            try:
                with closing(producer(self._settings, delivery_timeout_ms=35_000)) as client:
                    send_update(client, self._names, update)
            except (errors.KafkaError, UserError) as error:
                raise UserError(
                    f"It is in the folder, but not on the topic yet: {error}"
                ) from error

    def close(self) -> None:
        self._stop.set()
        self._thread.join(2)
        if self._local:
            self._local.close()

    def _find(self) -> dict[str, TopicInfo]:
        return find_topics(self._settings, self.name, _KINDS)

    def _run(self) -> None:
        client = None
        while not self._stop.is_set():
            try:
                topics = self._find()
                if client is None or topics != self._topics:  # new topics hold a new map
                    if client:
                        client.close()
                    client, self._topics = None, topics
                    self._snapshot, self._unreadable = Snapshot(self._snapshot.version + 1), 0
                    if len(topics) < len(_KINDS):
                        self._problem = f"The broker has no map of {self.name} yet. Check --survey."
                        self._stop.wait(1)
                        continue
                    client = consumer(self._settings, fetch_max_wait_ms=200)
                    client.assign([p for topic in topics.values() for p in topic.partitions])
                self._read(client, time.monotonic() + _CHECK_EVERY_S)
            except (errors.KafkaError, UserError) as error:
                self._problem = f"The map may be out of date. {error}"
                self._stop.wait(1)
        if client:
            client.close()

    def _read(self, client: KafkaConsumer, until_s: float) -> None:
        ends = client.end_offsets(list(client.assignment()), 10_000)
        while time.monotonic() < until_s and not self._stop.is_set():
            latest: dict[str, dict[bytes, bytes | None]] = {
                self._names.cells: {},
                self._names.contacts: {},
            }
            # Applying costs a copy of the map, so a backlog is gathered into large steps.
            apply_s = time.monotonic() + _APPLY_EVERY_S
            while time.monotonic() < apply_s and (found := client.poll(100, max_records=20_000)):
                for partition, records in found.items():
                    latest[partition.topic].update((r.key, r.value) for r in records)
                    self._heard_s = max(self._heard_s, records[-1].timestamp / 1000)
            if any(latest.values()):
                self._snapshot = self._snapshot.updated(self._update(*latest.values()))
            behind = sum(max(end - (client.position(p, 1000) or 0), 0) for p, end in ends.items())
            self._problem = f"Reading the map: {behind:,} messages to go." if behind else None

    def _update(
        self, cells: dict[bytes, bytes | None], contacts: dict[bytes, bytes | None]
    ) -> MapUpdate:
        values = [value for value in cells.values() if value is not None]
        try:
            table = _cells(values)
        except _BAD:
            table = _cells(self._readable(values, lambda value: _cells([value]) and value))
        return MapUpdate(
            table,
            self._readable(filter(None, contacts.values()), decode_contact),
            [],
            self._readable(_tombstones(cells), _cell_id),
            self._readable(_tombstones(contacts), bytes.decode),
            [],
        )

    def _readable(self, values: Iterable[Any], decode: Callable[[Any], T]) -> list[T]:
        """Anyone may write to a topic, and one bad message must not stop the map."""
        decoded, count = [], 0
        for value in values:
            count += 1
            with suppress(*_BAD):
                decoded.append(decode(value))
        self._unreadable += count - len(decoded)
        return decoded


def _cells(values: list[bytes]) -> pa.Table:
    table = decode_cells(values)
    if not all(map(is_valid_cell, table["h3"].to_pylist())):
        raise ValueError("not an H3 cell")
    return table


def _tombstones(latest: dict[bytes, bytes | None]) -> list[bytes]:
    return [key for key, value in latest.items() if key and value is None]


def _cell_id(key: bytes) -> int:
    return int.from_bytes(bytes.fromhex(key.decode().zfill(16))[:8])
