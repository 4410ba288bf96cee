"""Objects without a seabed, to paste on any: real effigies, simulated solids and crude sketches."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..dense import seabed_level
from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from ..simulator.tiles import Layer, render_layer
from .sdvd import PIXEL_M, Tile


@dataclass(frozen=True)
class Sprite:
    kind: str
    pixel_m: float
    gain: np.ndarray  # amplitude as a share of the seabed's: above one in the echo, below in shadow
    cover: np.ndarray  # how far the object hides the seabed's own features
    points: np.ndarray  # [n, 2] pixel centres in the echo, from which a cut box is worked out
    speckled: bool = False  # a real echo brings its own grain


def points_of(mask: np.ndarray) -> np.ndarray:
    points = cv2.findNonZero(mask.astype(np.uint8)).reshape(-1, 2)
    return points[:: len(points) // 400 + 1].astype(np.float32)


def simulated(rng: Generator, kind: str, pixel_m: float) -> Sprite:
    return from_layer(render_layer(rng, kind, pixel_m), kind, pixel_m)


def from_layer(layer: Layer, kind: str, pixel_m: float) -> Sprite:
    x0, y0, x1, y1 = np.maximum(layer.box, 0).astype(int)
    inside = np.zeros(layer.echo.shape, bool)
    inside[y0 : y1 + 1, x0 : x1 + 1] = True
    echo = np.where(inside, layer.echo, 0)
    points = points_of(echo >= min(0.1, 0.3 * echo.max()))
    power = np.maximum(layer.shade + layer.echo, 1e-3)
    return Sprite(kind, pixel_m, np.sqrt(power), (layer.echo / power).clip(0, 1), points)


def cut_out(tile: Tile) -> Sprite:
    """The effigy with its own shadow, and without the rope that leads to it."""
    ratio, mask = _surroundings(tile, right_px=110)
    cover = _feathered(mask)
    behind = cv2.dilate(np.maximum.accumulate(mask, axis=1), np.ones((13, 1), np.uint8))
    smooth = cv2.GaussianBlur(ratio, (0, 0), 1.3)
    smooth /= np.median(smooth[mask == 0])
    darkness = ((0.85 - smooth) / 0.2).clip(0, 1) * cv2.blur(behind.astype(np.float32), (5, 5))
    shade = 1 + darkness * (smooth - 1)
    return Sprite("body", PIXEL_M, shade + cover * (ratio - shade), cover, points_of(mask), True)


def turned(rng: Generator, tile: Tile) -> Sprite:
    """The effigy's echo bent into another pose and heading, under a new shadow."""
    ratio, mask = _surroundings(tile, right_px=8)
    side = int(1.1 * np.hypot(*mask.shape))
    middle = np.array(mask.shape[::-1]) / 2
    turn = cv2.getRotationMatrix2D(middle, rng.uniform(0, 360), 1)
    turn[:, 2] += side / 2 - middle
    ratio = cv2.warpAffine(ratio, turn, (side + 70, side), flags=cv2.INTER_CUBIC, borderValue=1)
    mask = cv2.warpAffine(mask, turn, (side + 70, side))
    bent = bend(rng, mask.shape, rng.uniform(0, 3.5))
    ratio = cv2.remap(ratio, *bent, cv2.INTER_CUBIC, borderValue=1)
    mask = cv2.remap(mask, *bent, cv2.INTER_NEAREST)
    raised = np.exp(rng.uniform(0.3, 1) * blotches(rng, mask.shape, 25))
    shade = _shadow(rng, mask, (raised * log_uniform(rng, 2, 30)).clip(0, 70))
    cover = _feathered(mask)
    return Sprite("body", PIXEL_M, shade + cover * (ratio - shade), cover, points_of(mask), True)


