"""Chips of every kind of object, cut as carelessly as people cut them, to train the features."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ..dense import seabed_level
from ..learning.views import near_edge
from ..simulator.bed import log_uniform
from ..simulator.scene import Thing
from ..simulator.shapes import ARTEFACTS, CLUTTER
from ..simulator.tiles import random_thing, render_layer
from ..window import as_window
from .craft import sunken
from .pasting import Ground, lay, stamp, warp
from .scenes import Mix, draw
from .sonars import adjusted, display, resample, water_column
from .sprites import Sprite, from_layer
from .stocks import MINES, Real, chip_grounds

_SEABED = "seabed"
_LARGE = ("ship", "aircraft")  # seen in more detail, and more bent by the boat's motion
_OTHERS: Mix[str] = [
    (0.12, [_SEABED]),
    (0.06, ["body", "body", "car"]),
    (0.14, MINES),
    (0.08, CLUTTER),
    (0.34, ARTEFACTS),
]
CLASSES = [*_LARGE, *dict.fromkeys(kind for _, kinds in _OTHERS for kind in kinds)]

_WINDOW_PX = 128  # `learn` uses larger ones, but training on those gained nothing
_STOCK = 100  # simulated beds at a time
_THINGS = 1500  # on each stock of beds
_USES = 3  # of each thing


def kinds(craft_share: float) -> Mix[str]:
    others = (1 - craft_share) / sum(share for share, _ in _OTHERS)
    return [(craft_share, _LARGE), *((share * others, group) for share, group in _OTHERS)]


def examples(
    real: Real, rng: Generator, craft_share: float = 0.26
) -> Iterator[tuple[np.ndarray, ...]]:
    while True:
        grounds = chip_grounds(rng, real, _STOCK)
        things = (random_thing(rng, str(kind)) for kind in rng.choice(CLUTTER, _STOCK))
        litter = [_small(rng, thing, 16) for thing in things]
        for _ in range(_THINGS):
            kind = draw(rng, kinds(craft_share))
            for sprite in _sprites(rng, kind):
                chip = _chip(rng, draw(rng, grounds), sprite, litter)
                if chip is not None:
                    yield (
                        near_edge(as_window(chip, _WINDOW_PX), 0.04, rng),
                        np.array(CLASSES.index(kind)),
                    )


def _sprites(rng: Generator, kind: str) -> Sequence[Sprite | None]:
    """One for each use of one thing. A craft is seen from a new place each time."""
    if kind == _SEABED:
        return [None] * _USES
    thing = random_thing(rng, kind)
    if kind not in _LARGE:
        return [_small(rng, thing, log_uniform(rng, 26, 130))] * _USES
    pixels_m = (max(thing.size_m[:2]) / log_uniform(rng, 50, 170) for _ in range(_USES))
    return [sunken(rng, thing, pixel_m, overflown=rng.random() < 0.14) for pixel_m in pixels_m]


def _small(rng: Generator, thing: Thing, span_px: float) -> Sprite:
    pixel_m = max(thing.size_m[:2]) / span_px
    return from_layer(render_layer(rng, thing, pixel_m), thing.kind, pixel_m)


def _chip(
    rng: Generator, source: Ground, sprite: Sprite | None, litter: Sequence[Sprite]
) -> np.ndarray | None:
    """None if the object cannot be seen on this ground."""
    span = log_uniform(rng, 26, 130) if sprite is None else np.ptp(sprite.points, axis=0).max()
    large = sprite is not None and sprite.kind in _LARGE
    side = int(np.clip(span * log_uniform(rng, 1.15, 2.6 if large else 4), 64, 230))
    ground, _ = lay(rng, source, side)
    bed = np.maximum(seabed_level(ground), 1e-3)
    if sharp := rng.random() < (0.7 if large else 0.4):  # a good sonar, over a quiet bed
        ground = bed * cv2.pow(np.maximum(ground / bed, 1e-3), rng.uniform(0.25, 1))

    def put(what: Sprite, linear: np.ndarray, spot: np.ndarray, must_show: bool) -> bool:
        middle = (what.points.min(axis=0) + what.points.max(axis=0)) / 2
        affine = np.column_stack([linear, spot * side - linear @ middle])
        return stamp(rng, ground, bed, what, affine, source.contrast, must_show)

    for _ in range(rng.choice([0, 1, 4], p=[0.6, 0.2, 0.2])):
        linear = warp(rng, span / 16 * log_uniform(rng, 0.08, 0.3), 0.1, 0.1)
        put(litter[int(rng.integers(len(litter)))], linear, rng.random(2), False)
    if rng.random() < 0.12:
        ground *= water_column(rng, ground.shape, side * rng.uniform(0, 0.3))
    filled = np.full(2, 0.5)
    if sprite:
        loose = 0.16 if large else 0.06
        linear = warp(rng, 1, loose, loose)
        spot = rng.normal(0.5, 0.12 if rng.random() < 0.15 else 0.05, 2).clip(0.25, 0.75)
        if not put(sprite, linear, spot, True):
            return None
        filled = np.ptp(sprite.points @ linear.T, axis=0) / side + 2 * np.abs(spot - 0.5)
    if sharp:
        return _cut(rng, adjusted(rng, ground, source.gammas), filled)
    gammas = source.gammas[0], source.gammas[1] * 1.2
    return _cut(rng, display(rng, resample(rng, ground), gammas), filled)


def _cut(rng: Generator, image: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Any way up, sometimes with a ruler's line across it, and often trimmed.

    `filled` is the share of its width and height that the object needs.
    """
    side = len(image)
    if rng.random() < 0.05:
        start, end = rng.integers(side, size=(2, 2))
        start[rng.integers(2)] = 0
        cv2.line(image, start.tolist(), end.tolist(), int(rng.choice([0, 200, 255])))
    if rng.random() < 0.5:
        spare = side * (0.95 - filled).clip(0, 0.5) / 2
        (left, top), (right, bottom) = (spare * rng.uniform(0.2, 1, (2, 2))).astype(int)
        image = image[top : side - bottom, left : side - right // 2]  # the shadow is kept
    return np.ascontiguousarray(np.rot90(image, rng.choice(4, p=[0.5, 0.08, 0.34, 0.08])))
