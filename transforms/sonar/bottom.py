"""Finds the bed in the echoes, and checks the logged altitude against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

_PULSE_BINS = 2
_EDGE_BINS = 4
_LASTING_BINS = 16  # the bed stays bright, unlike a fish or the surface's echo
_CLEAR = 0.06  # the least contrast, (after - before) / (after + before), that marks the bed
_HIGHEST = 0.85  # of the range
_MEDIAN_ROWS = 9


@dataclass(frozen=True)
class Bottom:
    altitude_m: np.ndarray  # NaN throughout if neither the echoes nor the log show a bed
    from_echoes: np.ndarray  # where the logged altitude was missing or wrong


def find_bottom(
    sides: Sequence[np.ndarray], bin_m: float, logged_m: np.ndarray, start_m: float = 0
) -> Bottom:
    """The altitude at each row of one or two slant-range images of one shape, near to far.

    The log is kept where the echoes bear it out or say nothing, since it is the finer measure.
    Nothing nearer than `start_m` was recorded.
    """
    blank = int(start_m / bin_m + 0.5)
    contrast = _edges(np.array(sides, np.float32).sum(axis=0), blank)
    rows = np.arange(len(contrast))
    best = contrast.max(axis=1)
    # Of edges that are nearly as strong, the nearest is the bed, and its top is a few bins on.
    first = (contrast >= 0.7 * best[:, None]).argmax(axis=1)
    onward = np.minimum(first[:, None] + np.arange(_EDGE_BINS + 1), contrast.shape[1] - 1)
    edge = onward[rows, contrast[rows[:, None], onward].argmax(axis=1)]
    steady = _running_median(edge)
    clear = (best > max(_CLEAR, 0.3 * np.sort(best)[len(best) * 4 // 5])) & (
        np.abs(edge - steady) <= 2 + 0.1 * steady
    )

    logged = np.where((logged_m > 0) & (logged_m < bin_m * sides[0].shape[1]), logged_m, np.nan)
    known = np.isfinite(logged)
    if clear.mean() < 0.4:
        if not known.any():
            return Bottom(logged, known)
        return Bottom(np.interp(rows, rows[known], logged[known]), np.zeros_like(known))
    seen = np.interp(rows, rows[clear], (steady[clear] + 0.5) * bin_m)
    # On a rough bed the first echo comes from something high to one side, so the log may be deeper.
    agrees = np.abs(logged - 1.05 * seen) <= 1.5 * bin_m + 0.1 * seen
    altitude = np.where(agrees, logged, seen)
    smooth = cv2.blur(altitude[:, None], (1, 5), borderType=cv2.BORDER_REPLICATE)[:, 0]
    return Bottom(smooth, ~agrees)


def _edges(echo: np.ndarray, blank: int) -> np.ndarray:
    """How well each bin's near edge parts dark water from a lasting brightness."""
    width = max(int(_HIGHEST * echo.shape[1]), 2)
    echo = cv2.blur(echo[:, :width], (1, 3))
    # Blanking and the pulse's own ringing come first. They take the level of the water after them.
    mean = echo.mean(axis=0)
    blank = min(blank + _PULSE_BINS, width - 1)
    rises = int((mean[blank:] > 1.15 * np.minimum.accumulate(mean[blank:])).argmax())
    quiet = blank + int(mean[blank : blank + rises + 1].argmin())
    echo[:, :blank] = echo[:, quiet : quiet + 1]
    echo[:, :quiet] = np.minimum(echo[:, :quiet], echo[:, quiet : quiet + 1])

    def ahead(bins: int) -> np.ndarray:
        return cv2.blur(echo, (bins, 1), anchor=(0, 0), borderType=cv2.BORDER_REPLICATE)

    near = ahead(_EDGE_BINS)
    after = np.minimum(near, ahead(_LASTING_BINS))
    before = np.cumsum(echo, axis=1)[:, :-1] / np.arange(1, width, dtype=np.float32)
    before[:, _EDGE_BINS - 1 :] += near[:, :-_EDGE_BINS]
    before[:, _EDGE_BINS - 1 :] *= 0.5
    contrast = np.zeros_like(echo)
    contrast[:, 1:] = (after[:, 1:] - before) / (after[:, 1:] + before + 0.1 * mean.mean() + 1e-20)
    return contrast


def _running_median(values: np.ndarray) -> np.ndarray:
    half = _MEDIAN_ROWS // 2
    around = np.arange(len(values))[:, None] + np.arange(-half, half + 1)
    return np.sort(values[np.clip(around, 0, len(values) - 1)], axis=1)[:, half]