def sketched(rng: Generator, kind: str, pixel_m: float) -> Sprite:
    """A bright shape and a swept shadow, so that size and outline count for more than rendering."""
    if kind == "body":
        length_m, width_m = rng.uniform((1.45, 0.3), (2.0, 0.75))
    elif kind == "wreck":
        length_m = log_uniform(rng, 8, 50)
        width_m = length_m / rng.uniform(2.5, 6)
    else:
        length_m = log_uniform(rng, 0.15, 1.0) if rng.random() < 0.85 else rng.uniform(2.4, 4)
        width_m = length_m * rng.uniform(0.6, 1)
    length, width = length_m / pixel_m, max(width_m / pixel_m, 2)
    reach = min(width * log_uniform(rng, 0.5, 3 if kind == "wreck" else 7), 100)

    side = int(1.2 * length) + 10
    y, x = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2 + int(reach)]
    heading = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)], p=[0.1, 0.2, 0.7])
    along = (x * np.cos(heading) + y * np.sin(heading)) * 2 / length
    across = (y * np.cos(heading) - x * np.sin(heading)) * 2 / width
    squareness = rng.choice([2, 2, 3, 8])
    radius = (np.abs(along) ** squareness + np.abs(across) ** squareness).astype(np.float32)
    radius += blotches(rng, radius.shape, length / 2 + 2).clip(-2, 2) * rng.choice([0, 0, 0.2])
    mask = (radius <= max(1, radius.min())).astype(np.uint8)

    dome = np.sqrt((1 - radius).clip(0))
    shade = _shadow(rng, mask, reach * (dome if rng.random() < 0.5 else mask))
    bright = (log_uniform(rng, 1.6, 5) - 1) * (dome if rng.random() < 0.4 else mask) + 1
    bright = bright * np.exp(blotches(rng, mask.shape, width) * rng.choice([0, 0.15, 0.35]))
    cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), rng.uniform(0.3, 1.2))
    gain = (shade + cover * (bright - shade)).astype(np.float32)
    return Sprite(kind, pixel_m, gain, cover, points_of(mask))


def patch(rng: Generator, pixel_m: float) -> Sprite:
    """Coarser sediment or a low crust: a little brighter than the bed, and with no shadow."""
    size = log_uniform(rng, 0.7, 4) / pixel_m
    side = int(1.5 * size) + 6
    y, x = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
    radius = (
        np.hypot(x * rng.uniform(1, 2.5), y * rng.uniform(1, 2.5)).astype(np.float32) * 2 / size
    )
    ragged = radius + blotches(rng, radius.shape, size / rng.uniform(1, 3)).clip(-1, 2) * 0.45
    mask = ragged <= max(1, ragged.min())
    cover = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), rng.uniform(0.6, 2.5))
    return Sprite("patch", pixel_m, 1 + cover * log_uniform(rng, 0.2, 1.2), cover, points_of(mask))


def _surroundings(tile: Tile, right_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The ratio to the seabed and the mask, in a window round the effigy."""
    assert tile.mask is not None
    image = tile.image.astype(np.float32)
    ratio = image / np.maximum(seabed_level(image), 1)
    x0, y0, x1, y1 = tile.boxes[0].astype(int)
    window = np.s_[max(y0 - 8, 0) : y1 + 8, max(x0 - 8, 0) : x1 + right_px]
    ratio, mask = ratio[window], tile.mask[window]
    return ratio / np.median(ratio[mask == 0]), mask


def bend(rng: Generator, shape: tuple[int, ...], reach_px: float) -> tuple[np.ndarray, ...]:
    """Maps for `cv2.remap` that move each pixel smoothly."""
    return tuple(
        grid + reach_px * cv2.resize(rng.standard_normal((5, 6), np.float32), shape[::-1])
        for grid in np.indices(shape, np.float32)[::-1]
    )


def _feathered(mask: np.ndarray) -> np.ndarray:
    grown = cv2.dilate(mask, np.ones((3, 3), np.uint8))
    return cv2.GaussianBlur(grown.astype(np.float32), (0, 0), 1)


def _shadow(rng: Generator, mask: np.ndarray, length_px: np.ndarray) -> np.ndarray:
    columns = np.arange(mask.shape[1])
    dark = np.maximum.accumulate(mask * (columns + length_px), axis=1) > columns
    soft = cv2.GaussianBlur(dark.astype(np.float32), (0, 0), rng.uniform(0.4, 1.5))
    return 1 - soft * np.float32(rng.uniform(0.45, 0.97))
