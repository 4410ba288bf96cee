"""The end of the streaming graph: the map's changes go to its topics, in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.portability import common_urns
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp
from kafka import KafkaConsumer, TopicPartition

from ...schemas.maps import Contact, MapUpdate, PlacedDetection
from ...schemas.topics import Topics
from ...schemas.topics.rejections import Rejection
from ...transforms.fusion.arrays import unpack
from ...transforms.fusion.cells import CELL, cell_table, fuse_cells
from ...transforms.fusion.contacts import rank
from ...transforms.fusion.looks import LOOK
from ..kafka.clients import consumer, producer
from ..kafka.settings import KafkaSettings
from ..kafka.sinks import send_all, send_update
from .broker import Broker
from .coders import RecordCoder, register_records
from .fusion import Fusion
from .incremental import Changes
from .stages import Item, Stage

MAP_TOPICS = ("cells", "contacts", "detections")

register_records(Rejection)


@dataclass(frozen=True)
class Features:
    """The last stages. One key speaks for each feature, even while two regions hand it over."""

    fusion: Fusion

    def stages(self) -> list[Stage]:
        return [
            Stage("Cells", bytes, self.cells, ("Publish",)),
            Stage("Detections", PlacedDetection, _detections, ("Publish",)),
            Stage("Contacts", Contact, _contacts, ("Publish",)),
        ]

    def cells(self, parent: str, looks: list[bytes]) -> Iterator[Item]:
        cells = fuse_cells(unpack(looks, LOOK), self.fusion.settings)
        rows, key = cells.view(f"V{CELL.itemsize}").tolist(), f"cells {parent}"
        for cell, row in zip(cells["h3"].tolist(), rows, strict=True):
            yield Item("Publish", key, str(cell), row)


def _detections(key: str, found: list[PlacedDetection]) -> Iterator[Item]:
    once = {placed.detection.id: placed for placed in found}
    return (Item("Publish", f"detections {key}", *pair) for pair in once.items())


def _contacts(_: str, contacts: list[Contact]) -> Iterator[Item]:
    once = {contact.id: contact for contact in contacts}
    return (Item("Publish", "contacts", found.id, found) for found in rank(once.values()))


def map_update(key: str, values: dict[str, bytes | None], labels: list[str]) -> MapUpdate:
    def changes(topic: str, kind: Any) -> tuple[list[Any], list[str]]:
        own = values if key.startswith(topic) else {}
        new = [msgspec.msgpack.decode(value, type=kind) for value in own.values() if value]
        return new, [name for name, value in own.items() if value is None]

    rows, no_cells = changes("cells", bytes)
    contacts, no_contacts = changes("contacts", Contact)
    detections, no_detections = changes("detections", PlacedDetection)
    cells = cell_table(unpack(rows, CELL), labels)
    return MapUpdate(cells, contacts, detections, [*map(int, no_cells)], no_contacts, no_detections)


class _Producing(beam.DoFn):
    def __init__(self, broker: Broker) -> None:
        self.broker = broker

    def setup(self) -> None:
        self.producer = producer(self.broker.settings())

    def teardown(self) -> None:
        self.producer.close()


class AwaitCheckpoint(beam.PTransform):
    """Holds changes back until Flink has them in a checkpoint.

    After a failure it goes back to the last one, and need not pass through the same states again.
    A contact that had been published since would then never be withdrawn.
    """

    def expand(self, changes: beam.PCollection) -> beam.PCollection:
        # Flink holds back the input of a whole fused stage, so this must begin one.
        held = changes | beam.Reshuffle() | _WithStableInput(_PassOn())
        held.element_type = changes.element_type
        return held


class _WithStableInput(beam.ParDo):
    """Beam's model has this flag, and its Python side no way to set it."""

    def to_runner_api_parameter(self, context: Any, **more: Any) -> tuple[str, Any]:
        urn, payload = super().to_runner_api_parameter(context, **more)
        context.add_requirement(common_urns.requirements.REQUIRES_STABLE_INPUT.urn)
        payload.requires_stable_input = True
        return urn, payload


class _PassOn(beam.DoFn):
    def process(self, element: tuple[str, Changes]) -> Iterator[tuple[str, Changes]]:
        yield element


_WAITING = beam.DoFn.StateParam(userstate.BagStateSpec("waiting", RecordCoder(Changes)))
_DUE = beam.DoFn.TimerParam(userstate.TimerSpec("due", beam.TimeDomain.WATERMARK))


class Publish(_Producing):
    """Sends what the runner has already committed, so a retry can only repeat it."""

    def __init__(self, broker: Broker, labels: list[str]) -> None:
        super().__init__(broker)
        self.labels = labels

    def process(
        self,
        element: tuple[str, Changes],
        waiting: Any = _WAITING,
        due: Any = _DUE,
    ) -> None:
        waiting.add(element[1])
        due.set(Timestamp.of(min(changes.version_s for changes in waiting.read())))

    @userstate.on_timer(_DUE.timer_spec)
    def send(
        self,
        key: str = beam.DoFn.KeyParam,
        now: Timestamp = beam.DoFn.TimestampParam,
        waiting: Any = _WAITING,
        due: Any = _DUE,
    ) -> None:
        """Once the watermark has passed a version, no earlier one can still be under way."""
        queue = deque(sorted(waiting.read(), key=lambda changes: changes.version_s))
        while queue and Timestamp.of(queue[0].version_s) <= now:
            update = map_update(key, queue.popleft().values, self.labels)
            send_update(self.producer, self.broker.topics, update)
        waiting.clear()
        for changes in queue:
            waiting.add(changes)
        if queue:
            due.set(Timestamp.of(queue[0].version_s))


class PublishRejections(_Producing):
    def process(self, rejection: Rejection) -> None:
        beam.metrics.Metrics.counter("swathmap", f"rejected_{rejection.reason}").inc()
        message = (self.broker.topics.rejected, rejection.key, msgspec.json.encode(rejection))
        send_all(self.producer, [message])


def published_keys(broker: Broker) -> Iterator[tuple[str, bytes]]:
    """The topic and key of each feature that the map's topics hold now."""
    with closing(consumer(broker.settings(), fetch_max_wait_ms=10)) as client:
        for topic in (getattr(broker.topics, kind) for kind in MAP_TOPICS):
            alive = {record.key: record.value is not None for record in _history(client, topic)}
            yield from ((topic, key) for key, present in alive.items() if present)


def holds_messages(kafka: KafkaSettings, topics: Topics) -> bool:
    with closing(consumer(kafka, fetch_max_wait_ms=10)) as client:
        return any(True for kind in MAP_TOPICS for _ in _history(client, getattr(topics, kind)))


def withdraw_map(start: bytes, broker: Broker) -> bytes:
    """A job that starts afresh knows nothing of what the last one published, and makes it anew."""
    with closing(producer(broker.settings())) as client:
        send_all(client, ((topic, key, None) for topic, key in published_keys(broker)))
    return start


def _history(client: KafkaConsumer, topic: str) -> Iterable[Any]:
    partitions = [TopicPartition(topic, number) for number in client.partitions_for_topic(topic)]
    client.assign(partitions)
    ends = client.end_offsets(partitions)
    while any(client.position(partition) < end for partition, end in ends.items()):
        for records in client.poll(1000, max_records=10_000).values():
            yield from records
