"""From raw samples to square ground pixels: average first, then one bicubic step."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from ...schemas.pings import SAMPLE_TYPES, Side
from .runs import Pings


@dataclass(frozen=True)
class Echogram:
    """One side's echoes in slant range: a row for each ping or group of pings."""

    echo: np.ndarray  # float32; column j is centred at (j + 0.5) * bin_m
    along_m: np.ndarray
    bin_m: float
    ground_range: bool  # the recorder has already corrected slant range
    blurred_rows: int = 1  # rows this far apart share no ping

    def to_ground_m(self, slant_m: np.ndarray, altitude_m: np.ndarray) -> np.ndarray:
        if self.ground_range:
            return slant_m
        return np.sqrt(np.maximum(slant_m * slant_m - altitude_m * altitude_m, 0))


def echogram(
    pings: Pings, side: Side, rows: np.ndarray, along_m: np.ndarray, bin_m: float, merge: float = 1
) -> Echogram:
    """Brings pings of any range and sample count to one bin size, averaging `merge` at a time."""
    start, reach = pings["start_m"][rows], pings[f"{side}_range_m"][rows]
    first, last = np.rint(start / bin_m).astype(int), np.rint(reach / bin_m).astype(int)
    last = np.maximum(last, first + 1)
    shape = np.stack([pings[f"{side}_count"][rows], pings["sample_bytes"][rows], first, last])
    gain = pings[f"{side}_gain"][rows]
    if np.all(shape == shape[:, :1]) and np.all(gain == gain[0]) and first[0] == 0:
        raw = _samples(pings, side, rows)
        while merge >= 2 and raw.shape[1] >= 2 * last[0] and raw.shape[1] % 2 == 0 and len(raw) > 3:
            even = len(raw) & ~1  # halving both ways at once is OpenCV's quickest path by far
            raw = cv2.resize(raw[:even], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            along_m, merge = (along_m[:even:2] + along_m[1:even:2]) / 2, merge / 2
        echo = _to_bins(raw, last[0])
        echo *= gain[0]
    else:
        echo = np.zeros((len(rows), last.max()), np.float32)
        shapes, which = np.unique(shape, axis=1, return_inverse=True)
        for index, (_, _, begin, end) in enumerate(shapes.T):
            alike = np.flatnonzero(which == index)
            binned = _to_bins(_samples(pings, side, rows[alike]), end - begin)
            echo[alike, begin:end] = binned * gain[alike, None]
    size = min(max(round(merge), 1), len(echo))
    if size > 1:
        echo = cv2.blur(echo, (1, size), borderType=cv2.BORDER_REPLICATE)
        row = np.arange(len(echo))
        along_m = np.interp(row - (1 - size % 2) / 2, row, along_m)
    return Echogram(echo, along_m, bin_m, bool(pings["ground_range"][rows[0]]), size)


def to_ground(
    source: Echogram, along_m: np.ndarray, altitude_m: np.ndarray, pixel_m: float, columns: int
) -> np.ndarray:
    """Rows at the given distances, with the water column removed and slant range corrected."""
    ground = (np.arange(columns, dtype=np.float32) + 0.5) * np.float32(pixel_m / source.bin_m)
    height = (altitude_m * (not source.ground_range) / source.bin_m).astype(np.float32)
    x = np.sqrt(ground * ground + (height * height)[:, None])
    x -= 0.5
    row = np.interp(along_m, source.along_m, np.arange(len(source.along_m))).astype(np.float32)
    y = np.repeat(row[:, None], columns, axis=1)
    echo = source.echo
    if pixel_m > 2.5 * source.bin_m:
        echo = cv2.blur(echo, (int(pixel_m / source.bin_m) | 1, 1))
    return cv2.remap(echo, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _samples(pings: Pings, side: Side, rows: np.ndarray) -> np.ndarray:
    """The samples of pings that are alike in size, as one array."""
    dtype = SAMPLE_TYPES[int(pings["sample_bytes"][rows[0]])]
    size = int(pings[f"{side}_count"][rows[0]]) * dtype.itemsize
    block, at = pings["block"][rows], pings[f"{side}_at"][rows]
    cuts = [0, *(np.flatnonzero(np.diff(block)) + 1), len(rows)]
    parts = []
    for begin, end in pairwise(cuts):
        data, starts = pings.buffers[side][block[begin]], at[begin:end]
        every_row = np.ndarray((len(data) - size + 1, size), np.uint8, data, strides=(1, 1))
        packed = starts[-1] - starts[0] == (len(starts) - 1) * size and np.all(
            np.diff(starts) == size
        )
        parts.append(every_row[starts[0] : starts[-1] + 1 : size] if packed else every_row[starts])
    samples = np.concatenate(parts).view(dtype)
    if dtype.kind == "f":
        return np.clip(np.nan_to_num(samples, copy=False), 0, 1e10, out=samples)
    return samples


def _to_bins(samples: np.ndarray, bins: int) -> np.ndarray:
    """Averages across the track. Halving is several times quicker than a general area filter."""
    echo = samples.astype(np.float32)
    while echo.shape[1] >= 2 * bins:
        echo = cv2.resize(echo, (echo.shape[1] // 2, len(echo)), interpolation=cv2.INTER_LINEAR)
    if echo.shape[1] == bins:
        return echo
    return cv2.resize(echo, (int(bins), len(echo)), interpolation=cv2.INTER_LINEAR)
