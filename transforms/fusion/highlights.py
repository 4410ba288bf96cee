"""Finds landmarks in a swath's picture: anything bright that casts a shadow.

A good detector ignores rocks, yet rocks are what two passes most often have in common.
"""

import cv2
import numpy as np

_MOST = 3  # in one swath
_LEAST_STRENGTH = 4.0  # standard deviations of the bed's own contrast
_COLUMNS = 300


def find_highlights(
    image: np.ndarray, pixel_m: float, near_m: float, far_m: float
) -> list[tuple[float, float, float]]:
    """The strongest few: how far down the image (0 to 1), the ground range, and the strength."""
    step = max(round(max(0.1, far_m / _COLUMNS) / pixel_m), 1)
    first = int(near_m / pixel_m)
    rows, columns = len(image) // step, (min(int(far_m / pixel_m), image.shape[1]) - first) // step
    if rows < 12 or columns < 24:
        return []
    seen = image[: rows * step, first : first + columns * step]
    small = cv2.resize(seen, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    small = np.sqrt(small)  # shadows are faint beside echoes on a linear scale
    echo = _standard(cv2.blur(small, (3, 3))[2:-2, :-5])
    shadow = -_standard(cv2.blur(small, (5, 3))[2:-2, 5:])
    # The weaker half counts double, so that neither a bright patch nor a dark one does alone.
    strength = (echo + shadow + np.minimum(echo, shadow)) / 2
    found = []
    for _ in range(_MOST):
        _, peak, _, (x, y) = cv2.minMaxLoc(strength)
        if peak < _LEAST_STRENGTH:
            break
        strength[max(y - 12, 0) : y + 13, max(x - 12, 0) : x + 13] = 0
        down = (y + 2.5) * step / len(image)
        found.append((round(down, 3), round((first + (x + 2) * step) * pixel_m, 2), round(peak, 1)))
    return found


def _standard(values: np.ndarray) -> np.ndarray:
    """In standard deviations of the bed, which objects on it hardly change."""
    centred = values - cv2.mean(values)[0]
    return centred / max(1.25 * cv2.norm(centred, cv2.NORM_L1) / centred.size, 0.02)
