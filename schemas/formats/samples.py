"""Turns stored samples into the near-to-far, non-negative samples of a ping batch."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..pings import SAMPLE_TYPES
from .framing import gather


class Coding(IntEnum):
    U8 = 0
    U16 = 1
    I16 = 2  # a waveform, of which the magnitude is kept
    U32 = 3
    F32 = 4
    IBM = 5  # the hexadecimal float of SEG-Y
    COMPLEX = 6  # pairs of i16
    EXPONENT = 7  # u16, with echo = exp(sample * scale)


_STORED = tuple(map(np.dtype, ("u1", "<u2", "<i2", "<u4", "<f4", "<u4", "<u4", "<u2")))
STORED_BYTES = np.array([kind.itemsize for kind in _STORED])
DECODED_BYTES = np.array([1, 2, 2, 4, 4, 4, 4, 4], np.uint8)


def side_samples(buffers: Sequence[bytes], echoes: np.ndarray, widths: np.ndarray) -> pa.Array:
    """One side's column. Row `i` holds `echoes[i]` at `widths[i]` bytes a sample."""
    offsets = np.zeros(len(echoes) + 1, np.int32)
    np.cumsum(echoes["count"] * widths, out=offsets[1:])
    out = np.empty(offsets[-1], np.uint8)
    if (empty := echoes["count"] == 0).any():
        rows = np.flatnonzero(~empty)
        echoes, widths, begins = echoes.take(rows), widths[rows], offsets[rows]
    else:
        begins = offsets
    changed = widths[1:] != widths[:-1]
    for name in ("count", "coding", "backward", "stream"):
        changed |= echoes[name][1:] != echoes[name][:-1]
    edges = [0, *(np.flatnonzero(changed) + 1).tolist(), len(echoes)] if len(echoes) else []
    for begin, end in pairwise(edges):
        run, kind = echoes[begin:end], SAMPLE_TYPES[int(widths[begin])]
        target = np.ndarray((end - begin, run["count"][0]), kind, out, begins[begin])
        decode_run(buffers[run["stream"][0]], run, target)
    parts = [None, pa.py_buffer(offsets), pa.py_buffer(out)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, parts)


def decode_run(data: bytes, run: np.ndarray, target: np.ndarray) -> None:
    """Fills `target` from echoes that share a length, a coding and a direction."""
    coding = Coding(run["coding"][0])
    values = _decoded(_rows(data, run["at"], target.shape[1], _STORED[coding]), coding, run)
    if not run["backward"][0]:
        target[:] = values
    elif values.dtype == target.dtype == np.uint8:
        import cv2  # NumPy reverses bytes one at a time

        cv2.flip(values, 1, target)
    else:
        target[:] = values[:, ::-1]


def _rows(data: bytes, offsets: np.ndarray, count: int, kind: np.dtype) -> np.ndarray:
    """A view where the rows are evenly spaced, and else a copy."""
    steps = np.diff(offsets)
    step = int(steps[0]) if len(steps) else count * kind.itemsize
    if step >= count * kind.itemsize and (steps == step).all():
        return np.ndarray((len(offsets), count), kind, data, offsets[0], (step, kind.itemsize))
    return gather(data, offsets, f"V{count * kind.itemsize}").view(kind).reshape(-1, count)


def _decoded(stored: np.ndarray, coding: Coding, run: np.ndarray) -> np.ndarray:
    match coding:
        case Coding.I16:
            return np.abs(stored).view("<u2")
        case Coding.F32:
            return _finite(np.abs(stored))
        case Coding.IBM:
            power = 4 * ((stored >> 24) & 0x7F).astype(np.int32) - 280
            return _finite(np.ldexp((stored & 0xFFFFFF).astype(np.float32), power))
        case Coding.COMPLEX:
            return np.abs(stored.view("<i2").astype(np.float32).view(np.complex64))
        case Coding.EXPONENT:
            exponents = stored * run["scale"][:, None]
            return np.exp(exponents, out=exponents)
    return stored


def _finite(values: np.ndarray) -> np.ndarray:
    values[~np.isfinite(values)] = 0
    return values
