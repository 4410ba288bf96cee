"""Laying out a piece of seabed, and drawing objects on it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from .sonars import grain
from .sprites import Sprite


@dataclass(frozen=True)
class Ground:
    image: np.ndarray
    zooms: tuple[float, float]  # the range of scene pixels for each of its own
    gammas: tuple[float, float] = (0.65, 1.55)  # tone curves that still look like some sonar
    contrast: float = 1.0  # its values go as amplitude to this power
    clean: bool = False  # simulated, and still without speckle
    effigy: np.ndarray | None = None  # the points of one that lies in it


def warp(rng: Generator, zoom: float, stretch: float, lean: float) -> np.ndarray:
    """A linear map that keeps shadows falling to the right."""
    along = zoom * np.exp(rng.normal(0, stretch)) * rng.choice([-1, 1])
    return np.array([[zoom, along * rng.normal(0, lean)], [zoom * rng.normal(0, lean / 4), along]])


def lay(rng: Generator, source: Ground, side: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A window on some ground with a mean of one, and where its effigy has gone."""
    size = np.array(source.image.shape[::-1])
    effigy = source.effigy
    linear = warp(rng, log_uniform(rng, *source.zooms), 0.15, 0.15 if effigy is None else 0.1)
    if effigy is None and rng.random() < 0.15:  # an image of unknown side is read both ways
        linear[:, 0] *= -1
    extent = np.abs(linear.diagonal()) * size
    # Bare ground is mirrored to fill the scene. An effigy must not be.
    window = np.full(2, side) if effigy is None else np.minimum(extent, side).astype(int)
    for _ in range(20):
        slack = np.maximum(extent - window, 0) / 2
        shift = (
            window / 2 - linear @ size / 2 + (1.2 * rng.uniform(-slack, slack)).clip(-slack, slack)
        )
        points = None if effigy is None else effigy @ linear.T + shift
        if points is None or inside(points, window).mean() > 0.3:
            break
    affine = np.column_stack([linear, shift])
    ground = cv2.warpAffine(source.image, affine, window.tolist(), borderMode=cv2.BORDER_REFLECT)
    ground = ground.astype(np.float32)
    ground /= cv2.mean(ground)[0] + 1e-3
    if source.clean:
        ground *= grain(rng, ground.shape, log_uniform(rng, 0.12, 1))
    return ground, points


def reach(sprite: Sprite, affine: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the part of a picture that a sprite would change."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * sprite.gain.shape[::-1]
    corners = corners @ affine[:, :2].T + affine[:, 2]
    return corners.min(axis=0).clip(0, size).astype(int), corners.max(axis=0).clip(0, size).astype(
        int
    )


def stamp(
    rng: Generator,
    ground: np.ndarray,
    bed: np.ndarray,
    sprite: Sprite,
    affine: np.ndarray,
    contrast: float,
    must_show: bool,
) -> bool:
    """Draws a sprite on ground whose level is `bed`, unless it misses or would be lost there."""
    low, high = reach(sprite, affine, np.array(ground.shape[::-1]))
    if (high - low).min() < 2:
        return False
    affine, shape = np.column_stack([affine[:, :2], affine[:, 2] - low]), (high - low).tolist()
    gain = cv2.warpAffine(sprite.gain, affine, shape, borderValue=1)
    cover = cv2.warpAffine(sprite.cover, affine, shape)
    window = np.s_[low[1] : high[1], low[0] : high[0]]
    under, surface = ground[window], bed[window]
    if not sprite.speckled:  # it borrows the grain of the ground that it hides
        mottle = blotches(rng, gain.shape, rng.uniform(4, 12)) * log_uniform(rng, 0.04, 0.5)
        surface = surface * (under + 0.02) / (cv2.blur(under, (7, 7)) + 0.02)
        gain = gain * np.exp(cover * mottle)
    gain = cv2.pow(np.maximum(gain, 0.01), contrast * rng.uniform(0.85, 1.35))
    if must_show and _lost_in(under / bed[window], gain):
        return False
    ground[window] = (under + cover * (surface - under)) * gain
    return True


def inside(points: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= 0) & (points < size)).all(axis=1))


def _lost_in(ground: np.ndarray, gain: np.ndarray) -> bool:
    """Whether a target is fainter than the ground's own relief. To demand it teaches guessing."""
    relief, mark = (np.abs(np.log(cv2.blur(x, (5, 5)) + 0.1) - 0.1) for x in (ground, gain))
    return bool(np.sort(mark, axis=None)[-60:].mean() < 2.2 * relief.mean())
