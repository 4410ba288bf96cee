"""Pings are grouped by vessel into blocks of clock time, and a window is the last few blocks.

A window's evidence is a pure function of the set of pings in it. That one fact gives the same
answer in batch and live, in any order, on any number of workers, and after any crash: whoever
holds a window's pings can compute it, or compute it again.

    block     k-4     k-3     k-2     k-1      k
           |-------|-------|-------|-------|-------|
    window k           history         | owned |ahead
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...schemas.pings import SIDES, column, sample_buffer

BLOCK_US = 6_000_000
AHEAD_US = 3_000_000
WINDOW_BLOCKS = 5


@dataclass(frozen=True)
class PingWindow:
    vessel: str
    index: int
    blocks: tuple[pa.RecordBatch, ...]  # those that exist, oldest first, each from `merge_block`

    @property
    def owned_us(self) -> tuple[int, int]:
        """The half-open span of time that this window alone reports on."""
        start = self.index * BLOCK_US - AHEAD_US
        return start, start + BLOCK_US


def window_at(time_us: int) -> int:
    """The window that owns a moment."""
    return (time_us + AHEAD_US) // BLOCK_US


def blocks_of(window: int) -> range:
    """The blocks that a window reads. It is complete when the last of them is."""
    return range(window - WINDOW_BLOCKS + 1, window + 1)


def windows_reading(block: int) -> range:
    """The windows whose evidence may change when a block gains a ping."""
    return range(block, block + WINDOW_BLOCKS)


def split_blocks(batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    """One vessel's batch as slices, each with the index of its block."""
    blocks = column(batch, "time_us") // BLOCK_US
    if np.any(blocks[1:] < blocks[:-1]):
        order = np.argsort(blocks, kind="stable")
        batch, blocks = batch.take(order), blocks[order]
    indices, starts, counts = np.unique(blocks, return_index=True, return_counts=True)
    for index, start, count in zip(indices.tolist(), starts, counts, strict=True):
        yield index, batch.slice(start, count)


def merge_block(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """The parts of a block as one batch, in a fixed order and without repeated pings."""
    batch = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    time = column(batch, "time_us")
    if np.all(time[1:] > time[:-1]):
        return batch
    sides = sum(bit * (np.diff(sample_buffer(batch, s)[0]) > 0) for bit, s in enumerate(SIDES, 1))
    identity = np.stack([sides, column(batch, "frequency_khz"), column(batch, "number"), time])
    # Position breaks ties, so the copy that is kept does not depend on the order of arrival.
    order = np.lexsort((column(batch, "longitude"), column(batch, "latitude"), *identity))
    fresh = np.concatenate([[True], np.diff(identity[:, order]).any(axis=0)])
    keep = order[fresh]
    return batch if np.array_equal(keep, np.arange(len(time))) else batch.take(keep)


def make_window(vessel: str, index: int, blocks: Mapping[int, pa.RecordBatch]) -> PingWindow | None:
    """A window from merged blocks, or None if it would own no ping."""
    window = PingWindow(vessel, index, tuple(blocks[k] for k in blocks_of(index) if k in blocks))
    start, end = window.owned_us
    times = (column(block, "time_us") for block in window.blocks[-2:])
    return window if any(np.any((t >= start) & (t < end)) for t in times) else None


def cut_windows(vessel: str, batches: Iterable[pa.RecordBatch]) -> Iterator[PingWindow]:
    """Every window of pings that fit in memory, whatever their order."""
    parts: dict[int, list[pa.RecordBatch]] = {}
    for batch in batches:
        for index, part in split_blocks(batch):
            parts.setdefault(index, []).append(part)
    blocks = {index: merge_block(found) for index, found in parts.items()}
    for index in sorted({k + later for k in blocks for later in (0, 1)}):
        if window := make_window(vessel, index, blocks):
            yield window
