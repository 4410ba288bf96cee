"""Chips: square pictures of a contact's ground from one pass, whether or not that pass saw it.

They are cut from the stored swath images, so they need neither the recording nor the detector.
Range grows rightward, as in tiles, and the boat travels down the picture.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ...schemas.evidence import Stretch, Swath
from ...schemas.maps import Contact, ContactLook
from ...transforms.fusion import earth
from ...transforms.sonar.windows import window_at
from .store import Store

VIEW_PX = 320
_MIN_VIEW_M = 7.0  # a body, its shadow, and room for a pass that missed it to be a little off

# Seabed averages 80 in a swath. It is lifted to a mid amber, which leaves room for echoes above.
_STOPS = (0, 30, 80, 150, 255)
_BLUE_GREEN_RED = ((0, 6, 34, 110, 240), (0, 28, 108, 200, 255), (0, 58, 172, 250, 255))
_AMBER = np.stack([np.interp(range(256), _STOPS, c) for c in _BLUE_GREEN_RED], 1).astype(np.uint8)


@dataclass(frozen=True)
class Chip:
    grey: np.ndarray
    seen: np.ndarray  # False past nadir, the end of the range or the end of the pass

    def png(self) -> bytes:
        """For people: amber, and clear where there is no data."""
        pixels = np.dstack([amber(self.grey), self.seen.astype(np.uint8) * 255])
        return cv2.imencode(".png", pixels)[1].tobytes()


def amber(grey: np.ndarray) -> np.ndarray:
    """A sonar image in the colours that operators know, as OpenCV's blue, green and red."""
    return _AMBER[grey]


def view_side_m(contact: Contact) -> float:
    """The side of a contact's chips for people. All passes share it, so sizes can be compared."""
    if contact.best is None:
        return 1.5 * _MIN_VIEW_M
    seen = contact.best.detection
    reach_m = max(seen.along_m, seen.across_m + min(seen.shadow_m or 0, _MIN_VIEW_M))
    return max(_MIN_VIEW_M, math.ceil(1.6 * reach_m))


def view_chip(store: Store, contact: Contact, look: ContactLook) -> Chip:
    return cut_chip(store, look, view_side_m(contact) / VIEW_PX, VIEW_PX)


def cut_chip(store: Store, look: ContactLook, pixel_m: float, side_px: int) -> Chip:
    """The ground around a look, at the highest frequency that reached it."""
    grey, seen = np.zeros((2, side_px, side_px), np.uint8)
    half_m = side_px * pixel_m / 2
    for start_m, stretch in _stretches_around(store, look, half_m):
        swaths = [s for s in stretch.swaths if s.side == look.side and s.image]
        end_m = start_m + knot_distances_m(stretch)[-1]
        top, bottom = (
            int(np.clip(round((m + half_m) / pixel_m), 0, side_px)) for m in (start_m, end_m)
        )
        if not swaths or bottom <= top:
            continue
        swath = max(swaths, key=lambda s: (max(s.far_m) >= look.ground_range_m, s.frequency_khz))
        corner_m = (look.ground_range_m - half_m, top * pixel_m - half_m - start_m)
        shape = (bottom - top, side_px)
        grey[top:bottom], seen[top:bottom] = resample(
            swath, end_m - start_m, corner_m, pixel_m, shape
        )
    return Chip(grey, seen.astype(bool))


def resample(
    swath: Swath,
    length_m: float,
    corner_m: tuple[float, float],
    pixel_m: float,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Part of a swath in square pixels, and which columns hold data.

    `corner_m` is the range and the distance along the swath of the result's top left corner.
    """
    image = cv2.imdecode(np.frombuffer(swath.image, np.uint8), cv2.IMREAD_GRAYSCALE)
    size_m = np.array([image.shape[1] * swath.pixel_m, length_m])
    # Averaging first keeps speckle from aliasing where the picture shrinks.
    smaller = np.clip(np.ceil(size_m / pixel_m), 1, image.shape[::-1]).astype(int)
    image = cv2.resize(image, smaller.tolist(), interpolation=cv2.INTER_AREA)
    per_m = smaller / size_m
    first = (np.array(corner_m) + pixel_m / 2) * per_m - 0.5
    matrix = np.column_stack([np.diag(per_m * pixel_m), first])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    part = cv2.warpAffine(image, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    range_m = corner_m[0] + (np.arange(shape[1]) + 0.5) * pixel_m
    return part, (range_m >= 0) & (range_m <= size_m[0])


def knot_distances_m(stretch: Stretch) -> np.ndarray:
    points = earth.to_points(stretch.track.latitude, stretch.track.longitude)
    return np.cumsum([0, *earth.distances(points[:-1], points[1:])])


def _stretches_around(
    store: Store, look: ContactLook, half_m: float
) -> Iterator[tuple[float, Stretch]]:
    """The look's run as far as `half_m` each way, with each stretch's distance past the look."""

    def stretches(window: int) -> list[Stretch]:
        found = store.evidence(look.vessel, range(window - 1, window + 2), images=True)
        return [stretch for evidence in found for stretch in evidence.stretches]

    def time_apart(stretch: Stretch) -> int:
        return max(
            stretch.track.time_us[0] - look.time_us, look.time_us - stretch.track.time_us[-1]
        )

    middle = min(stretches(window_at(look.time_us)), key=time_apart, default=None)
    if middle is None:
        return
    distances = knot_distances_m(middle)
    start_m = -float(np.interp(look.time_us, middle.track.time_us, distances))
    yield start_m, middle
    for near, far, sign, edge_m in ((-1, 0, -1, start_m), (0, -1, 1, start_m + distances[-1])):
        joint_us = middle.track.time_us[far]
        while abs(edge_m) < half_m:
            joined = (
                s for s in stretches(window_at(joint_us)) if s.track.time_us[near] == joint_us
            )
            if (stretch := next(joined, None)) is None:
                break
            beyond_m = edge_m + sign * knot_distances_m(stretch)[-1]
            yield min(edge_m, beyond_m), stretch
            edge_m, joint_us = beyond_m, stretch.track.time_us[far]
