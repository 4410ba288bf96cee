"""A recording made of length-prefixed records. A format adds its framing and `decode`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import UserError
from .echoes import Pings, pair_sides, tally, within_limits
from .framing import DAMAGED, MAX_RECORD_BYTES, Framing, Records, walk
from .recording import Recording, Segment, segment_of
from .storage import read_at

SEGMENT_BYTES = 4 << 20

# What a decoder carries from one segment to the next: plain values, replaced and never mutated.
State = dict[str, Any]
Span = tuple[int, int, bool]  # offset, size, and whether the file ended there


@dataclass(frozen=True)
class Decoded:
    streams: Sequence[Records]
    pings: Pings
    navigation: dict[str, np.ndarray]
    state: State  # after the last record
    skipped: Counter[str]

    def batch(self) -> pa.RecordBatch:
        with np.errstate(all="ignore"):
            return self.pings.batch([records.data for records in self.streams], self.navigation)


class FramedRecording(Recording):
    framing: Framing
    first_byte = 0
    _latest: tuple[Segment, Decoded] | None = None  # spares a reader in order a second pass

    def begin(self) -> State:
        """What must be known of the whole recording before its first record is decoded."""
        return {}

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        """The table of echoes in some records of each of `files`. Updates `state`."""
        raise NotImplementedError

    def index(self, after: Segment | None, growing: bool) -> Iterator[Segment]:
        if after is None:
            offsets, state = [self.first_byte] * len(self.files), self.begin()
        else:
            last = self._recall(after)
            offsets, state = _ends(after.locator[0], last), last.state
        skipped: Counter[str] = Counter()
        while True:
            loaded = [self._next(*place, growing) for place in enumerate(offsets)]
            spans, streams = [span for span, _ in loaded], [records for _, records in loaded]
            if not any(records.consumed for records in streams):
                break
            decoded = self.settled(streams, state, [final for _, _, final in spans])
            if not any(records.consumed for records in decoded.streams):
                break
            skipped += decoded.skipped
            if len(decoded.pings):
                counts = [len(records) for records in decoded.streams]
                locator = (spans, counts, state, len(decoded.pings))
                time_us = decoded.pings.column("time_us")
                segment = segment_of(time_us, decoded.navigation["latitude"], locator)
                self._latest = segment, decoded
                self.skipped += skipped
                skipped.clear()
                yield segment
            offsets, state = _ends(spans, decoded), decoded.state
        if not growing:
            self.skipped += skipped

    def read(self, segment: Segment) -> pa.RecordBatch:
        return self._recall(segment).batch()

    def load(self, stream: int, offset: int, size: int, final: bool) -> Records:
        return walk(self.framing, read_at(self.files[stream], self.opener, offset, size), final)

    def decoded(self, streams: Sequence[Records], state: State) -> Decoded:
        state, skipped = dict(state), Counter[str]()
        tally(skipped, DAMAGED, sum(records.damaged_bytes for records in streams))
        with np.errstate(all="ignore"):  # damaged numbers are caught by the limits
            pings = pair_sides(within_limits(self.decode(streams, state, skipped), skipped))
            navigation = self.steered(pings.column("time_us"), pings.navigation())
        return Decoded(streams, pings, navigation, state, skipped)

    def settled(self, streams: Sequence[Records], state: State, finals: list[bool]) -> Decoded:
        """Decodes as many records as can be without parting the two sides of a ping."""
        decoded, (records,) = self.decoded(streams, state), streams
        for cut in () if all(finals) else decoded.pings.waiting_records():
            if cut > 0 or len(records.data) < SEGMENT_BYTES:  # only a growing end may stand still
                return self.decoded([records.first(cut)], state)
        return decoded

    def _next(self, stream: int, offset: int, growing: bool) -> tuple[Span, Records]:
        for size in (SEGMENT_BYTES // len(self.files), 2 * MAX_RECORD_BYTES):
            data = read_at(self.files[stream], self.opener, offset, size)
            final = len(data) < size and not growing
            records = walk(self.framing, data, final)
            if records.consumed >= size // 2 or len(data) < size:
                break
        return (offset, len(data), final), records

    def _recall(self, segment: Segment) -> Decoded:
        if self._latest is not None and self._latest[0] is segment:
            return self._latest[1]
        spans, counts, state, pings = segment.locator
        streams = [self.load(k, *span).first(counts[k]) for k, span in enumerate(spans)]
        decoded = self.decoded(streams, state)
        if len(decoded.pings) != pings:
            raise UserError(f"{self.path} changed while it was being read. Run the command again.")
        return decoded


def _ends(spans: Sequence[Span], decoded: Decoded) -> list[int]:
    return [span[0] + done.consumed for span, done in zip(spans, decoded.streams, strict=True)]
