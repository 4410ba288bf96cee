"""Cuts one channel of a straight into a swath for the map and a tile for each scale of a model."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...schemas.cards import Scale
from ...schemas.evidence import Swath
from ..fusion.highlights import find_highlights
from .coverage import QUIET, dropout_m, lost_pings_m, open_water, seen_ground, widest_gaps
from .gain import flatten, range_profile
from .resample import Echogram, echogram, to_ground
from .straights import Channel, Straight
from .track import median

WIDE_MARGIN_M = 3.0  # a scale that needs more than this sees the whole window
MAX_TILE_PIXELS = 40e6
_MAX_TILE_SIDE = 30_000  # OpenCV addresses remapped pixels with 16 bits
_PICTURE_M = 0.05
_BINS_A_PIXEL = 1.5  # slant bins are finer than pixels, since near nadir they are stretched
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 85)


@dataclass(frozen=True)
class Tile:
    """Square ground pixels of one side. Rows run along the track and columns out from nadir."""

    image: np.ndarray
    scale: Scale
    start_m: float  # the first row's near edge, along the straight
    straight: Straight
    channel: Channel
    knots_m: np.ndarray  # the part that this window reports on
    swath: Swath

    def ground(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of pixel coordinates, where (0, 0) is a corner."""
        course, pixel_m = self.straight.course, self.scale.pixel_m
        point, heading = course.pose_at(course.time_at(self.start_m + y * pixel_m))
        abeam = 1j if self.channel.side == "starboard" else -1j
        return course.plane.degrees(point + x * pixel_m * abeam * np.exp(1j * heading))


@dataclass(frozen=True)
class _Cut:
    image: np.ndarray
    start_m: float
    pixel_m: float
    source: Echogram


def cut_channel(
    straight: Straight, channel: Channel, knots_m: np.ndarray, scales: tuple[Scale, ...]
) -> tuple[Swath, list[Tile]]:
    cutter = _Cutter(straight, channel, knots_m)
    gaps = widest_gaps(channel.along_m, knots_m)
    resolution = cutter.resolution(gaps)
    # No scale is scanned that even the best part of the swath is too coarse for.
    useful = [s for s in scales if any(x.max_resolution_m >= resolution.min() for x in s.labels)]
    cuts = {
        s: cutter.cut(s.pixel_m, s.margin_m) for s in useful if cutter.fits(s.pixel_m, s.margin_m)
    }
    picture_m = max(
        _PICTURE_M, min(float(resolution.min()) / 4, cutter.reach_m / 64), cutter.reach_m / 8000
    )
    near_enough = (c for c in cuts.values() if 0.6 <= c.pixel_m / _PICTURE_M <= 1.25)
    picture = next(near_enough, None) or cutter.cut(picture_m, 1.0)

    middle = (knots_m[1:] + knots_m[:-1]) / 2
    reach = np.minimum.reduce([channel.reach_at(x) for x in (knots_m[:-1], middle, knots_m[1:])])
    altitude = straight.altitude_at(middle)
    seen = seen_ground(picture.source, knots_m, altitude, reach, cutter.bed_level)
    gaps = np.maximum(gaps, lost_pings_m(picture.source, knots_m))
    blind = (gaps > dropout_m(channel.spacing_m)) | (len(cuts) < len(useful))
    near = np.maximum(seen.near_m, picture.source.to_ground_m(cutter.start_m, altitude))
    first, last = np.rint((knots_m[[0, -1]] - picture.start_m) / picture.pixel_m).astype(int)
    strip = picture.image[first : max(last, first + 1)]
    far = np.where(blind, near, np.maximum(seen.far_m, near))
    swath = Swath(
        side=channel.side,
        frequency_khz=round(channel.frequency_khz, 1),
        near_m=near.round(2).tolist(),
        far_m=far.round(2).tolist(),
        resolution_m=cutter.resolution(gaps).round(3).tolist(),
        pixel_m=picture.pixel_m,
        image=cv2.imencode(".jpg", strip, _JPEG)[1].tobytes(),
        hidden=seen.hidden,
        highlights=find_highlights(strip, picture.pixel_m, float(near.max()), median(far)),
    )
    tiles = [
        Tile(c.image, s, c.start_m, straight, channel, knots_m, swath) for s, c in cuts.items()
    ]
    return swath, tiles


