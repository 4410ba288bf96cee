"""Turns a fleet's pings, arriving in any order, into windows.

State is kept for a group: a few consecutive windows of one vessel. Each block goes to the groups
that read it, so one boat's backlog spreads over many workers. A window is given out once pings
from beyond it have come or its group has fallen silent, and again if it gains any.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from ...schemas.pings import column
from ...schemas.topics.pings import vessel_of
from ...schemas.topics.rejections import Rejection
from ...transforms.sonar import windows
from .coders import PingsCoder, RecordCoder
from .incremental import next_tick_s

GROUP_WINDOWS = 5
SILENCE_S = 2.0
OUTAGE_S = 24 * 3600.0  # a group with a hole in it waits this long for a boat's backlog
_HOLE_US = 1_000_000


class _Group(msgspec.Struct):
    """Times are in event time."""

    stale: set[int] = set()  # windows that have gained pings
    newest_block: int = -(2**62)
    heard_s: float = 0.0
    due_s: float = 0.0  # of the timer that is set or, with nothing stale, that last fired
    sealed: bool = False  # its pings are gone


def share_out(batch: pa.RecordBatch) -> Iterator[tuple[tuple[str, int], pa.RecordBatch]]:
    vessel = vessel_of(batch)
    for block, part in windows.split_blocks(batch):
        for group in {window // GROUP_WINDOWS for window in windows.windows_reading(block)}:
            yield (vessel, group), part


def _block_of(part: pa.RecordBatch) -> int:
    return int(column(part, "time_us")[0]) // windows.BLOCK_US


def _merge(parts: Iterable[pa.RecordBatch]) -> dict[int, pa.RecordBatch]:
    found = defaultdict(list)
    for part in parts:
        found[_block_of(part)].append(part)
    return {block: windows.merge_block(some) for block, some in found.items()}


def has_hole(group: int, parts: Iterable[pa.RecordBatch]) -> bool:
    """Whether any second of the time that a group reads has no ping."""
    first = windows.blocks_of(group * GROUP_WINDOWS).start
    ends = np.array([first, (group + 1) * GROUP_WINDOWS]) * windows.BLOCK_US
    times = np.sort(np.concatenate([ends, *(column(part, "time_us") for part in parts)]))
    return bool(np.diff(times).max() > _HOLE_US)


@dataclass
class CutWindows(beam.PTransform):
    """Ping batches -> (PingWindows, rejections). A window's later version is the fuller."""

    topic: str
    lateness_s: float

    def expand(self, pings: beam.PCollection) -> Any:
        cut = (
            pings
            | beam.FlatMap(share_out)
            | beam.ParDo(_HoldGroup(self.topic, self.lateness_s)).with_outputs("late", main="whole")
        )
        cut.whole.element_type, cut.late.element_type = windows.PingWindow, Rejection
        return cut.whole, cut.late


_PARTS = beam.DoFn.StateParam(userstate.BagStateSpec("parts", PingsCoder()))
_GROUP = beam.DoFn.StateParam(userstate.ReadModifyWriteStateSpec("group", RecordCoder(_Group)))
_DUE = beam.DoFn.TimerParam(userstate.TimerSpec("due", beam.TimeDomain.WATERMARK))
_EXPIRY = beam.DoFn.TimerParam(userstate.TimerSpec("expiry", beam.TimeDomain.WATERMARK))


class _HoldGroup(beam.DoFn):
    def __init__(self, topic: str, lateness_s: float) -> None:
        self.topic, self.lateness_s = topic, lateness_s

    def process(
        self,
        element: tuple[tuple[str, int], pa.RecordBatch],
        now: Timestamp = beam.DoFn.TimestampParam,
        parts: Any = _PARTS,
        state: Any = _GROUP,
        due: Any = _DUE,
    ) -> Iterator[Any]:
        (vessel, number), part = element
        group, block = state.read() or _Group(), _block_of(part)
        if group.sealed:
            if block // GROUP_WINDOWS == number:  # two groups read a block, and one reports it
                yield TaggedOutput("late", self.late(vessel, part))
            return
        parts.add(part)
        group.heard_s = max(group.heard_s, float(now))
        group.newest_block = max(group.newest_block, block)
        if not group.stale:
            group.due_s = next_tick_s(max(group.due_s, float(now)))
            due.set(Timestamp.of(group.due_s))
        group.stale |= {w for w in windows.windows_reading(block) if w // GROUP_WINDOWS == number}
        state.write(group)

    @userstate.on_timer(_DUE.timer_spec)
    def give_out(
        self,
        key: tuple[str, int] = beam.DoFn.KeyParam,
        parts: Any = _PARTS,
        state: Any = _GROUP,
        due: Any = _DUE,
        expiry: Any = _EXPIRY,
    ) -> Iterator[windows.PingWindow]:
        group = state.read()
        silent = group.due_s >= group.heard_s + SILENCE_S
        ready = sorted(w for w in group.stale if silent or w < group.newest_block)
        blocks = _merge(parts.read()) if ready else {}
        for index in ready:
            if window := windows.make_window(key[0], index, blocks):
                yield window
        group.stale.difference_update(ready)
        if group.stale:
            group.due_s = next_tick_s(max(group.due_s, group.heard_s))
            due.set(Timestamp.of(group.due_s))
        else:
            wait_s = OUTAGE_S if has_hole(key[1], blocks.values()) else 0
            expiry.set(Timestamp.of(group.due_s + max(wait_s, self.lateness_s)))
        state.write(group)

    @userstate.on_timer(_EXPIRY.timer_spec)
    def expire(
        self,
        now: Timestamp = beam.DoFn.TimestampParam,
        parts: Any = _PARTS,
        state: Any = _GROUP,
        expiry: Any = _EXPIRY,
    ) -> None:
        """Drops the pings, and a day later the seal that keeps a repeat from being taken as new."""
        group = state.read()
        if group.stale or group.due_s > float(now):  # pings have come since the timer was set
            return
        parts.clear()
        if group.sealed:
            state.clear()
        else:
            state.write(_Group(sealed=True))
            expiry.set(now + OUTAGE_S)

    def late(self, vessel: str, part: pa.RecordBatch) -> Rejection:
        first_us = int(column(part, "time_us").min())
        return Rejection(
            reason="late",
            detail=f"{len(part)} pings of {vessel} from time_us {first_us} came, or came again, "
            f"over {self.lateness_s:g} s after those around them",
            topic=self.topic,
            partition=-1,
            offset=first_us,
            size_bytes=part.nbytes,
            excerpt=b"",
        )
