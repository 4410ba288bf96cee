"""Chips: square pictures of a contact's ground from one pass, whether or not that pass saw it.

They are cut from the stored swath images, so they need neither the recording nor the detector.
Range grows rightward, as in tiles, and the boat travels down the picture.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import cv2
import numpy as np

from ...schemas.evidence import Stretch, Swath
from ...schemas.maps import Contact, ContactLook
from ...transforms.fusion import earth
from ...transforms.sonar.windows import window_at
from .store import Store

VIEW_PX = 320
_MIN_VIEW_M = 7.0  # a body and its shadow
_MAX_ROOM_M = 14.0  # any wider, and a body is too small to judge

_BED = 80  # the seabed's mean grey in a swath
_USUAL_SPREAD = np.array([60, 90])  # from there to shadows and to strong echoes
_MAX_GAIN = 2.5
_PALETTE_SWATHS = 16
_STOPS = (0, 30, _BED, 150, 255)
_AMBER = ((0, 6, 34, 110, 240), (0, 28, 108, 200, 255), (0, 58, 172, 250, 255))


@dataclass(frozen=True)
class Chip:
    grey: np.ndarray
    seen: np.ndarray  # False past nadir, the end of the range or the end of the pass


def palette(store: Store, vessel: str) -> np.ndarray:
    """Blue, green and red for each grey of a vessel's swaths, in the amber that operators know.

    It comes from the vessel's first swaths, so that all its pictures can be compared.
    """
    stretches = (s for found in store.evidence(vessel, images=True) for s in found.stretches)
    images = (swath.image for stretch in stretches for swath in stretch.swaths if swath.image)
    return _palette(tuple(islice(images, _PALETTE_SWATHS)))


@lru_cache(maxsize=8)
def _palette(images: tuple[bytes, ...]) -> np.ndarray:
    """Fishfinders log a narrow band of grey, which is widened to a survey sonar's."""
    samples = [_decode(image)[::2, ::2].ravel() for image in images]
    extremes = np.percentile(np.concatenate([*samples, [_BED]]), [1, 99.5])
    down, up = np.clip(_USUAL_SPREAD / np.maximum(abs(extremes - _BED), 1), 1, _MAX_GAIN)
    step = np.arange(256) - _BED
    grey = _BED + step * np.where(step < 0, down, up)
    return np.stack([np.interp(grey, _STOPS, band) for band in _AMBER], 1).astype(np.uint8)


def view_side_m(contact: Contact) -> float:
    """The side of a contact's chips for people. All passes share it, so sizes can be compared."""
    # A pass that missed may have been off by the contact's radius, and must still show the place.
    side_m = max(_MIN_VIEW_M, min(2 * contact.radius_m, _MAX_ROOM_M))
    if contact.best:
        seen = contact.best.detection
        reach_m = max(seen.along_m, seen.across_m + min(seen.shadow_m or 0, _MIN_VIEW_M))
        side_m = max(side_m, 1.6 * reach_m)
    return math.ceil(side_m)


def view_chip(store: Store, contact: Contact, look: ContactLook) -> np.ndarray:
    """For people: blue, green, red and alpha, and clear white where there is no data."""
    chip = cut_chip(store, look, view_side_m(contact) / VIEW_PX, VIEW_PX)
    colours = np.insert(palette(store, look.vessel), 3, 255, axis=1)
    return np.where(
        chip.seen[..., None], colours[chip.grey], np.array([255, 255, 255, 0], np.uint8)
    )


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
    image = _decode(swath.image)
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


def _decode(image: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_GRAYSCALE)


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
