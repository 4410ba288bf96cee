"""What every reader offers: an index of a recording, and the pings of any part of it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

import msgspec
import pyarrow as pa


class Segment(msgspec.Struct, frozen=True):
    """A few megabytes of a recording that can be read by themselves, on any worker."""

    first_us: int  # the earliest and latest ping time inside
    last_us: int
    pings: int
    locator: Any  # plain values, for the reader alone


class Recording(Protocol):
    path: str
    format: str
    device: str
    skipped: Counter[str]  # bytes and records passed over, by reason; whole once indexed

    def segments(self) -> Iterator[Segment]:
        """The segments in stored order."""

    def read(self, segment: Segment) -> pa.RecordBatch:
        """A segment's pings, in `PING_SCHEMA`."""
