"""What every source of live pings gives, and the pacing of pings that already exist."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ...schemas.pings import by_vessel, column
from ...schemas.topics.pings import vessel_of
from ...schemas.topics.rejections import Rejection
from ...transforms.sonar.windows import BLOCK_US

TICK_S = 0.25
STEP_S = 0.1  # between looks at a live source
BUNDLE_S = 0.5
_BUNDLE_BYTES = 2**18
_LONGEST_PAUSE_S = 3.0


@dataclass
class Delivery:
    batches: list[pa.RecordBatch] = field(default_factory=list)  # each of one vessel, none empty
    places: dict[str, bytes] = field(default_factory=dict)  # where to resume once these are safe
    skipped: Counter[str] = field(default_factory=Counter)
    rejections: list[Rejection] = field(default_factory=list)
    queued_s: dict[str, float] = field(default_factory=dict)  # by vessel, the wait at the broker
    unread: int = 0  # messages known to be waiting; at least 1 whenever silence proves nothing
    problem: str | None = None  # why nothing can be read now


Deliveries = Generator[Delivery, None, None]

# Given the places that it reached before, a source yields about every TICK_S, with or without
# pings, so that its reader can close silent boats' windows and can stop.
Source = Callable[[Mapping[str, bytes]], Deliveries]


def replay(batches: Iterable[pa.RecordBatch], speed: float | None = None) -> Source:
    """Pings from this process, at a multiple of true speed or else as fast as they are taken."""
    return lambda _: paced(map(delivered, batches), speed)


def delivered(batch: pa.RecordBatch) -> Delivery:
    return Delivery([part for _, part in by_vessel(batch) if part.num_rows])


def bundled(deliveries: Iterable[Delivery]) -> Deliveries:
    """Joins a trickle of pings into fewer batches, since each costs as much as fifty pings do.

    A ping that begins a block goes at once, because the map is waiting for it.
    """
    held, since, blocks = Delivery(), time.monotonic(), dict[str, int]()
    for delivery in deliveries:
        held.batches += delivery.batches
        held.places |= delivery.places
        held.skipped.update(delivery.skipped)
        reached = {vessel_of(b): column(b, "time_us").max() // BLOCK_US for b in delivery.batches}
        closing = not reached.items() <= blocks.items()
        blocks |= reached
        full = sum(batch.nbytes for batch in held.batches) > _BUNDLE_BYTES
        if closing or full or time.monotonic() - since >= BUNDLE_S:
            yield _joined(held)
            held, since = Delivery(), time.monotonic()
    yield _joined(held)


def _joined(held: Delivery) -> Delivery:
    if len(held.batches) > 1:
        held.batches = delivered(pa.concat_batches(held.batches)).batches
    return held


def paced(deliveries: Iterable[Delivery], speed: float | None) -> Deliveries:
    """Holds each ping back until its time. Long gaps and jumps of the clock are not waited out."""
    if speed is None:
        yield from deliveries
        return
    due, previous_us = 0.0, None
    for delivery in deliveries:
        for part, time_us in _steps(delivery.batches, max(round(STEP_S * speed * 1e6), 1)):
            if previous_us is None:
                due, previous_us = time.monotonic(), int(column(part, "time_us")[0])
            gap_s = (time_us - previous_us) / 1e6 / speed
            if gap_s > 0 or gap_s < -_LONGEST_PAUSE_S:
                due, previous_us = due + min(max(gap_s, 0), _LONGEST_PAUSE_S), time_us
            while (wait_s := due - time.monotonic()) > TICK_S:
                time.sleep(TICK_S)
                yield Delivery(unread=1)
            time.sleep(max(wait_s, 0))
            yield Delivery([part])
        yield replace(delivery, batches=[])


def _steps(batches: list[pa.RecordBatch], step_us: int) -> list[tuple[pa.RecordBatch, int]]:
    """Slices in stored order, each with the latest time so far. A block's first ping is alone."""
    steps = []
    for batch in batches:
        reached = np.maximum.accumulate(column(batch, "time_us"))
        closing = np.flatnonzero(np.diff(reached // BLOCK_US))[:, None] + [1, 2]
        cuts = {*np.flatnonzero(np.diff(reached // step_us)) + 1, *closing.flat, batch.num_rows}
        ends = sorted(map(int, cuts))
        for start, end in zip([0, *ends[:-1]], ends, strict=True):
            steps.append((batch.slice(start, end - start), int(reached[end - 1])))
    return sorted(steps, key=lambda step: step[1])
