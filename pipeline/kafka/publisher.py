"""Keeps the output topics a mirror of the survey folder.

It sends the store's changes since the last version that the broker is known to hold. Whatever lies
on the topics beyond that point, after a crash or from another folder, is put right first. So the
topics converge on the folder, and mapping never waits for the broker.
"""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec
from kafka import KafkaProducer, TopicPartition

from ...schemas.topics import topics_of
from ...schemas.topics.features import FEATURE_TYPES
from ..live.notices import Problem, say
from ..live.turns import ThreadStore
from ..survey import mapstore
from ..survey.store import Store
from .clients import consumer, producer
from .sinks import Message, send_all, update_messages
from .topics import TopicInfo, TopicWatch

_EVERY_S = 1.0  # between looks for changes by others, such as reviews
_LAST_WAIT_S = 15.0


class _Published(msgspec.Struct):
    topic_ids: list[str]
    version: int = 0
    ends: dict[str, int] = {}  # by partition, the offset after that version


class Publisher:
    def __init__(self, folder: Path, watch: TopicWatch) -> None:
        self.problem = Problem("The map is reaching its topics again.")
        self._folder, self._watch, self._names = folder, watch, topics_of(watch.survey)
        self._wake, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._abandoned = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the last changes to be sent, unless the broker stays away."""
        self._ending.set()
        self.wake()
        failing_s = 0.0
        while self._thread.is_alive() and failing_s < _LAST_WAIT_S:
            self._thread.join(0.5)
            failing_s = failing_s + 0.5 if self.problem.text else 0.0
        self._abandoned = True
        if self.problem.text:
            say("The topics are behind the survey folder. They catch up when stream next runs.")

    def wake(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        with ThreadStore(self._folder) as store:
            while not self._abandoned:
                try:
                    client = producer(self._watch.settings, delivery_timeout_ms=35_000)
                    try:
                        if self._follow(store, client):
                            return
                    finally:
                        client.close(timeout=0)
                except Exception as error:  # the folder goes on, and the operator is told
                    self.problem.report(f"The map cannot be published: {error}")
                    time.sleep(_EVERY_S)

    def _follow(self, store: Store, client: KafkaProducer) -> bool:
        """Publishes until the end, which is True, or until a topic is replaced."""
        topics = self._outputs()
        state, strays = self._survey_topics(store, topics)
        self._send(client, state, self._corrections(store, strays, state.version))
        saved, saved_at = b"", 0.0
        while topics == self._outputs():
            ending = self._ending.is_set()
            self._wake.clear()
            if mapstore.version(store) != state.version:
                update = mapstore.changes_since(store, state.version)
                self._send(client, state, update_messages(self._names, update))
                state.version = update.version
            rejections = self._send_rejections(store, client)
            self.problem.clear()
            if (ending or time.monotonic() - saved_at > _EVERY_S) and saved != (
                text := msgspec.json.encode(state)
            ):
                with store.transaction():
                    store.put(published=state)
                saved, saved_at = text, time.monotonic()
            if not rejections:
                if ending:
                    return True
                self._wake.wait(_EVERY_S)
        return False

    def _outputs(self) -> list[TopicInfo]:
        return [self._watch.topics[kind] for kind in FEATURE_TYPES]

    def _survey_topics(
        self, store: Store, topics: list[TopicInfo]
    ) -> tuple[_Published, set[tuple[str, bytes]]]:
        """The last version that the topics surely hold, and the keys written to them since."""
        fresh = _Published([topic.id for topic in topics])
        state = store.get("published", _Published, fresh)
        partitions = [partition for topic in topics for partition in topic.partitions]
        strays: set[tuple[str, bytes]] = set()
        with closing(consumer(self._watch.settings, fetch_max_wait_ms=50)) as client:
            ends = client.end_offsets(partitions, 10_000)
            shrunk = any(end < state.ends.get(_name(p), 0) for p, end in ends.items())
            if shrunk or state.topic_ids != fresh.topic_ids:
                state = fresh
            client.assign(partitions)
            for partition in partitions:
                client.seek(partition, state.ends.get(_name(partition), 0))
            while any((client.position(p, 1000) or 0) < end for p, end in ends.items()):
                found = client.poll(1000, max_records=10_000)
                if not found:
                    client.end_offsets(partitions, 10_000)  # raises if the broker has gone
                records = itertools.chain.from_iterable(found.values())
                strays.update((record.topic, record.key) for record in records if record.key)
        state.ends = {_name(partition): end for partition, end in ends.items()}
        return state, strays

    def _corrections(
        self, store: Store, strays: set[tuple[str, bytes]], version: int
    ) -> Iterator[Message]:
        """The folder's value for each stray key, or else a tombstone."""
        if not strays:
            return
        whole = mapstore.changes_since(store, 0)
        names = whole.cells.column("h3").to_pylist()
        wanted = [k for k, cell in enumerate(names) if (self._names.cells, b"%x" % cell) in strays]
        narrowed = replace(whole, cells=whole.cells.take(wanted) if wanted else whole.cells[:0])
        for topic, key, value in update_messages(self._names, narrowed):
            if (topic, key) in strays and value is not None:
                strays.remove((topic, key))
                if version:  # from nothing, every value is about to be sent anyway
                    yield topic, key, value
        yield from ((topic, key, None) for topic, key in strays)

    def _send(self, client: KafkaProducer, state: _Published, messages: Iterator[Message]) -> None:
        ends = send_all(client, messages, self._stalled)
        state.ends |= {_name(partition): end for partition, end in ends.items()}

    def _send_rejections(self, store: Store, client: KafkaProducer) -> int:
        rows = store.db.execute("SELECT * FROM rejections ORDER BY id LIMIT 1000").fetchall()
        if rows:
            send_all(client, ((self._names.rejected, k, v) for _, k, v in rows), self._stalled)
            with store.transaction():
                store.db.execute("DELETE FROM rejections WHERE id <= ?", (rows[-1][0],))
        return len(rows)

    def _stalled(self) -> None:
        self.problem.report("The map cannot be published: the Kafka broker does not answer.")


def _name(partition: TopicPartition) -> str:
    return f"{partition.topic} {partition.partition}"
