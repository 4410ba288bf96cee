"""An object's size from its echo, and its height from its shadow."""

import math

import cv2
import numpy as np

from .gain import SEABED

_SHADOW_CONTRAST = 0.8  # a shadow is at least this much darker than the bed


def echo_size(image: np.ndarray, box: np.ndarray) -> tuple[float, float]:
    """Length and width in pixels of the bright part of a box, along its own axes."""
    x0, y0, x1, y1 = _inside(image, box, grow=0.15)
    patch = cv2.blur(image[y0:y1, x0:x1], (3, 3))
    peak = np.sort(patch, axis=None)[int(0.95 * patch.size)]
    bright = (patch > (0.6 * SEABED + 0.4 * float(peak))).astype(np.uint8)
    count, parts, stats, _ = cv2.connectedComponentsWithStats(bright)
    if count < 2 or peak < 1.15 * SEABED:
        return max(box[2] - box[0], box[3] - box[1]), min(box[2] - box[0], box[3] - box[1])
    sizes = stats[1:, cv2.CC_STAT_AREA]
    solid = np.append(False, sizes >= 0.15 * sizes.max())  # limbs count, and speckle does not
    sides = cv2.minAreaRect(cv2.findNonZero(solid[parts].astype(np.uint8)))[1]
    return max(sides) + 1, min(sides) + 1


def shadow_span(image: np.ndarray, box: np.ndarray) -> tuple[float, float] | None:
    """The columns at which the shadow behind a box begins and ends, if both can be seen."""
    x0, y0, x1, y1 = _inside(image, box, grow=0)
    trim, middle = (y1 - y0) // 4, (x0 + x1) // 2
    line = image[y0 + trim : y1 - trim, middle:].mean(axis=0)
    line = cv2.blur(line[None], (3, 1), borderType=cv2.BORDER_REPLICATE)[0]
    darkest = int(line[: x1 - middle + max(x1 - x0, 6)].argmin())
    lit = line > (line[darkest] + SEABED) / 2
    if line[darkest] > _SHADOW_CONTRAST * SEABED or not lit[darkest:].any():
        return None
    before = np.flatnonzero(lit[:darkest])
    begins = before[-1] + 1 if len(before) else 0
    return float(middle + begins), float(middle + darkest + lit[darkest:].argmax())


def height_from_shadow(altitude_m: float, begins_m: float, ends_m: float) -> float:
    """By similar triangles in slant range, from the shadow's ends on a flat bed."""
    top, tip = math.hypot(begins_m, altitude_m), math.hypot(ends_m, altitude_m)
    return altitude_m * (tip - top) / tip


def undo_layover(ground_m: float, altitude_m: float, raised_m: float) -> float:
    """The true ground range of an echo from above the bed, which seems nearer than it is."""
    return math.sqrt(ground_m**2 + altitude_m**2 - (altitude_m - raised_m) ** 2)


def _inside(image: np.ndarray, box: np.ndarray, grow: float) -> tuple[int, int, int, int]:
    spare = grow * (box[2:] - box[:2])
    limit = np.array(image.shape[::-1])
    low = np.clip(np.floor(box[:2] - spare), 0, limit - 1).astype(int)
    high = np.clip(np.ceil(box[2:] + spare), low + 1, limit).astype(int)
    return low[0], low[1], high[0], high[1]
