"""Finds the whole records in a run of bytes, and the way back in after damage.

No length field is trusted: a record stands if another begins where it ends, or else if none
begins inside it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

MAX_RECORD_BYTES = 8 << 20
DAMAGED = "bytes that are not a whole record"

_STREAK = 8  # equal lengths in a row, after which the rest are checked as an array
_LEAP = 2048  # records in one such check


@dataclass(frozen=True)
class Framing:
    header_bytes: int  # what `measure` needs to see
    measure: Callable[[bytes, int], int]  # the length of the record at an offset, or 0 if none
    candidates: Callable[[bytes], np.ndarray]  # the offsets at which a record may begin
    signature: tuple[int, ...] = ()  # bytes that, if repeated, make `measure` repeat itself
    distinct: bool = False  # noise never passes `measure`, so a record needs no second witness


@dataclass(frozen=True)
class Records:
    data: bytes
    starts: np.ndarray
    lengths: np.ndarray
    consumed: int  # where the next walk begins

    def __len__(self) -> int:
        return len(self.starts)

    def first(self, count: int) -> "Records":
        """These records up to `count`, leaving the rest for the next walk."""
        if count >= len(self):
            return self
        starts, lengths = self.starts[:count], self.lengths[:count]
        return replace(self, starts=starts, lengths=lengths, consumed=int(self.starts[count]))

    @property
    def damaged_bytes(self) -> int:
        return self.consumed - int(self.lengths.sum())

    def fields(self, kind: np.dtype, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return gather(self.data, self.starts[which], kind)

    def body(self, index: int, skip: int, trim: int = 0) -> bytes:
        start = self.starts[index]
        return self.data[start + skip : start + self.lengths[index] - trim]


def layout(size: int, /, **fields: tuple[int, str]) -> np.dtype:
    """A record type from `name=(offset, type)`."""
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size})


def gather(data: bytes, offsets: np.ndarray, kind: np.dtype | str) -> np.ndarray:
    """A copy of the value at each offset."""
    kind = np.dtype(kind)
    places = max(len(data) - kind.itemsize + 1, 0)
    return np.ndarray(places, f"V{kind.itemsize}", data, strides=1)[offsets].view(kind)


def marked_by(magic: bytes) -> Callable[[bytes], np.ndarray]:
    def candidates(data: bytes) -> np.ndarray:
        values = np.frombuffer(data, np.uint8)
        found = np.flatnonzero(values[: max(len(data) - len(magic) + 1, 0)] == magic[0])
        for index, value in enumerate(magic[1:], 1):
            found = found[values[found + index] == value]
        return found

    return candidates


def walk(framing: Framing, data: bytes, final: bool) -> Records:
    """The records of `data`. Unless it is `final`, an undecided end is left unconsumed."""
    starts: list[int] = []
    lengths: list[int] = []
    candidates = None
    position = 0
    while True:
        before = len(starts)
        stop, cut_short = _follow(framing, data, position, starts, lengths)
        if stop == len(data):
            break
        # The last record of a broken chain is itself in doubt.
        doubtful = len(starts) > before and (not cut_short or _near_end(framing, data, stop))
        if cut_short and not final:
            if doubtful:
                stop, _ = starts.pop(), lengths.pop()
            break
        if candidates is None:
            candidates = framing.candidates(data)
        begin = starts[-1] if doubtful else stop
        ahead = candidates[np.searchsorted(candidates, begin, "right") :]
        found, undecided = _resync(framing, data, ahead, stop, final)
        if found is not None:
            if found < stop:
                starts.pop(), lengths.pop()
            position = found
            continue
        if final:
            stop = len(data)
        elif doubtful and begin > 0:
            stop, _ = starts.pop(), lengths.pop()
        else:
            stop = undecided
        break
    return Records(data, np.array(starts, np.int64), np.array(lengths, np.int64), stop)


def _near_end(framing: Framing, data: bytes, position: int) -> bool:
    return position + framing.header_bytes > len(data)


def _follow(
    framing: Framing, data: bytes, position: int, starts: list[int], lengths: list[int]
) -> tuple[int, bool]:
    """Appends an unbroken chain. Gives its end, and whether only a lack of bytes ended it."""
    measure, size = framing.measure, len(data)
    last = size - framing.header_bytes
    previous = streak = 0
    while position <= last:
        length = measure(data, position)
        if not 0 < length <= MAX_RECORD_BYTES:
            return position, False
        if position + length > size:
            break
        streak = streak + 1 if length == previous else 0
        previous = length
        if streak == _STREAK and framing.signature:
            count = _repeats(framing, data, position, length)
            starts.extend(range(position, position + count * length, length))
            lengths.extend([length] * count)
            position += count * length
            streak = 0
        else:
            starts.append(position)
            lengths.append(length)
            position += length
    return position, True


def _repeats(framing: Framing, data: bytes, position: int, length: int) -> int:
    """How many records from here on have this one's signature."""
    count = min((len(data) - position) // length, _LEAP)
    rows = np.ndarray((count, length), np.uint8, data, position)[:, framing.signature]
    differs = (rows != rows[0]).any(axis=1)
    return int(differs.argmax()) or count


def _resync(
    framing: Framing, data: bytes, candidates: np.ndarray, stop: int, final: bool
) -> tuple[int | None, int]:
    """The first sure record, and else the first place after `stop` that more bytes may prove."""
    undecided = max(stop, len(data) - framing.header_bytes + 1)
    for position in map(int, candidates):
        if _near_end(framing, data, position):
            break
        length = framing.measure(data, position)
        if not 0 < length <= MAX_RECORD_BYTES:
            continue
        end = position + length
        if end == len(data) or (end < len(data) and framing.distinct):
            return position, position
        if not _near_end(framing, data, end):
            if framing.measure(data, end) > 0:
                return position, position
        elif final and end < len(data):
            return position, position
        elif position >= stop:
            undecided = min(undecided, position)
    return None, undecided
