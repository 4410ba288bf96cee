"""Training scenes: any object on any seabed through any sonar, so that no pairing gives it away."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ..dense import SEABED, STRIDE_PX, level, seabed_level
from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from .sonars import display, grain, resample
from .sprites import Sprite

SIDE_PX = 160
UNSURE = -1  # the label of an object too cut or too faint to demand or to forbid

T = TypeVar("T")
Mix = Sequence[tuple[float, Sequence[T]]]  # groups, each with its share of the draws


@dataclass(frozen=True)
class Ground:
    image: np.ndarray
    zooms: tuple[float, float]  # the range of scene pixels for each of its own
    gammas: tuple[float, float] = (0.65, 1.55)  # tone curves that still look like some sonar
    contrast: float = 1.0  # its values go as amplitude to this power
    clean: bool = False  # simulated, and still without speckle
    effigy: np.ndarray | None = None  # the points of one that lies in it


@dataclass(frozen=True)
class Stock:
    """What one scale's scenes are made of."""

    pixel_m: float
    labels: tuple[str, ...]
    grounds: Mix[Ground]
    targets: Mix[Sprite]
    clutter: Mix[Sprite]
    zoom: float | None  # of the verifier's chips; see `dense.Stage`
    share: float  # of the verifier's training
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
    ground, effigy = _lay(rng, source)
    if stock.narrow_share > rng.random():
        ground = ground[: rng.integers(30, 2 * SIDE_PX), : rng.integers(30, SIDE_PX)].copy()
    if source.clean:
        ground *= grain(rng, ground.shape, log_uniform(rng, 0.12, 1))
    bed = np.maximum(seabed_level(ground), 1e-3)

    placed = [] if effigy is None else [_Placed("body", effigy, True)]
    for _ in range(rng.choice([0, 1, 3, 7], p=[0.4, 0.25, 0.25, 0.1])):
        _paste(rng, ground, bed, draw(rng, stock.clutter), source, stock, placed)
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


def _warp(rng: Generator, zoom: float, stretch: float, lean: float) -> np.ndarray:
    """A linear map that keeps shadows falling to the right."""
    along = zoom * np.exp(rng.normal(0, stretch)) * rng.choice([-1, 1])
    return np.array([[zoom, along * rng.normal(0, lean)], [zoom * rng.normal(0, lean / 4), along]])


def _lay(rng: Generator, source: Ground) -> tuple[np.ndarray, np.ndarray | None]:
    """A window on some ground with a mean of one, and where its effigy has gone."""
    size = np.array(source.image.shape[::-1])
    effigy = source.effigy
    linear = _warp(rng, log_uniform(rng, *source.zooms), 0.15, 0.15 if effigy is None else 0.04)
    if effigy is None and rng.random() < 0.15:  # an image of unknown side is read both ways
        linear[:, 0] *= -1
    extent = np.abs(linear.diagonal()) * size
    # Bare ground is mirrored to fill the scene. An effigy must not be.
    window = np.full(2, SIDE_PX) if effigy is None else np.minimum(extent, SIDE_PX).astype(int)
    for _ in range(20):
        slack = np.maximum(extent - window, 0) / 2
        shift = (
            window / 2 - linear @ size / 2 + (1.2 * rng.uniform(-slack, slack)).clip(-slack, slack)
        )
        points = None if effigy is None else effigy @ linear.T + shift
        if points is None or _inside(points, window).mean() > 0.3:
            break
    warp = np.column_stack([linear, shift])
    ground = cv2.warpAffine(source.image, warp, window.tolist(), borderMode=cv2.BORDER_REFLECT)
    ground = ground.astype(np.float32)
    return ground / (cv2.mean(ground)[0] + 1e-3), points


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
        linear = _warp(rng, log_uniform(rng, 0.66, 1.4), 0.18, 0.18)
    else:
        linear = _warp(rng, log_uniform(rng, 0.9, 1.1), 0.08, 0.06)
    linear *= sprite.pixel_m / stock.pixel_m
    if sprite.kind not in stock.labels and rng.random() < 0.15:
        linear[:, 0] *= -1  # its shadow comes first, as a pit's does
    spot = rng.uniform(0.08, 0.92, 2) * size if rng.random() < 0.7 else rng.random(2) * size
    points = sprite.points @ linear.T
    shift = spot - points.mean(axis=0)
    points += shift

    corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * sprite.gain.shape[::-1]) @ linear.T
    low, high = (f(corners + shift, axis=0).clip(0, size).astype(int) for f in (np.min, np.max))
    x, y = points[_inside(points, size)].astype(int).T
    if not len(x) or (high - low).min() < 2 or ground[y, x].mean() < 0.55 * bed[y, x].mean():
        return None
    if bed[y, x].mean() < 0.4 or any(
        _inside(other.points - low, high - low).any() for other in targets
    ):
        return None

    warp, shape = np.column_stack([linear, shift - low]), (high - low).tolist()
    gain = cv2.warpAffine(sprite.gain, warp, shape, borderValue=1)
    cover = cv2.warpAffine(sprite.cover, warp, shape)
    window = np.s_[low[1] : high[1], low[0] : high[0]]
    under, surface = ground[window], bed[window]
    if not sprite.speckled:  # it borrows the grain of the ground that it hides
        mottle = blotches(rng, gain.shape, rng.uniform(4, 12)) * log_uniform(rng, 0.04, 0.5)
        surface = surface * (under + 0.02) / (cv2.blur(under, (7, 7)) + 0.02)
        gain = gain * np.exp(cover * mottle)
    gain = cv2.pow(np.maximum(gain, 0.01), source.contrast * rng.uniform(0.85, 1.35))
    if sprite.kind in stock.labels and _lost_in(under / bed[window], gain):
        return None
    ground[window] = (under + cover * (surface - under)) * gain
    return points


def _lost_in(ground: np.ndarray, gain: np.ndarray) -> bool:
    """Whether a target is fainter than the ground's own relief. To demand it teaches guessing."""
    relief, mark = (np.abs(np.log(cv2.blur(x, (5, 5)) + 0.1) - 0.1) for x in (ground, gain))
    return bool(np.sort(mark, axis=None)[-60:].mean() < 2.2 * relief.mean())


def _inside(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= 0) & (points < size)).all(axis=1))


def _truth(placed: Sequence[_Placed], levelled: np.ndarray, stock: Stock) -> np.ndarray:
    smooth = cv2.blur(levelled, (3, 3)).astype(np.float32)
    lower, middle, upper = np.percentile(smooth[::5, ::5], [25, 50, 75])
    rows = []
    for kind, points, real in placed:
        visible = points[_inside(points, np.array(levelled.shape[::-1]))]
        if not len(visible):
            continue
        x, y = visible.astype(int).T
        brightness = (np.sort(smooth[y, x])[-1 - len(x) // 12] - middle) / (upper - lower + 1)
        share = len(visible) / len(points)
        if real:  # a part of an effigy counts if it is bright
            sure = (share > 0.4 and brightness > 0.8) or (share > 0.07 and brightness > 1.6)
        else:  # a mine-like shape cannot be told from a stone, or from another, by a part of it
            sure = share > (0.3 if kind == stock.labels[0] else 0.7) and brightness > 1.2
        label = stock.labels.index(kind) if sure else UNSURE
        rows.append([*visible.min(axis=0), *(visible.max(axis=0) + 1), label])
    return np.array(rows, np.float32).reshape(-1, 5)
