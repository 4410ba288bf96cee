"""Running a detector over a plain image: any size, any pixel size, either side or both."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import cv2
import numpy as np

from ..schemas.cards import Scale
from .boxes import Boxes, suppress
from .detector import Detector
from .yolo import YoloDetector

# Range grows leftward on the port side. "both" is a waterfall with the track down its middle.
Side = Literal["port", "starboard", "both"]

PIECE_PX = 1280  # at the model's pixel size, without the overlap
_MIN_OVERLAP_PX = 160
_BANDS = 8
_SEAM_PX = 8  # neighbouring pieces may disagree this much on where an object's centre is


class _View(NamedTuple):
    """Columns of an image, and whether to mirror them so that range grows rightward."""

    left: int
    right: int
    mirrored: bool


def detect_image(
    detector: Detector,
    image: np.ndarray,
    pixel_m: float,
    side: Side | None = None,
    *,
    threshold: float | None = None,
    overlap: float = 0.2,
) -> Boxes:
    """Suppressed boxes in the image's own pixels, best first, labelled by `list(card.labels)`.

    The image is uint8 grey with rows along the track. Without a side, a waterfall is split at its
    nadir and anything else is read both ways. Without a threshold each label uses its own.
    """
    names = list(detector.card.labels)
    found = []
    views = _views(image, side)
    for scale in _scales(detector, image.shape, pixel_m):
        bars = np.array(
            [
                (label.threshold if threshold is None else threshold)
                if pixel_m <= label.max_resolution_m
                else np.inf
                for label in scale.labels
            ]
        )
        if np.isinf(bars).all():
            continue
        indices = np.array([names.index(label.name) for label in scale.labels])
        for view in views:
            for boxes in _scan_view(detector, scale, image, view, pixel_m):
                boxes = suppress(boxes.take(boxes.confidence >= bars[boxes.label]), overlap)
                found.append(boxes._replace(label=indices[boxes.label]))
    return suppress(Boxes.join(found), overlap)


def too_coarse_for(detector: Detector, pixel_m: float) -> list[str]:
    """The labels that pixels of this size cannot show."""
    labels = (label for scale in _scales(detector, (1, 1), pixel_m) for label in scale.labels)
    return [label.name for label in labels if pixel_m > label.max_resolution_m]


def is_waterfall(image: np.ndarray) -> bool:
    """Whether a dark water column runs down the middle, and each side mirrors the other near it."""
    middle, reach = image.shape[1] // 2, image.shape[1] // 3
    if middle < 64 or len(image) < _BANDS:
        return False
    rows = image[:: len(image) // 512 + 1]
    outward = (rows[:, middle - reach : middle][:, ::-1], rows[:, -middle:][:, :reach])
    # Band by band, because an object is symmetrical in a few rows and the water in all of them.
    sides = np.array([cv2.resize(s, (64, _BANDS), interpolation=cv2.INTER_AREA) for s in outward])
    water = sides.max(axis=0)[:, :32].min(axis=1)
    dark = water < 0.75 * sides[:, :, 4:].max(axis=2).min(axis=0)
    # The steps, such as the transmit pulse and the first echo of the bed, and not slow changes.
    port, starboard = sides[:, :, 3:].astype(float) - sides[:, :, :-3]
    shared = (port * starboard).sum(axis=1)
    alike = shared > 0.6 * np.linalg.norm(port, axis=1) * np.linalg.norm(starboard, axis=1)
    return bool((dark & alike).mean() >= 0.75)


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Averaged where it shrinks and bicubic where it grows, as tiles are."""
    if image.shape == (height, width):
        return np.ascontiguousarray(image)
    method = cv2.INTER_AREA if width * height < image.size else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def echo_box(excess: np.ndarray) -> np.ndarray:
    """The box of the strongest highlight, given each pixel's brightness above the seabed."""
    bright = (excess >= 0.4 * excess.max()).astype(np.uint8)
    if not bright.any():
        return np.array([0, 0, *excess.shape[::-1]])
    gap = np.ones((min(excess.shape) // 16 | 1,) * 2, np.uint8)  # an echo comes in fragments
    _, blobs = cv2.connectedComponents(cv2.dilate(bright, gap))
    strongest = np.bincount(blobs.ravel(), (excess * bright).ravel()).argmax()
    x, y, width, height = cv2.boundingRect(bright * (blobs == strongest))
    return np.array([x, y, x + width, y + height])


def _scales(detector: Detector, shape: tuple[int, ...], pixel_m: float) -> tuple[Scale, ...]:
    if isinstance(detector, YoloDetector) and detector.scale_is_assumed:
        return (detector.scale_for(shape, pixel_m),)
    return detector.card.scales


def _views(image: np.ndarray, side: Side | None) -> list[_View]:
    width = image.shape[1]
    if side == "both" or (side is None and is_waterfall(image)):
        halves = [_View(0, width // 2, True), _View(width // 2, width, False)]
        return [half for half in halves if half.right > half.left]
    ways = (False, True) if side is None else (side == "port",)
    return [_View(0, width, mirrored) for mirrored in ways]


def _scan_view(
    detector: Detector, scale: Scale, image: np.ndarray, view: _View, pixel_m: float
) -> Iterator[Boxes]:
    """The boxes of one piece after another, so that memory does not grow with the image."""
    ground = image[:, view.left : view.right][:, :: -1 if view.mirrored else 1]
    zoom = pixel_m / scale.pixel_m
    reach = int(max(2 * scale.margin_m / scale.pixel_m, _MIN_OVERLAP_PX) / zoom) + 1
    for top, bottom in _spans(ground.shape[0], PIECE_PX / zoom):
        for left, right in _spans(ground.shape[1], PIECE_PX / zoom):
            x, y = max(left - reach, 0), max(top - reach, 0)
            piece = ground[y : bottom + reach, x : right + reach]
            size = np.array(piece.shape[::-1])
            width, height = np.maximum(np.rint(size * zoom), 1).astype(int).tolist()
            (boxes,) = detector.scan([resize(piece, width, height)], scale)
            corners = (boxes.xyxy.reshape(-1, 2, 2) * size / (width, height)).clip(0, size)
            corners += x, y
            centre, slack = corners.mean(axis=1), _SEAM_PX / zoom
            owned = (centre + slack >= (left, top)) & (centre - slack <= (right, bottom))
            solid = corners[:, 1] > corners[:, 0]
            if view.mirrored:
                corners[..., 0] = ground.shape[1] - corners[:, ::-1, 0]
            xyxy = (corners + np.array([view.left, 0])).reshape(-1, 4).astype(np.float32)
            yield boxes._replace(xyxy=xyxy).take((owned & solid).all(axis=1))


def _spans(length: int, most: float) -> list[tuple[int, int]]:
    count = min(int(np.ceil(length / most)), length)
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]
