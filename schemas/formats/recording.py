"""What every reader offers: an index of a recording, and the pings of any part of it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from ..errors import UserError
from ..settings import Settings
from .storage import Opener

if TYPE_CHECKING:
    from .navigation import Track


class Segment(msgspec.Struct, frozen=True):
    """A few megabytes of a recording that can be read by themselves, on any worker."""

    first_us: int  # the earliest and latest ping time inside
    last_us: int
    pings: int
    locator: Any  # plain values, for the reader alone
    fixes: int = 0  # pings with a position


class NoPositionError(UserError):
    """A recording has pings, but nothing says where they were made."""


class Recording:
    """A format gives `recognises`, `index` and `read`. Opening one reads only its header."""

    format = ""
    device = "unknown"
    needs_positions = True

    def __init__(self, path: str, settings: Settings, opener: Opener) -> None:
        self.path, self.settings, self.opener = path, settings, opener
        self.files = [path]  # those that hold the pings
        self.skipped: Counter[str] = Counter()  # passed over, by reason; whole once indexed
        self.notes: list[str] = []  # what had to be assumed; whole once indexed

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Whether a file that begins with these bytes is in this format."""
        raise NotImplementedError

    def index(self, after: Segment | None, growing: bool) -> Iterator[Segment]:
        raise NotImplementedError

    def read(self, segment: Segment) -> pa.RecordBatch:
        """A segment's pings, in `PING_SCHEMA`."""
        raise NotImplementedError

    def segments(self, after: Segment | None = None, growing: bool = False) -> Iterator[Segment]:
        """The segments in stored order, from the start or from the end of an earlier one.

        With `growing`, an unfinished end is left for a later call. Otherwise a whole recording
        that turns out to hold no pings or no positions ends in a `UserError`.
        """
        if after is None:
            self.skipped.clear()
        first_us, last_us, fixes = None, 0, 0
        for segment in self.index(after, growing):
            first_us = segment.first_us if first_us is None else first_us
            last_us, fixes = segment.last_us, fixes + segment.fixes
            yield segment
        if after is not None or growing:
            return
        if first_us is None:
            raise UserError(self._why_empty())
        if self.needs_positions and not fixes:
            raise NoPositionError(self._why_lost(first_us, last_us))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @cached_property
    def track(self) -> "Track | None":
        """The navigation given with --nav, which replaces the recording's own."""
        path = self.settings.nav
        if path is None:
            return None
        from .navigation import load_fixes, timed_track

        fixes = load_fixes(path, self.settings.crs, self.opener)
        return timed_track(path, fixes, self.settings.nav_offset_s)

    def steered(self, time_us: np.ndarray, own: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.track is None:
            return own
        if self.track.jumps:
            self.note(f"{self.track.jumps:,} jumping fixes in {self.track.path} were dropped.")
        return own | self.track.at(time_us)

    def _why_empty(self) -> str:
        held = "; ".join(f"{count:,} {reason}" for reason, count in self.skipped.most_common(3))
        return (
            f"{self.path} has no side-scan pings that can be used"
            + (f". It holds {held}" if held else "")
            + ". Check that side-scan was switched on and recorded."
        )

    def _why_lost(self, first_us: int, last_us: int) -> str:
        if self.track:
            return self.track.why_apart(self.path, first_us, last_us)
        return f"{self.path} has no positions. Give the boat's track with --nav FILE."


def segment_of(time_us: np.ndarray, latitude: np.ndarray, locator: Any) -> Segment:
    fixes = int(np.isfinite(latitude).sum())
    return Segment(int(time_us.min()), int(time_us.max()), len(time_us), locator, fixes)
