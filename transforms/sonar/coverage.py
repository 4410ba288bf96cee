"""How much of a swath was really seen. Whatever is doubtful counts as not looked at."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from .gain import SHADOW
from .resample import Echogram
from .track import median

QUIET = 0.65  # of open water's echo, which itself holds some: below this is only noise
_NADIR = 0.5  # of the altitude: steeper than this, objects lay over and cast almost no shadow
_MIN_NEAR_M = 0.4
_CELL_BINS = 16
_GLANCE_ROWS = 32
_MIN_HIDDEN_M = 2.5  # longer than the shadow of a thing that is searched for
_MIN_GAP_M = 0.5

# The bed's grain repeats from one ping to the next, and noise does not. These are correlations.
_SURELY_BED = 0.08
_GRAINY_SONAR = 0.25
_SURELY_NOISE = 0.05


@dataclass(frozen=True)
class Coverage:
    """The fields of a `Swath`, for each interval between knots."""

    near_m: np.ndarray
    far_m: np.ndarray
    hidden: list[tuple[int, float, float]]


def widest_gaps(ping_m: np.ndarray, knots_m: np.ndarray) -> np.ndarray:
    """The longest way travelled without a ping, in or across each interval between knots."""
    before, after = max(ping_m[0] - knots_m[0], 0), max(knots_m[-1] - ping_m[-1], 0)
    gaps = np.concatenate([[before], np.diff(ping_m), [after]])
    at = np.searchsorted(ping_m, knots_m)
    return np.maximum(np.maximum.reduceat(gaps, at)[:-1], gaps[at[1:]])


def dropout_m(spacing_m: float) -> float:
    """A gap that is a loss of pings rather than their usual spacing."""
    return max(_MIN_GAP_M, 3 * spacing_m)


def seen_ground(
    source: Echogram,
    knots_m: np.ndarray,
    altitude_m: np.ndarray,
    reach_m: np.ndarray,
    bed_level: Callable[[np.ndarray], np.ndarray],
) -> Coverage:
    """Where the bed answered, given each interval's altitude and shortest slant range.

    `bed_level` gives the usual echo at ground ranges.
    """
    edges = np.append(
        np.arange(0, source.echo.shape[1] - _CELL_BINS // 2, _CELL_BINS), source.echo.shape[1]
    )
    edges_m = source.to_ground_m(
        np.minimum(edges * source.bin_m, reach_m[:, None]), altitude_m[:, None]
    )
    near = np.maximum(_NADIR * altitude_m, _MIN_NEAR_M)
    on_bed = (edges_m[:, 1:] > near[:, None]) & (edges_m[:, 1:] > edges_m[:, :-1])
    if len(source.echo) <= source.blurred_rows + 1 or on_bed.sum(axis=1).max() < 2:
        return Coverage(near, near, [])

    first = np.minimum(np.searchsorted(source.along_m, knots_m[:-1]), len(source.echo) - 1)
    last = np.maximum(np.searchsorted(source.along_m, knots_m[1:]), first + 1)
    means = [
        cv2.reduce(source.echo[a:b], 0, cv2.REDUCE_AVG) for a, b in zip(first, last, strict=True)
    ]
    summed = np.hstack([np.zeros((len(means), 1)), np.vstack(means)]).cumsum(axis=1)
    level = np.diff(summed[:, edges]) / np.diff(edges)
    water = open_water(source, summed, altitude_m)[:, None]
    brightest = np.where(on_bed, level, 0).max(axis=1, keepdims=True)
    live = level > water + np.clip(0.15 * (brightest - water), 0.15 * water, 0.4 * water)
    if not (live[on_bed].all() and _grain_is_plain(source, edges, on_bed.all(axis=0))):
        grain, broad = _grain(source.echo, source.blurred_rows, first, last, edges)
        # Gain that rises with range can make far noise as loud as the bed. Grain tells them apart.
        if _near_grain(broad[on_bed.any(axis=0)]) > _GRAINY_SONAR:
            live &= broad > _SURELY_NOISE
        steady = cv2.blur(grain, (3, 1), borderType=cv2.BORDER_REPLICATE)
        faint = (steady > _SURELY_BED) & (grain > _SURELY_NOISE / 2) & (level > QUIET * water)
        live |= faint & (brightest > 1.25 * water)  # else the grain is the next interval's
    share = on_bed * level / bed_level(edges_m[:, 1:])
    usual = np.sort(share, axis=1)[:, [-1 - len(edges) // 5]]  # below 1 if the gain was turned down
    live &= on_bed & (share > SHADOW * np.minimum(usual, 1))

    paired = live[:, 1:] & live[:, :-1]  # one cell alone may be chance
    ends = np.where(paired.any(axis=1), len(edges) - 1 - paired[:, ::-1].argmax(axis=1), 0)
    far = np.maximum(edges_m[np.arange(len(ends)), ends], near)
    dark = on_bed & ~live & (np.arange(len(edges) - 1) < ends[:, None])
    return Coverage(near, far, _long_shadows(dark, edges_m) if dark.any() else [])


def open_water(source: Echogram, summed: np.ndarray, altitude_m: np.ndarray) -> np.ndarray:
    """The echo of the water column, which is the loudest that noise can be at that range.

    `summed` has running sums across each row, from zero. Of two depths the quieter counts, since
    the other may hold fish, wake or the pulse's ringing.
    """
    if source.ground_range:
        return np.zeros(len(summed))
    depths = (altitude_m[:, None] / source.bin_m * [0.3, 0.55, 0.8]).astype(int)
    depths = np.minimum(depths, summed.shape[1] - 1)
    bins = np.diff(depths)
    levels = np.diff(np.take_along_axis(summed, depths, axis=1)) / np.maximum(bins, 1)
    return levels.min(axis=1)


def lost_pings_m(source: Echogram, knots_m: np.ndarray) -> np.ndarray:
    """The way in each interval over which pings told nothing new of the bed.

    They came back nearly empty, as in bubbles, or saturated, or a stalled recorder repeated one.
    """
    coarse = np.ascontiguousarray(source.echo[:, :: max(source.echo.shape[1] // 48, 1)])
    level = coarse.sum(axis=1)
    ordered = np.sort(level)
    lost = level < max(0.3 * ordered[len(level) // 2], 0.15 * ordered[-1 - len(level) // 10])
    lost |= (coarse == coarse[:, :1]).all(axis=1)
    repeated = (coarse[1:] == coarse[:-1]).all(axis=1)
    if repeated.any():  # a drawing without speckle repeats too, but it has no grain
        slope = np.diff(coarse[1:], axis=1)
        lost[1:] |= repeated & ((slope[:, 1:] * slope[:, :-1] < 0).mean(axis=1) > 0.3)
    if not lost.any():
        return np.zeros(len(knots_m) - 1)
    return (
        np.diff(knots_m) + _MIN_GAP_M if lost.all() else widest_gaps(source.along_m[~lost], knots_m)
    )


def _grain_is_plain(source: Echogram, edges: np.ndarray, on_bed: np.ndarray) -> bool:
    """Whether a few pings show that grain will change nothing: it is everywhere, or nowhere."""
    middle = max(len(source.echo) // 2 - _GLANCE_ROWS // 2, 0)
    glance = source.echo[middle : middle + _GLANCE_ROWS]
    if len(glance) <= 2 * source.blurred_rows or not on_bed.any():
        return False
    grain = _grain(glance, source.blurred_rows, np.array([0]), np.array([len(glance)]), edges)[1][
        on_bed
    ]
    return bool(grain.min() > 3 * _SURELY_NOISE or _near_grain(grain) < 0.7 * _GRAINY_SONAR)


def _near_grain(grain: np.ndarray) -> float:
    return median(grain[: max(2, len(grain) // 3)])


def _grain(
    echo: np.ndarray, lag: int, first: np.ndarray, last: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of fine detail between pings: about each cell, and for whole columns."""
    detail = echo - cv2.blur(echo, (15, 1))
    detail -= detail.mean(axis=0)  # interference that stands at one range is not the bed
    one, next_one = detail[:-lag], detail[lag:]
    shared, total = (cv2.integral(x)[:, edges] for x in (one * next_one, one * one))
    pad = max(0, 48 - int(last[0] - first[0])) // 2  # enough pings for a steady figure
    first, last = np.clip(first - pad, 0, len(one) - 1), np.minimum(last + pad, len(one))
    cells = np.diff(shared[last] - shared[first]) / (np.diff(total[last] - total[first]) + 1e-20)
    return cells, np.diff(shared[-1]) / (np.diff(total[-1]) + 1e-20)


def _long_shadows(dark: np.ndarray, edges_m: np.ndarray) -> list[tuple[int, float, float]]:
    interval, edge = np.nonzero(np.diff(dark, prepend=False, append=False))
    spans = edges_m[interval, edge].reshape(-1, 2).round(2).tolist()
    return [
        (index, start, end)
        for index, (start, end) in zip(interval[::2].tolist(), spans, strict=True)
        if end - start >= _MIN_HIDDEN_M
    ]
