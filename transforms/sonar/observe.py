"""Tiles are scored, overlaps are suppressed, and what is left is placed on the ground."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ...models.boxes import Boxes, suppress
from ...models.detector import Detector
from ...schemas.cards import Label
from ...schemas.evidence import Detection, Evidence
from ...schemas.settings import Settings
from .assembly import TiledWindow, assemble_tiles
from .measure import echo_size, height_from_shadow, middle_range, shadow_span
from .tiles import WIDE_MARGIN_M, Tile
from .windows import PingWindow

# Neighbouring tiles may place an object on opposite sides of their seam. Each therefore reports a
# little past it, and fusion keeps one of the two.
SEAM_M = 0.3
_FRAGMENT_M = 0.9  # half a body


@dataclass(frozen=True)
class ScoredWindow:
    tiled: TiledWindow
    boxes: list[Boxes]  # for each tile


def observe(window: PingWindow, detector: Detector, settings: Settings) -> Evidence:
    """All that a window shows: the three steps that the Beam transforms take one by one."""
    scored = detect_patches(assemble_tiles(window, settings, detector.card), detector)
    return suppress_overlaps(scored, settings)


def detect_patches(tiled: TiledWindow, detector: Detector) -> ScoredWindow:
    """Scores all the tiles of one scale in one batch."""
    boxes: dict[int, Boxes] = {}
    for scale in detector.card.scales:
        batch = {i: tile.image for i, tile in enumerate(tiled.tiles) if tile.scale == scale}
        if batch:
            boxes.update(zip(batch, detector.scan(list(batch.values()), scale), strict=True))
    return ScoredWindow(tiled, [boxes[index] for index in range(len(tiled.tiles))])


def suppress_overlaps(scored: ScoredWindow, settings: Settings) -> Evidence:
    evidence, detections = scored.tiled.evidence, []
    for tile, boxes in zip(scored.tiled.tiles, scored.boxes, strict=True):
        if len(boxes.confidence):
            for box, confidence, label in _reportable(tile, suppress(boxes, settings.nms_overlap)):
                weak = confidence < (settings.threshold or label.threshold)
                weak |= _is_fragment(tile, box)
                detections.append(
                    _describe(evidence.vessel, tile, box, label.name, confidence, weak)
                )
    return replace(evidence, detections=sorted(detections, key=lambda d: (d.time_us, d.id)))


def _reportable(tile: Tile, boxes: Boxes) -> Iterator[tuple[np.ndarray, float, Label]]:
    """The boxes that are this window's to report, on ground that it could see."""
    swath, knots, pixel_m = tile.swath, tile.knots_m, tile.scale.pixel_m
    for box, confidence, index in zip(*boxes, strict=True):
        label = tile.scale.labels[index]
        near, first, far, last = box * pixel_m + [0, tile.start_m, 0, tile.start_m]
        if tile.scale.margin_m > WIDE_MARGIN_M:  # told until it is well astern, so once it is whole
            ours = last > knots[0] - WIDE_MARGIN_M and first < knots[-1]
        else:
            ours = knots[0] - SEAM_M <= (first + last) / 2 <= knots[-1] + SEAM_M
        # An object's own shadow ends the seen ground, so the whole stretch's reach is what counts.
        visible = far > min(swath.near_m) and near < max(swath.far_m)
        if ours and visible and min(swath.resolution_m) <= label.max_resolution_m:
            yield box, float(confidence), label


def _is_fragment(tile: Tile, box: np.ndarray) -> bool:
    """A small echo at the end of the range may be the tip of a body, but is far oftener a stone."""
    small = (box[2:] - box[:2]).max() * tile.scale.pixel_m < _FRAGMENT_M
    return bool(small and box[2] > tile.image.shape[1] - 1.5)


def _describe(
    vessel: str, tile: Tile, box: np.ndarray, label: str, confidence: float, weak: bool
) -> Detection:
    straight, channel, pixel_m = tile.straight, tile.channel, tile.scale.pixel_m
    x, y = float(box[0] + box[2]) / 2, float(box[1] + box[3]) / 2
    along_m = tile.start_m + y * pixel_m
    altitude = float(straight.altitude_at(along_m))
    row = channel.rows[np.abs(channel.along_m - along_m).argmin()]
    time_us, time_s = (
        int(straight.pings["time_us"][row]),
        straight.course.time_at(np.array(along_m)),
    )
    length, width = echo_size(tile.image, box)
    shadow = height = None
    if span := shadow_span(tile.image, box):
        shadow = round((span[1] - span[0]) * pixel_m, 2)
        height = round(height_from_shadow(altitude, span[0] * pixel_m, span[1] * pixel_m), 2)
    ground = middle_range(x * pixel_m, altitude, height or 0)
    latitude, longitude = tile.ground(np.array(ground / pixel_m), np.array(y))
    identity = f"{time_us} {channel.side} {channel.frequency_khz:.0f} {label} {ground:.2f}"
    identity += f" {latitude:.4f} {longitude:.4f}"  # tells boats apart, whatever they are called
    return Detection(
        id=hashlib.blake2b(identity.encode(), digest_size=8).hexdigest(),
        label=label,
        confidence=round(confidence, 4),
        weak=weak,
        vessel=vessel,
        side=channel.side,
        frequency_khz=tile.swath.frequency_khz,
        time_us=time_us,
        ping=int(straight.pings["number"][row]),
        latitude=round(float(latitude), 9),
        longitude=round(float(longitude), 9),
        heading_deg=round(math.degrees(straight.course.pose_at(time_s)[1]) % 360, 2),
        crab_deg=round(
            math.degrees(np.interp(time_s, straight.course.time_s, straight.course.crab)), 1
        ),
        ground_range_m=round(ground, 2),
        slant_range_m=round(math.hypot(x * pixel_m, altitude), 2),
        altitude_m=round(altitude, 2),
        along_m=round(float(box[3] - box[1]) * pixel_m, 2),
        across_m=round(float(box[2] - box[0]) * pixel_m, 2),
        length_m=round(float(length) * pixel_m, 2),
        width_m=round(float(width) * pixel_m, 2),
        shadow_m=shadow,
        height_m=height,
        cut=bool(box[1] < 1.5 or box[3] > len(tile.image) - 1.5),
    )
