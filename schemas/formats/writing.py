"""What the writers share: pings as runs of one shape, and times as calendar fields."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..pings import SAMPLE_TYPES, SIDES, column, sample_buffer


@dataclass(frozen=True)
class Run:
    """Consecutive pings with the same sample type, sample counts and ranges."""

    batch: pa.RecordBatch
    samples: tuple[np.ndarray, ...]  # port and starboard; an absent side has no columns

    def __len__(self) -> int:
        return self.batch.num_rows

    def __getitem__(self, name: str) -> np.ndarray:
        return column(self.batch, name)

    def known(self, name: str) -> np.ndarray:
        """A column with zero for unknown, as the formats have it."""
        return np.nan_to_num(self[name])

    def heading_deg(self, step_deg: float = 0.0) -> np.ndarray:
        """North is written as 360, since zero reads as unknown."""
        heading = self["heading_deg"] % 360
        return np.nan_to_num(np.where(heading <= step_deg / 2, 360, heading))

    def as_bytes(self, side: int) -> np.ndarray:
        """A side for formats that hold only eight bits."""
        samples = self.samples[side]
        if samples.dtype.kind == "f":
            raise ValueError("this format holds whole-number samples only")
        return samples if samples.itemsize == 1 else (samples >> 8).astype(np.uint8)


def runs(batches: Iterable[pa.RecordBatch]) -> Iterator[Run]:
    for batch in filter(len, batches):
        buffers = [sample_buffer(batch, side) for side in SIDES]
        widths = column(batch, "sample_bytes")
        ranges = (np.nan_to_num(column(batch, f"{side}_range_m")) for side in SIDES)
        shapes = np.stack([widths, *ranges, *(np.diff(offsets) for offsets, _ in buffers)])
        edges = [0, *np.flatnonzero(np.diff(shapes).any(axis=0)) + 1, len(batch)]
        for begin, end in pairwise(edges):
            kind = SAMPLE_TYPES[int(widths[begin])]
            sides = (data[offsets[begin] : offsets[end]].view(kind) for offsets, data in buffers)
            shaped = tuple(side.reshape(end - begin, -1) for side in sides)
            yield Run(batch.slice(begin, end - begin), shaped)


def filled(kind: np.dtype, count: int, /, **values: object) -> np.ndarray:
    """Records as rows of bytes."""
    records = np.zeros(count, kind)
    for name, value in values.items():
        records[name] = value
    return records.view(np.uint8).reshape(count, -1)


def joined(*parts: np.ndarray) -> np.ndarray:
    """Rows of any types side by side, as bytes."""
    return np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts])


def calendar(time_us: np.ndarray) -> dict[str, np.ndarray]:
    moment = time_us.astype("M8[us]")
    months, days = moment.astype("M8[M]"), moment.astype("M8[D]")
    minutes = time_us // 60_000_000
    return {
        "year": months.astype(np.int64) // 12 + 1970,
        "month": months.astype(np.int64) % 12 + 1,
        "day": (days - months).astype(np.int64) + 1,
        "hour": minutes // 60 % 24,
        "minute": minutes % 60,
    }
