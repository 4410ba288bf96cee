"""The training-free detector: a wavelet band-pass at a body's scale, then RMS contrast.

It marks whatever stands out at that scale, rocks and banks included, so its label is `anomaly`.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import pywt

from ..schemas.cards import Label, ModelCard, Scale
from .boxes import Boxes
from .images import echo_box

PIXEL_M = 0.05
_WAVELET = "sym4"
_LEVELS = 5
_KEPT_LEVELS = 3  # the coarsest: features 0.2 to 1.6 m across
_CONTRAST_PX = 31  # a body's length
_SURROUND_PX = 161
_EVEN_CONTRAST = 0.25  # of the seabed's brightness; this contrast has confidence one half


class AnomalyDetector:
    card = ModelCard(
        name="anomaly",
        kind="anomaly",
        scales=(Scale(PIXEL_M, (Label("anomaly", 0.5, 0.4),), margin_m=2.0),),
        floor=0.3,
    )

    def scan(self, images: Sequence[np.ndarray], scale: Scale) -> list[Boxes]:
        return [self._scan(image) for image in images]

    def _scan(self, image: np.ndarray) -> Boxes:
        band = band_pass(image)
        confidence = anomaly_map(band)
        peaks = confidence == cv2.dilate(confidence, np.ones((2 * _CONTRAST_PX + 1,) * 2))
        rows, columns = np.nonzero(peaks & (confidence >= self.card.floor))
        boxes = [
            _echo_near(band, x, y) for x, y in zip(columns.tolist(), rows.tolist(), strict=True)
        ]
        xyxy = np.array(boxes, np.float32).reshape(-1, 4)
        return Boxes(xyxy, confidence[rows, columns], np.zeros(len(rows), np.intp))


def band_pass(image: np.ndarray) -> np.ndarray:
    """What is left of an image without speckle and slow changes, as a share of local brightness."""
    height, width = image.shape
    ground = image.astype(np.float32)
    relative = ground / np.maximum(cv2.blur(ground, (_SURROUND_PX,) * 2), 8)
    # What is the same all along the track is the beam's pattern or the nadir, not an object.
    relative -= np.median(relative[::4], axis=0)
    shortest = (pywt.Wavelet(_WAVELET).dec_len - 1) << _LEVELS
    grown = np.pad(relative, [(0, max(shortest - side, 0)) for side in image.shape], "symmetric")
    trend, *details = pywt.wavedec2(grown, _WAVELET, level=_LEVELS)
    dropped = [tuple(map(np.zeros_like, level)) for level in details[_KEPT_LEVELS:]]
    kept = [np.zeros_like(trend), *details[:_KEPT_LEVELS], *dropped]
    return pywt.waverec2(kept, _WAVELET)[:height, :width]


def anomaly_map(band: np.ndarray) -> np.ndarray:
    """RMS contrast around each pixel, mapped to 0..1. It ranks places; it is not a probability."""
    power = np.maximum(cv2.blur(band * band, (_CONTRAST_PX,) * 2), 0)
    return power / (power + _EVEN_CONTRAST**2)


def _echo_near(band: np.ndarray, x: int, y: int) -> np.ndarray:
    left, top = max(x - _CONTRAST_PX, 0), max(y - _CONTRAST_PX, 0)
    near = band[top : y + _CONTRAST_PX + 1, left : x + _CONTRAST_PX + 1]
    return echo_box(near) + (left, top) * 2
