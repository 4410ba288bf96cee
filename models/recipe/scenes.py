"""Training scenes: any object on any seabed through any sonar, so that no pairing gives it away."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ..dense import SEABED, STRIDE_PX, level, seabed_level
from ..simulator.bed import log_uniform
from .pasting import Ground, inside, lay, reach, stamp, warp
from .sonars import display, resample, smeared
from .sprites import Sprite

SIDE_PX = 160
UNSURE = -1  # the label of an object too cut or too faint to demand or to forbid
_PLAIN_WRECK_PX = 60  # a longer one may be fainter in proportion

T = TypeVar("T")
Mix = Sequence[tuple[float, Sequence[T]]]  # groups, each with its share of the draws


@dataclass(frozen=True)
class Stock:
    """What one scale's scenes are made of."""

    pixel_m: float
    labels: tuple[str, ...]
    grounds: Mix[Ground]
    targets: Mix[Sprite]
    clutter: Mix[Sprite]
    narrow_share: float  # of scenes, cut down as tiles of a short range are


class Scene(NamedTuple):
    levelled: np.ndarray  # SIDE_PX square, filled out with plain seabed
    truth: np.ndarray  # [n, 5]: a box and its label
    real: bool  # its seabed


class _Placed(NamedTuple):
    kind: str
    points: np.ndarray
    real: bool


def draw(rng: Generator, mix: Mix[T]) -> T:
    groups = [group for _, group in mix if group]
    shares = np.cumsum([share for share, group in mix if group])
    group = groups[np.searchsorted(shares, rng.random() * shares[-1])]
    return group[rng.integers(len(group))]


def compose(rng: Generator, stock: Stock) -> Scene:
    source = draw(rng, stock.grounds)
    ground, effigy = lay(rng, source, SIDE_PX)
    if stock.narrow_share > rng.random():
        ground = ground[: rng.integers(30, 2 * SIDE_PX), : rng.integers(30, SIDE_PX)].copy()
    bed = np.maximum(seabed_level(ground), 1e-3)

    placed = [] if effigy is None else [_Placed("body", effigy, True)]
    for _ in range(rng.choice([0, 1, 3, 7], p=[0.4, 0.25, 0.25, 0.1])):
        _paste(rng, ground, bed, draw(rng, stock.clutter), source, stock, placed)
    if effigy is None and rng.random() < 0.12:  # before the targets, so that it rules none out
        ground = smeared(rng, ground)
        bed = np.maximum(seabed_level(ground), 1e-3)
    for _ in range(rng.choice(3, p=[0.8, 0.2, 0] if placed else [0.3, 0.4, 0.3])):
        sprite = draw(rng, stock.targets)
        points = _paste(rng, ground, bed, sprite, source, stock, placed)
        if points is not None:
            placed.append(_Placed(sprite.kind, points, sprite.speckled))

    image = display(rng, resample(rng, ground), source.gammas)
    low, high = _frame(rng, np.array(image.shape[::-1]), placed)
    image, seen = image[low[1] :, low[0] :], high - low
    if rng.random() < 0.7:
        image = image[: seen[1], : seen[0]]
    else:  # the picture ends in black padding, or the tile in unseen ground
        image[seen[1] :] = image[:, seen[0] :] = 0 if rng.random() < 0.6 else image.mean()
    levelled = level(image)
    placed = [target._replace(points=target.points - low) for target in placed]
    truth = _truth(placed, levelled[: seen[1], : seen[0]], stock)

    # Either corner of the picture may meet the network's own padding, as both will in use.
    spare = SIDE_PX - np.array(image.shape[::-1])
    x, y = offset = (spare - spare % STRIDE_PX) * rng.integers(2, size=2)
    canvas = np.full((SIDE_PX, SIDE_PX), SEABED, np.uint8)
    canvas[y : y + image.shape[0], x : x + image.shape[1]] = levelled
    truth[:, :4] += np.tile(offset, 2)
    return Scene(canvas, truth, not source.clean)


