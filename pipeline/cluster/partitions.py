"""A splittable Kafka source: one split for each partition, with its offset in the checkpoint.

Event time is when the broker took a message, never a ping's own time: boats' clocks are wrong,
and a backlog is hours old. So the watermark means that every message up to then has been read.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Duration, Timestamp
from kafka import TopicPartition

from ...schemas.errors import UserError
from ...schemas.topics.rejections import Rejection
from ..kafka.clients import consumer
from ..kafka.source import LOST, read_record
from ..kafka.topics import find_topics
from .broker import Broker

ENDLESS = sys.maxsize
_TURN_S = 1.0  # a split then checkpoints itself, which Flink needs
_TURN_BYTES = 32 * 2**20
_REST_S = 0.25
_CLOCK_SLACK_S = 1.0  # between a worker's clock and the broker's
_LIST_EVERY_S = 10.0


@dataclass
class ReadPings(beam.PTransform):
    """One element to start it -> (a survey's ping batches, rejections)."""

    broker: Broker
    until_idle_s: float | None = None

    def expand(self, start: beam.PCollection) -> Any:
        read = (
            start
            | beam.ParDo(_ListPartitions(self.broker, watch=self.until_idle_s is None))
            | beam.ParDo(_ReadPartition(self.broker, self.until_idle_s)).with_outputs(
                "rejected", main="pings"
            )
        )
        read.pings.element_type, read.rejected.element_type = pa.RecordBatch, Rejection
        return read.pings, read.rejected


class _Tracker(OffsetRestrictionTracker):
    def try_split(self, fraction_of_remainder: float) -> Any:
        """An endless range can be checkpointed, but it has no middle."""
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _Endless(beam.RestrictionProvider):
    def initial_restriction(self, element: Any) -> OffsetRange:
        return OffsetRange(0, ENDLESS)

    def create_tracker(self, restriction: OffsetRange) -> _Tracker:
        return _Tracker(restriction)

    def restriction_size(self, element: Any, restriction: OffsetRange) -> int:
        return 1

    def truncate(self, element: Any, restriction: OffsetRange) -> None:
        """A job that is drained reads no more."""


_TRACKER = beam.DoFn.RestrictionParam(_Endless())
_WATERMARK = beam.DoFn.WatermarkEstimatorParam(ManualWatermarkEstimator.default_provider())


def _advance(watermark: ManualWatermarkEstimator, time_s: float) -> Timestamp:
    stamp, held = Timestamp.of(round(time_s, 3)), watermark.current_watermark()
    if held is None or stamp > held:
        watermark.set_watermark(stamp)
    return watermark.current_watermark()


class _ListPartitions(beam.DoFn):
    """Gives each partition's number once, those that are added later too."""

    def __init__(self, broker: Broker, *, watch: bool) -> None:
        self.broker, self.watch = broker, watch

    @beam.DoFn.unbounded_per_element()
    def process(
        self, _: bytes, tracker: Any = _TRACKER, watermark: Any = _WATERMARK
    ) -> Iterator[int]:
        topic = find_topics(self.broker.settings(), self.broker.survey, ("pings",))["pings"]
        known = tracker.current_restriction().start
        for number in range(known, len(topic.partitions)):
            if not tracker.try_claim(number):
                return
            yield TimestampedValue(number, time.time() if known else 0)
        if self.watch:
            # Ahead of the clock, so that waiting for new partitions delays no timer.
            _advance(watermark, time.time() + 2 * _LIST_EVERY_S)
            tracker.defer_remainder(Duration(_LIST_EVERY_S))
        else:
            tracker.try_claim(ENDLESS)


class _ReadPartition(beam.DoFn):
    def __init__(self, broker: Broker, until_idle_s: float | None) -> None:
        self.broker, self.until_idle_s = broker, until_idle_s

    def setup(self) -> None:
        settings = self.broker.settings()
        self.client = consumer(settings, auto_offset_reset="none", fetch_max_wait_ms=10)
        self.last_change = (-1, 0.0)

    def teardown(self) -> None:
        self.client.close()

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        number: int,
        listed: Timestamp = beam.DoFn.TimestampParam,
        tracker: Any = _TRACKER,
        watermark: Any = _WATERMARK,
    ) -> Iterator[Any]:
        partition = TopicPartition(self.broker.topics.pings, number)
        began_s, offset = time.time(), tracker.current_restriction().start
        _advance(watermark, float(listed))
        first = self.client.beginning_offsets([partition])[partition]
        end = self.client.end_offsets([partition])[partition]
        if offset > end:
            raise UserError(
                f"{partition.topic} holds fewer messages than this job has read, so it was made "
                "again or has lost some. Start the job afresh."
            )
        if offset < first:
            if not tracker.try_claim(first - 1):
                return
            yield TaggedOutput("rejected", _lost(partition, offset, first))
            offset = first

        self.client.assign([partition])
        self.client.seek(partition, offset)
        room_bytes = _TURN_BYTES
        while offset < end and room_bytes > 0 and time.time() - began_s < _TURN_S:
            for record in self.client.poll(round(_TURN_S * 1000)).get(partition, ()):
                if not tracker.try_claim(record.offset):
                    return
                room_bytes -= len(record.value or b"")
                stamp = _advance(watermark, min(record.timestamp / 1000, began_s))
                pings, rejection, _ = read_record(record)
                if pings is not None:
                    yield TimestampedValue(pings, stamp)
                if rejection:
                    yield TaggedOutput("rejected", TimestampedValue(rejection, stamp))
            offset = self.client.position(partition)

        if offset < end:
            tracker.defer_remainder()
        elif self.is_idle(partition, offset):
            tracker.try_claim(ENDLESS)
        else:
            _advance(watermark, began_s - _CLOCK_SLACK_S)
            tracker.defer_remainder(Duration(_REST_S))

    def is_idle(self, partition: TopicPartition, offset: int) -> bool:
        """Whether this split is at its end, and the whole topic has been still for long enough."""
        if self.until_idle_s is None:
            return False
        numbers = self.client.partitions_for_topic(partition.topic)
        ends = self.client.end_offsets([TopicPartition(partition.topic, n) for n in numbers])
        if sum(ends.values()) != self.last_change[0]:
            self.last_change = (sum(ends.values()), time.monotonic())
        still_s = time.monotonic() - self.last_change[1]
        return offset >= ends[partition] and still_s >= self.until_idle_s


def _lost(partition: TopicPartition, offset: int, first: int) -> Rejection:
    return Rejection(
        reason="lost",
        detail=f"{first - offset} {LOST}",
        topic=partition.topic,
        partition=partition.partition,
        offset=offset,
        size_bytes=0,
        excerpt=b"",
    )
