"""A straight part of a run, seen coarsely over the whole window: its bed and its channels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...schemas.pings import Side
from .bottom import find_bottom
from .resample import Echogram, echogram
from .runs import Pings
from .track import Course, median

_ROW_M = 0.25
_MAX_ROWS = 256
_MIN_BINS, _MAX_BINS, _BIN_M = 256, 1024, 0.15


@dataclass(frozen=True)
class Channel:
    """One side at one frequency."""

    frequency_khz: float
    side: Side
    rows: np.ndarray  # of the pings
    along_m: np.ndarray  # of each of those
    reach_m: np.ndarray
    overview: Echogram  # one ping for each of the straight's `rows_m`

    @cached_property
    def spacing_m(self) -> float:
        return max(median(np.diff(self.along_m)), 1e-3)

    def reach_at(self, along_m: np.ndarray) -> np.ndarray:
        return self.reach_m[np.minimum(np.searchsorted(self.along_m, along_m), len(self.rows) - 1)]


@dataclass(frozen=True)
class Straight:
    pings: Pings
    course: Course
    start_m: float
    end_m: float
    rows_m: np.ndarray
    altitude_m: np.ndarray  # at `rows_m`; NaN if no bed was found
    from_echoes: np.ndarray
    channels: list[Channel]

    @property
    def row_m(self) -> float:
        return (self.end_m - self.start_m) / len(self.rows_m)

    def altitude_at(self, along_m: np.ndarray | float) -> np.ndarray:
        return np.interp(along_m, self.rows_m, self.altitude_m)


def survey_straight(pings: Pings, course: Course, start_m: float, end_m: float) -> Straight:
    """Looks over the pings of one straight. Channels with too few pings are left out."""
    count = min(max(round((end_m - start_m) / _ROW_M), 2), _MAX_ROWS)
    rows_m = start_m + (np.arange(count) + 0.5) * (end_m - start_m) / count
    along = course.along_at(pings["time_s"])
    found = [(khz, side, rows) for khz, side, rows in pings.channels() if len(rows) >= 4]
    channels, picks = [], []
    for khz, side, rows in found:
        reach = max(float(pings[f"{s}_range_m"][r].max()) for k, s, r in found if k == khz)
        bins = _MIN_BINS * min(max(round(reach / _BIN_M / _MIN_BINS), 1), _MAX_BINS // _MIN_BINS)
        picks.append(
            rows[np.rint(np.interp(rows_m, along[rows], np.arange(len(rows)))).astype(int)]
        )
        overview = echogram(pings, side, picks[-1], rows_m, reach / bins)
        channels.append(
            Channel(khz, side, rows, along[rows], pings[f"{side}_range_m"][rows], overview)
        )
    altitude, from_echoes = (
        _altitude(pings, channels, picks) if channels else (rows_m * np.nan, rows_m < 0)
    )
    return Straight(pings, course, start_m, end_m, rows_m, altitude, from_echoes, channels)


def _altitude(
    pings: Pings, channels: list[Channel], picks: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """From both sides of the frequency that has the most pings."""
    best = max(range(len(channels)), key=lambda index: len(channels[index].rows))
    source, logged = channels[best].overview, pings["altitude_m"][picks[best]].astype(float)
    if source.ground_range:  # no water column is left; a tenth of the range is the usual height
        usual = 0.1 * float(channels[best].reach_m.max())
        return np.where(logged > 0, logged, usual), np.zeros(len(logged), bool)
    sides = [c.overview.echo for c in channels if c.frequency_khz == channels[best].frequency_khz]
    width = min(side.shape[1] for side in sides)
    start_m = float(pings["start_m"][picks[best]].max())
    bottom = find_bottom([side[:, :width] for side in sides], source.bin_m, logged, start_m)
    return bottom.altitude_m, bottom.from_echoes