def _frame(rng: Generator, size: np.ndarray, placed: Sequence[_Placed]) -> tuple[np.ndarray, ...]:
    """The corners of what the picture shows. Its edges often pass through an effigy."""
    low, high = np.zeros(2, int), size.copy()
    axis, real = int(rng.random() < 0.65), [target for target in placed if target.real]
    if real and rng.random() < 0.4:
        along, share = real[0].points[:, axis], log_uniform(rng, 0.08, 0.7)
        if rng.random() < 0.55:
            high[axis] = np.clip(np.quantile(along, share), 12, size[axis])
        else:
            low[axis] = np.clip(np.quantile(along, 1 - share), 0, size[axis] - 12)
            if rng.random() < 0.25:  # the last tile of a picture may be a thin strip
                high[axis] = min(low[axis] + rng.integers(12, 40), size[axis])
    elif rng.random() < 0.2:
        high[axis] = rng.integers(12, size[axis])
    return low, high


def _paste(
    rng: Generator,
    ground: np.ndarray,
    bed: np.ndarray,
    sprite: Sprite,
    source: Ground,
    stock: Stock,
    targets: Sequence[_Placed],
) -> np.ndarray | None:
    """Draws a sprite clear of targets and of dark ground, and returns its points, if it fits."""
    size = np.array(ground.shape[::-1])
    if sprite.speckled or sprite.kind == "wreck":
        linear = warp(rng, log_uniform(rng, 0.66, 1.4), 0.18, 0.18)
    else:
        linear = warp(rng, log_uniform(rng, 0.9, 1.1), 0.08, 0.06)
    linear *= sprite.pixel_m / stock.pixel_m
    if sprite.kind not in stock.labels and rng.random() < 0.15:
        linear[:, 0] *= -1  # its shadow comes first, as a pit's does
    spot = rng.uniform(0.08, 0.92, 2) * size if rng.random() < 0.7 else rng.random(2) * size
    points = sprite.points @ linear.T
    shift = spot - points.mean(axis=0)
    points += shift

    affine = np.column_stack([linear, shift])
    low, high = reach(sprite, affine, size)
    x, y = points[inside(points, size)].astype(int).T
    if not len(x) or ground[y, x].mean() < 0.55 * bed[y, x].mean() or bed[y, x].mean() < 0.4:
        return None
    if any(inside(other.points - low, high - low).any() for other in targets):
        return None
    drawn = stamp(rng, ground, bed, sprite, affine, source.contrast, sprite.kind in stock.labels)
    return points if drawn else None


def _truth(placed: Sequence[_Placed], levelled: np.ndarray, stock: Stock) -> np.ndarray:
    smooth = cv2.blur(levelled, (3, 3)).astype(np.float32)
    lower, middle, upper = np.percentile(smooth[::5, ::5], [25, 50, 75])
    rows = []
    for kind, points, real in placed:
        visible = points[inside(points, np.array(levelled.shape[::-1]))]
        if not len(visible):
            continue
        x, y = visible.astype(int).T
        brightness = (np.sort(smooth[y, x])[-1 - len(x) // 12] - middle) / (upper - lower + 1)
        share = len(visible) / len(points)
        if kind == "wreck":  # a silted one shows by its shadows, and a long one by its lines
            behind = smooth[y, np.minimum(x + 4, smooth.shape[1] - 1)]
            darkness = (middle - np.sort(behind)[len(x) // 6]) / (upper - lower + 1)
            length = np.ptp(visible, axis=0).max() / _PLAIN_WRECK_PX
            brightness = max(brightness, 0.7 * darkness) * max(length, 1)
        if real:  # a part of an effigy counts if it is bright
            sure = (share > 0.4 and brightness > 0.8) or (share > 0.07 and brightness > 1.6)
        else:  # a mine-like shape cannot be told from a stone, or from another, by a part of it
            sure = share > (0.3 if kind == stock.labels[0] else 0.7) and brightness > 1.2
        label = stock.labels.index(kind) if sure else UNSURE
        rows.append([*visible.min(axis=0), *(visible.max(axis=0) + 1), label])
    return np.array(rows, np.float32).reshape(-1, 5)
