"""An object's size from its echo, and its height from its shadow."""

import math

import cv2
import numpy as np

from .gain import SEABED

_UNLIT_M = 0.15  # how far a body's middle lies behind its echo's, in simulation
_SHADOW_CONTRAST = 0.8  # a shadow is at least this much darker than the bed


def echo_size(image: np.ndarray, box: np.ndarray) -> tuple[float, float]:
    """Length and width in pixels of the bright part of a box, along its own axes."""
    x0, y0, x1, y1 = _inside(image, box, grow=0.3)
    patch = cv2.GaussianBlur(image[y0:y1, x0:x1], (5, 5), 1)
    peak = float(np.sort(patch, axis=None)[int(0.98 * patch.size)])
    bright = (patch > (SEABED + peak) / 2).astype(np.uint8)
    if peak < 1.15 * SEABED:
        return max(box[2] - box[0], box[3] - box[1]), min(box[2] - box[0], box[3] - box[1])
    parts = cv2.connectedComponents(cv2.dilate(bright, None))[1] * bright
    weights = np.bincount(parts.ravel(), patch.ravel() - float(SEABED))[1:]
    solid = np.append(False, weights >= 0.12 * weights.max())  # limbs count, and speckle does not
    hull = cv2.convexHull(cv2.findNonZero(solid[parts].astype(np.uint8))).reshape(-1, 2)
    length = np.sqrt(np.square(hull[:, None] - hull).sum(axis=2).max())
    return float(length) + 1, min(cv2.minAreaRect(hull)[1]) + 1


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


def middle_range(echo_m: float, altitude_m: float, height_m: float) -> float:
    """The ground range of an object's middle, from that of its echo.

    The echo comes from above the bed, which makes it seem nearer, and from the lit side alone.
    """
    unlaid = math.sqrt(echo_m**2 + altitude_m**2 - (altitude_m - height_m / 2) ** 2)
    return unlaid + min(height_m / 2, _UNLIT_M)


def _inside(image: np.ndarray, box: np.ndarray, grow: float) -> tuple[int, int, int, int]:
    spare = grow * (box[2:] - box[:2])
    limit = np.array(image.shape[::-1])
    low = np.clip(np.floor(box[:2] - spare), 0, limit - 1).astype(int)
    high = np.clip(np.ceil(box[2:] + spare), low + 1, limit).astype(int)
    return low[0], low[1], high[0], high[1]
