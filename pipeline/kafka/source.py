"""Pings from a survey's topic. The reader's place is kept by its caller, beside the pings."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import msgspec
import pyarrow as pa
from kafka import KafkaConsumer, TopicPartition, errors

from ...schemas.errors import UserError
from ...schemas.topics.pings import decode_pings, vessel_of
from ...schemas.topics.rejections import EXCERPT_BYTES, BadMessage, Rejection
from ...schemas.validity import drop_invalid
from ..live.notices import Problem, say
from ..live.sources import TICK_S, Deliveries, Delivery, Source
from .clients import Unreachable, consumer
from .topics import TopicInfo, TopicWatch

LOST = "messages that retention deleted before they were read"

_ASK_EVERY_S = 1.0
_ASK_TIMEOUT_MS = 2000


def read_record(record: Any) -> tuple[pa.RecordBatch | None, Rejection | None, dict[str, int]]:
    """A consumer's record as its valid pings, word of anything wrong, and counts by reason."""
    try:
        batch, counts = drop_invalid(decode_pings(record.value, record.key))
    except BadMessage as fault:
        return None, _rejection(record, fault), {f"{fault.reason} messages": 1}
    if not counts:
        return batch, None, counts
    detail = "; ".join(f"{count} {reason}" for reason, count in counts.items())
    rejection = _rejection(
        record, BadMessage("invalid", f"{detail}; {len(batch)} others were used")
    )
    return batch if len(batch) else None, rejection, counts


def topic_source(watch: TopicWatch) -> Source:
    """Waits out an outage, and starts over on a topic that was deleted and made again."""
    return lambda places: _follow(watch, dict(places))


def _follow(watch: TopicWatch, places: dict[str, bytes]) -> Deliveries:
    outage = Problem("The Kafka broker answers again.")
    while True:
        topic = watch.topics["pings"]
        try:
            with closing(consumer(watch.settings, auto_offset_reset="none")) as client:
                reader = TopicReader(client, topic, places)
                while watch.topics["pings"] == topic:
                    delivery = reader.read()
                    if reader.answered:
                        outage.clear()
                    else:
                        outage.report(f"The Kafka broker at {watch.settings.servers} is away.")
                    places |= delivery.places
                    delivery.problem = outage.text
                    yield delivery
        except errors.AuthorizationError as error:
            raise UserError(
                f"The Kafka broker does not let this user read {topic.partitions[0].topic}. "
                "Ask its administrator."
            ) from error
        except errors.UnsupportedCodecError as error:
            raise UserError(
                f"A producer compresses its pings in a way that cannot be read here: {error}. "
                "Install kafka-python[lz4,snappy,zstd], and start again."
            ) from error
        except (Unreachable, errors.KafkaError) as error:
            outage.report(f"Pings cannot be read: {error}")
            time.sleep(TICK_S)
            yield Delivery(unread=1, problem=outage.text)


class _Place(msgspec.Struct, frozen=True, array_like=True):
    """The next offset, and the time stamp of the message before it."""

    offset: int = 0
    stamp_ms: int | None = None


class TopicReader:
    def __init__(
        self, client: KafkaConsumer, topic: TopicInfo, places: Mapping[str, bytes]
    ) -> None:
        self.answered = True
        self._client, self._topic = client, topic
        self._asked, self._unread = 0.0, 1
        self._unproven: dict[TopicPartition, _Place] = {}
        client.assign(topic.partitions)
        for partition in topic.partitions:
            saved = places.get(self._key(partition))
            place = msgspec.json.decode(saved, type=_Place) if saved else _Place()
            # A broker that lost its last messages in a power cut gives their offsets to others.
            # Reading the last one again shows whether the log is still the same.
            if place.stamp_ms is not None:
                self._unproven[partition] = place
            client.seek(partition, place.offset - (partition in self._unproven))

    def read(self) -> Delivery:
        delivery = Delivery()
        try:
            found = self._client.poll(round(TICK_S * 1000), max_records=1000)
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._restart(partition, offset, delivery)
            return delivery
        for partition, records in found.items():
            self._take(partition, records, delivery)
        self._count_unread(heard=bool(found))
        delivery.unread = self._unread
        return delivery

    def _take(self, partition: TopicPartition, records: list[Any], delivery: Delivery) -> None:
        last = records[-1]
        if place := self._unproven.pop(partition, None):
            if (records[0].offset + 1, records[0].timestamp) != (place.offset, place.stamp_ms):
                self._restart(partition, place.offset, delivery)
                return
            records = records[1:]
        for record in records:
            batch, rejection, counts = read_record(record)
            delivery.skipped.update(counts)
            if rejection:
                delivery.rejections.append(rejection)
            if batch is not None:
                delivery.batches.append(batch)
                delivery.queued_s[vessel_of(batch)] = time.time() - record.timestamp / 1000
        self._save(partition, _Place(last.offset + 1, last.timestamp), delivery)

    def _restart(self, partition: TopicPartition, offset: int, delivery: Delivery) -> None:
        """Goes to the oldest message. Any that were read before are dropped as duplicates."""
        first = self._client.beginning_offsets([partition], _ASK_TIMEOUT_MS)[partition]
        place = self._unproven.pop(partition, _Place(offset))
        if (lost := first - place.offset) > 0:
            say(f"{partition.topic}: {lost} {LOST}. Their ground is not on the map.")
            delivery.skipped += Counter({LOST: lost})
        self._client.seek(partition, first)
        self._save(partition, _Place(first), delivery)
        delivery.unread = 1

    def _count_unread(self, *, heard: bool) -> None:
        """Silence is put to the broker, since a poll cannot tell it from an outage."""
        partitions = self._topic.partitions
        if heard:
            ends = {partition: self._client.highwater(partition) or 0 for partition in partitions}
        elif time.monotonic() - self._asked >= _ASK_EVERY_S:
            try:
                ends = self._client.end_offsets(partitions, _ASK_TIMEOUT_MS)
            except errors.KafkaError:
                self.answered, self._unread = False, max(self._unread, 1)
                return
        else:
            return
        self.answered, self._asked = True, time.monotonic()
        self._unread = sum(max(end - self._client.position(p, 0), 0) for p, end in ends.items())

    def _key(self, partition: TopicPartition) -> str:
        return f"{partition.topic} {self._topic.id} {partition.partition}"

    def _save(self, partition: TopicPartition, place: _Place, delivery: Delivery) -> None:
        delivery.places[self._key(partition)] = msgspec.json.encode(place)


def _rejection(record: Any, fault: BadMessage) -> Rejection:
    value = record.value or b""
    return Rejection(
        reason=fault.reason,
        detail=fault.detail,
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        size_bytes=len(value),
        excerpt=value[:EXCERPT_BYTES],
    )
