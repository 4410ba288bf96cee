"""The ground that passes saw, as strips of one side, one frequency and a few knots."""

from typing import NamedTuple

import numpy as np

from . import earth
from .arrays import spread
from .pod import look_pod

STEPS = 8  # pairs of knots in a strip; a shorter strip repeats its last knot

STRIP = np.dtype(
    [
        ("pass", "<u8"),
        ("origin", "<f8", 3),
        ("time_us", "<i8", STEPS + 1),
        ("knot", "<c8", STEPS + 1),  # steps from the origin
        ("ahead", "<c8", STEPS + 1),  # the heading, as a unit step
        ("altitude_m", "<f4", STEPS),
        ("near_m", "<f4", STEPS),
        ("far_m", "<f4", STEPS),  # equal to near_m where nothing was seen
        ("resolution_m", "<f4", STEPS),
        ("reach_m", "<f4"),  # the last usable echo, which lies past far_m where a shadow intrudes
        ("radius_m", "<f4"),  # all of it lies within this of the origin
        ("khz", "<u2"),
        ("side", "<i2"),  # 1 is starboard and -1 port
    ]
)


class Cover(NamedTuple):
    """What a strip saw of a square of ground. Shares add up over the strips of a pass."""

    seen: np.ndarray  # share of the square
    suited: np.ndarray  # share that was seen finely enough
    pod: np.ndarray  # times the suited share
    beam: np.ndarray  # the direction of the look, as a unit step
    range_m: np.ndarray


def cover(
    strips: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    side_m: float,
    max_resolution_m: float | np.ndarray,
) -> Cover:
    """How each of `rows` saw the square around the matching point."""
    half = np.float32(side_m / 2)
    place, past = _past(strips, rows, points)
    past = past.clip(-half, half)
    along = np.maximum(past[:, :-1] - past[:, 1:], 0)
    step = along.argmax(axis=1)
    beam = strips["ahead"][rows, step] * strips["side"][rows] * np.complex64(1j)
    range_m = ((place - strips["knot"][rows, step]) * beam.conj()).real
    near, far = strips["near_m"][rows], strips["far_m"][rows]
    across = np.minimum(far, (range_m + half)[:, None])
    across -= np.maximum(near, (range_m - half)[:, None])
    share = along * np.maximum(across, 0) / np.float32(side_m**2)
    # The slack keeps data that is exactly at the limit from failing in single precision.
    coarseness = strips["resolution_m"][rows] / np.reshape(max_resolution_m, (-1, 1)).astype("f4")
    fine = share * (coarseness <= 1.0001)
    suited = fine.sum(axis=1)
    best = fine.argmax(axis=1)
    pod = look_pod(
        range_m,
        strips["altitude_m"][rows, best],
        strips["reach_m"][rows],
        coarseness[np.arange(len(rows)), best],
    )
    return Cover(share.sum(axis=1), suited, pod * suited, beam, range_m)


def abeam_us(strips: np.ndarray, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """When each of `rows` had the matching point abeam, or came nearest to it."""
    past = _past(strips, rows, points)[1]
    done = (past[:, :-1] / np.maximum(past[:, :-1] - past[:, 1:], 1e-6)).clip(0, 1)
    time_us = strips["time_us"][rows]
    return time_us[:, 0] + (done * np.diff(time_us)).sum(axis=1).astype(np.int64)


def _past(
    strips: np.ndarray, rows: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point as a step from its strip's origin, and how far ahead of each beam it lies."""
    origin, ahead = strips["origin"], strips["ahead"].conj()
    place = earth.steps(origin[rows], points, earth.axes(origin)[rows]).astype(np.complex64)
    knots = (strips["knot"] * ahead).real
    north, east = place.real[:, None], place.imag[:, None]
    return place, north * ahead.real[rows] - east * ahead.imag[rows] - knots[rows]


def sample(strips: np.ndarray, spacing_m: float, margin_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Points over all that strips saw and a margin beyond their ends, with the row of each."""
    near, far = strips["near_m"], strips["far_m"]
    seen = far > near
    near, far = np.where(seen, near, far.max(axis=1, keepdims=True)).min(axis=1), far.max(axis=1)
    knot, ahead = strips["knot"], strips["ahead"]
    chord = knot[:, -1] - knot[:, 0]
    forward = ahead[:, 0] + ahead[:, -1]
    forward = forward / np.maximum(abs(forward), 1e-6)
    outward = forward * strips["side"] * 1j
    # A box in the frame of the mean heading holds the ends of every beam.
    beams = ahead * (strips["side"] * 1j)[:, None]
    rim = np.concatenate([knot + beams * near[:, None], knot + beams * far[:, None]], axis=1)
    along, across = (rim * forward.conj()[:, None]).real, (rim * outward.conj()[:, None]).real
    margin = margin_m * (seen.any(axis=1) & (chord != 0))
    low = along.min(axis=1) - margin
    lines, forward_m = spread(low, np.where(margin > 0, along.max(axis=1) + margin, low), spacing_m)
    line, outward_m = spread(across.min(axis=1)[lines], across.max(axis=1)[lines], spacing_m)
    rows = lines[line]
    step = (forward_m * forward[lines])[line] + outward_m * outward[rows]
    origin = strips["origin"]
    return rows, earth.moved(origin[rows], step, earth.axes(origin)[rows])