class _Cutter:
    def __init__(self, straight: Straight, channel: Channel, knots_m: np.ndarray) -> None:
        self.straight, self.channel, self.knots_m = straight, channel, knots_m
        first, last = np.searchsorted(straight.rows_m, knots_m[[0, -1]])
        self.own_rows = np.arange(max(first - 1, 0), min(last + 1, len(straight.rows_m)))
        rows = channel.rows[self._pings_between(knots_m[0], knots_m[-1])]
        reach, start = (
            straight.pings[f"{channel.side}_range_m"][rows],
            straight.pings["start_m"][rows],
        )
        self.reach_m, self.start_m = float(reach.max()), start.max()
        self.sample_m = float(
            ((reach - start) / straight.pings[f"{channel.side}_count"][rows]).max()
        )

    def resolution(self, gaps_m: np.ndarray) -> np.ndarray:
        return np.maximum(gaps_m + self._fanning_m, self.sample_m)

    @cached_property
    def _fanning_m(self) -> np.ndarray:
        """How much further apart pings are, well out on the outside of a bend."""
        course = self.straight.course
        bend = np.diff(np.interp(self.knots_m, course.along_m, course.heading)) / np.diff(
            self.knots_m
        )
        outside = np.maximum(bend if self.channel.side == "port" else -bend, 0)
        return self.channel.spacing_m * outside * 0.7 * self.reach_m

    def bed_level(self, ground_m: np.ndarray) -> np.ndarray:
        profile = self._profiles[False]
        return profile[np.minimum((ground_m / self._coarse_m).astype(int), len(profile) - 1)]

    def fits(self, pixel_m: float, margin_m: float) -> bool:
        start, end = self._extent(margin_m)
        rows, columns = (end - start) / pixel_m, self.reach_m / pixel_m * _BINS_A_PIXEL
        return rows * columns <= MAX_TILE_PIXELS and max(rows, columns) <= _MAX_TILE_SIDE

    def cut(self, pixel_m: float, margin_m: float) -> _Cut:
        straight, channel, wide = self.straight, self.channel, margin_m > WIDE_MARGIN_M
        along = self._rows_m(pixel_m, margin_m)
        source = channel.overview
        if not wide or pixel_m < 0.8 * straight.row_m:
            part = self._pings_between(along[0] - 3 * pixel_m, along[-1] + 3 * pixel_m)
            rows, merge = channel.rows[part], pixel_m / channel.spacing_m
            source = echogram(
                straight.pings,
                channel.side,
                rows,
                channel.along_m[part],
                self._bin_m(pixel_m),
                merge,
            )
        coarse = source is channel.overview and pixel_m == self._coarse_m
        ground, unseen = self._coarse_ground if coarse else self._ground(source, along, pixel_m)
        image = flatten(ground, self._profiles[wide], self._coarse_m / pixel_m, unseen)
        return _Cut(image, float(along[0] - pixel_m / 2), pixel_m, source)

    def _rows_m(self, pixel_m: float, margin_m: float) -> np.ndarray:
        """The middles of rows, one of which begins at the first knot."""
        start, end = self._extent(margin_m)
        start = self.knots_m[0] - (self.knots_m[0] - start + 1e-9) // pixel_m * pixel_m
        return start + (np.arange(max(round((end - start) / pixel_m), 1)) + 0.5) * pixel_m

    def _bin_m(self, pixel_m: float) -> float:
        """A whole power of two samples, which is the quickest to average."""
        halvings = np.floor(np.log2(pixel_m / _BINS_A_PIXEL / self.sample_m) + 0.5)
        return self.sample_m * 2.0 ** max(float(halvings), 0)

    @property
    def _coarse_m(self) -> float:
        return max(0.25, self.reach_m / 256)

    @cached_property
    def _coarse_ground(self) -> tuple[np.ndarray, np.ndarray]:
        return self._ground(
            self.channel.overview, self._rows_m(self._coarse_m, np.inf), self._coarse_m
        )

    @cached_property
    def _profiles(self) -> dict[bool, np.ndarray]:
        """Gain by range, for near tiles (False) and for those of the whole window (True).

        The beam pattern moves with altitude, so near tiles learn only from rows at their own.
        """
        overview, own = self.channel.overview, self.straight.altitude_m[self.own_rows]
        summed = np.append(0, overview.echo[self.own_rows].mean(axis=0).cumsum())[None]
        water = open_water(overview, summed, own.min(keepdims=True))[0]
        ground, unseen = self._coarse_ground
        valid = ~unseen & (
            ground > QUIET * water
        )  # silence, as beyond a bank, says nothing of gain
        whole = range_profile(ground, valid)
        altitude = self.straight.altitude_at(self._rows_m(self._coarse_m, np.inf))
        alike = (altitude > min(own.min(), 0.8 * own.mean())) & (
            altitude < max(own.max(), 1.2 * own.mean())
        )
        same = alike.all() or not alike.any()
        return {True: whole, False: whole if same else range_profile(ground[alike], valid[alike])}

    def _ground(
        self, source: Echogram, along_m: np.ndarray, pixel_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ground pixels, and which of them no ping reached."""
        channel, altitude = self.channel, self.straight.altitude_at(along_m)
        reach = source.to_ground_m(channel.reach_at(along_m), altitude) / pixel_m
        columns = min(max(int(reach.max()), 4), _MAX_TILE_SIDE)
        after = np.searchsorted(channel.along_m[1:-1], along_m) + 1
        apart = np.minimum(
            abs(channel.along_m[after] - along_m), abs(channel.along_m[after - 1] - along_m)
        )
        reach[apart > dropout_m(channel.spacing_m) / 2] = 0
        unseen = (
            np.arange(columns, dtype=np.int16)
            >= np.minimum(reach, columns).astype(np.int16)[:, None]
        )
        return to_ground(source, along_m, altitude, pixel_m, columns), unseen

    def _extent(self, margin_m: float) -> tuple[float, float]:
        margin = np.inf if margin_m > WIDE_MARGIN_M else margin_m
        return (
            max(self.knots_m[0] - margin, self.straight.start_m),
            min(self.knots_m[-1] + margin, self.straight.end_m),
        )

    def _pings_between(self, start_m: float, end_m: float) -> slice:
        """With one more at each end, so never none."""
        first, last = np.searchsorted(self.channel.along_m, [start_m, end_m])
        return slice(max(first - 1, 0), last + 1)
