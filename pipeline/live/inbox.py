"""Decides when each window is mapped.

A new ping opens every window that reads it. An open window falls due when its boat sends a ping
from just past its end, or when it has gained nothing for a while. A late ping simply opens its
windows again, so timing decides how much work is done and never the answer.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...schemas.pings import column
from ...schemas.topics.pings import vessel_of
from ...transforms.sonar.windows import (
    WINDOW_BLOCKS,
    PingWindow,
    blocks_of,
    make_window,
    merge_block,
    split_blocks,
    windows_reading,
)
from .journal import Journal, Key

SILENCE_S = 2.5
REMAP_AFTER_S = 1.0  # stragglers are gathered this long before their window is mapped again
MAX_BLOCK_BYTES = 64 * 2**20  # fifty times the reference sonar
MAX_CACHE_BYTES = 2**30
DUPLICATES = "duplicate pings"
FLOOD = f"pings past {MAX_BLOCK_BYTES >> 20} MB in 6 s of one vessel's clock"


@dataclass
class _Block:
    parts: list[pa.RecordBatch]
    size_bytes: int
    last_us: int

    def merged(self) -> pa.RecordBatch:
        self.parts = [merge_block(self.parts)]
        return self.parts[0]


class Inbox:
    """`now_s` is the time spent listening, so a busy station never takes a boat for silent."""

    def __init__(self, journal: Journal) -> None:
        self.now_s = 0.0
        self._journal = journal
        self._waiting = dict.fromkeys(journal.open_windows(), 0.0)  # when each last gained a ping
        self._due: dict[Key, None] = {}
        self._taken: set[Key] = set()
        self._mapped: dict[Key, float] = {}
        self._blocks: dict[Key, _Block] = {}
        self._latest: dict[str, tuple[int, float]] = {}  # the block that each boat is sending

    def open_windows(self) -> set[Key]:
        return {*self._waiting, *self._due, *self._taken}

    def add(self, batch: pa.RecordBatch, skipped: Counter[str]) -> int:
        """Takes in one vessel's pings, and says how many were new."""
        vessel, total = vessel_of(batch), 0
        for index, part in split_blocks(batch):
            self._latest[vessel] = index, self.now_s
            block = self._block((vessel, index))
            if block.size_bytes > MAX_BLOCK_BYTES:
                skipped[FLOOD] += part.num_rows
                continue
            new, changed = _absorb(block, part)
            total += new
            if new < part.num_rows:
                skipped[DUPLICATES] += part.num_rows - new
            if changed:
                self._journal.append((vessel, index), part)
                self._touch(vessel, index)
        return total

    def take(self) -> PingWindow | None:
        """The next window that is due. It stays open until `finish`."""
        while key := next((key for key in self._due if key not in self._taken), None):
            del self._due[key]
            vessel, index = key
            blocks = {k: self._block((vessel, k)) for k in blocks_of(index)}
            merged = {k: block.merged() for k, block in blocks.items() if block.parts}
            if window := make_window(vessel, index, merged):
                self._taken.add(key)
                self._mapped[key] = self.now_s
                return window
        return None

    def finish(self, key: Key) -> None:
        self._taken.remove(key)

    def flush(self) -> None:
        self._due |= dict.fromkeys(sorted(self._waiting))
        self._waiting.clear()

    def sweep(self) -> None:
        """Closes the windows that have gone quiet, and lets go of blocks that none reads."""
        quiet_s = self.now_s - SILENCE_S
        for key in sorted(key for key, touched in self._waiting.items() if touched <= quiet_s):
            self._close(key)
        self._mapped = {k: at for k, at in self._mapped.items() if at > self.now_s - REMAP_AFTER_S}
        self._latest = {v: seen for v, seen in self._latest.items() if seen[1] > quiet_s}
        needed = {(v, k) for v, index in (*self._waiting, *self._due) for k in blocks_of(index)}
        needed.update((vessel, index) for vessel, (index, _) in self._latest.items())
        room = MAX_CACHE_BYTES
        for key in reversed(list(self._blocks)):
            if key in needed and self._blocks[key].size_bytes <= room:
                room -= self._blocks[key].size_bytes
            else:
                del self._blocks[key]

    def _touch(self, vessel: str, block: int) -> None:
        for index in windows_reading(block):
            if (vessel, index) not in self._due:
                self._waiting[vessel, index] = self.now_s
        # Only near windows close, so a wild time or a backlog leaves the others alone.
        for index in range(block - WINDOW_BLOCKS, block):
            key = vessel, index
            if key in self._waiting and key not in self._mapped:
                self._close(key)

    def _close(self, key: Key) -> None:
        del self._waiting[key]
        self._due[key] = None

    def _block(self, key: Key) -> _Block:
        if key not in self._blocks:
            parts = self._journal.read(key)
            last_us = max((int(column(part, "time_us").max()) for part in parts), default=-1)
            self._blocks[key] = _Block(parts, sum(part.nbytes for part in parts), last_us)
        return self._blocks[key]


def _absorb(block: _Block, part: pa.RecordBatch) -> tuple[int, bool]:
    """Adds a part to a block. Says how many pings were new, and whether anything changed."""
    time = column(part, "time_us")
    if time[0] > block.last_us and np.all(time[1:] > time[:-1]):
        block.parts.append(part)
        block.size_bytes += part.nbytes
        block.last_us = int(time[-1])
        return part.num_rows, True
    # A part that is wholly later than the block is weighed by itself.
    later = time.min() > block.last_us
    before = part.slice(0, 0) if later else block.merged()
    after = merge_block([before, part])
    block.parts = [*block.parts, after] if later else [after]
    block.size_bytes += after.nbytes - before.nbytes
    block.last_us = max(block.last_us, int(time.max()))
    same = all(
        np.array_equal(column(before, name), column(after, name), equal_nan=True)
        for name in ("latitude", "longitude")  # these decide which of two copies is kept
    )
    return after.num_rows - before.num_rows, not same
