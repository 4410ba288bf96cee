"""The waterfall: each stretch of a boat's run as a strip, port beside starboard, newest on top."""

import math
from typing import Any

import cv2
import numpy as np

from ...schemas.evidence import Detection, Stretch
from ...schemas.pings import SIDES
from ...transforms.sonar.windows import window_at
from ..exports.wording import label_title
from ..survey.chips import knot_distances_m, palette, resample
from ..survey.store import Store

LIVE_WINDOWS = 40  # four minutes
MAX_WINDOWS = 300  # half an hour
_SIDE_PX = 320
_MAX_ROWS = 4096
_SAME_BOX_M = 1.0


def describe_strips(store: Store, vessel: str, windows: range) -> dict[str, Any]:
    """Where each strip's image is, its shape, and its boxes as shares of its width and height."""
    evidence = list(store.evidence(vessel, windows[-MAX_WINDOWS:]))
    stretches = [(e.pings, s) for e in evidence for s in e.stretches if s.swaths]
    reach_m = max((max(swath.far_m) for _, s in stretches for swath in s.swaths), default=0)
    # Coarse steps, so that the last usable echo wandering does not redraw every strip.
    range_m = max(5, 5 * math.ceil(reach_m / 5 - 0.05))
    detections = _distinct([d for e in evidence for d in e.detections if not d.weak])
    strips, previous_end_us = [], None
    for pings, stretch in stretches:
        start_us, end_us = stretch.track.time_us[0], stretch.track.time_us[-1]
        distances_m = knot_distances_m(stretch)
        inside = [d for d in detections if start_us <= d.time_us < end_us]
        strips.append(
            {
                # `of` changes when late pings redraw the strip, which makes the page fetch it.
                "image": {"vessel": vessel, "start_us": start_us, "range_m": range_m, "of": pings},
                "aspect": 2 * range_m / max(float(distances_m[-1]), 0.01),
                "boxes": [_box(d, stretch, distances_m, range_m) for d in inside],
                "break_us": None if previous_end_us in (None, start_us) else start_us,
            }
        )
        previous_end_us = end_us
    return {"range_m": range_m, "strips": strips[::-1]}


def strip_jpeg(store: Store, vessel: str, start_us: int, range_m: float) -> bytes | None:
    window = window_at(start_us)
    evidence = store.evidence(vessel, range(window - 1, window + 2), images=True)
    found = (s for e in evidence for s in e.stretches if s.track.time_us[0] == start_us)
    if (stretch := next(found, None)) is None:
        return None
    pixel_m, length_m = range_m / _SIDE_PX, max(float(knot_distances_m(stretch)[-1]), 0.01)
    shape = (min(max(1, round(length_m / pixel_m)), _MAX_ROWS), _SIDE_PX)
    sides = np.zeros((2, *shape), np.uint8)
    # Higher frequencies are sharper and lower ones reach further, so the higher go on top.
    for swath in sorted(stretch.swaths, key=lambda swath: swath.frequency_khz):
        if swath.image:
            grey, seen = resample(swath, shape[0] * pixel_m, (0, 0), pixel_m, shape)
            sides[SIDES.index(swath.side)][:, seen] = grey[:, seen]
    picture = np.hstack([sides[0, ::-1, ::-1], sides[1, ::-1]])
    return cv2.imencode(".jpg", palette(store, vessel)[picture], [cv2.IMWRITE_JPEG_QUALITY, 85])[
        1
    ].tobytes()


def _distinct(detections: list[Detection]) -> list[Detection]:
    """One box for an object that overlapping tiles or two frequencies both reported."""
    kept: list[Detection] = []
    for new in sorted(detections, key=lambda d: -d.confidence):
        if not any(
            (new.label, new.side) == (old.label, old.side)
            and abs(new.time_us - old.time_us) < 1e6
            and abs(new.ground_range_m - old.ground_range_m) < _SAME_BOX_M
            for old in kept
        ):
            kept.append(new)
    return kept


def _box(seen: Detection, stretch: Stretch, distances_m: np.ndarray, range_m: float) -> dict:
    along_m, length_m = np.interp(seen.time_us, stretch.track.time_us, distances_m), distances_m[-1]
    across_m = -seen.ground_range_m if seen.side == "port" else seen.ground_range_m
    return {
        "x": 0.5 + across_m / (2 * range_m),
        "y": float(1 - along_m / length_m),
        "width": seen.across_m / (2 * range_m),
        "height": float(seen.along_m / length_m),
        "name": label_title(seen.label).removesuffix(" object"),
        "confidence": seen.confidence,
    }
