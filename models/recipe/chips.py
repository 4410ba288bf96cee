"""Chips of every kind of object, cut as carelessly as people cut them, to train the features."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ..dense import seabed_level
from ..learning.views import near_edge
from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from ..simulator.shapes import ARTEFACTS, CLUTTER
from ..simulator.tiles import random_thing, render_layer
from ..window import as_window
from .craft import sunken
from .pasting import Ground, lay, stamp, warp
from .scenes import Mix, draw
from .sonars import display, resample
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
_SPRITES = 1500  # on each stock of beds
_USES = 3  # of each sprite


def examples(
    real: Real, rng: Generator, craft_share: float = 0.26
) -> Iterator[tuple[np.ndarray, ...]]:
    while True:
        grounds = chip_grounds(rng, real, _STOCK)
        litter = [_sprite(rng, str(kind), 16) for kind in rng.choice(CLUTTER, _STOCK)]
        for _ in range(_SPRITES):
            kind = draw(rng, [(1, _LARGE)] if rng.random() < craft_share else _OTHERS)
            span_px = log_uniform(rng, 26, 130) * (1.45 if kind in _LARGE else 1)
            sprite = None if kind == _SEABED else _sprite(rng, kind, span_px)
            for _ in range(_USES):
                chip = _chip(rng, draw(rng, grounds), sprite, litter)
                if chip is not None:
                    yield (
                        near_edge(as_window(chip, _WINDOW_PX), 0.04, rng),
                        np.array(CLASSES.index(kind)),
                    )


def _sprite(rng: Generator, kind: str, span_px: float) -> Sprite:
    thing = random_thing(rng, kind)
    pixel_m = max(thing.size_m[:2]) / span_px
    if kind in _LARGE:
        return sunken(rng, thing, pixel_m)
    return from_layer(render_layer(rng, thing, pixel_m), kind, pixel_m)


def _chip(
    rng: Generator, source: Ground, sprite: Sprite | None, litter: Sequence[Sprite]
) -> np.ndarray | None:
    """None if the object cannot be seen on this ground."""
    span = log_uniform(rng, 26, 130) if sprite is None else np.ptp(sprite.points, axis=0).max()
    side = int(np.clip(span * log_uniform(rng, 0.95, 4), 64, 210))
    ground, _ = lay(rng, source, side)
    bed = np.maximum(seabed_level(ground), 1e-3)

    def put(what: Sprite, linear: np.ndarray, spot: np.ndarray, must_show: bool) -> bool:
        middle = (what.points.min(axis=0) + what.points.max(axis=0)) / 2
        affine = np.column_stack([linear, spot * side - linear @ middle])
        return stamp(rng, ground, bed, what, affine, source.contrast, must_show)

    for _ in range(rng.choice([0, 1, 4], p=[0.6, 0.2, 0.2])):
        linear = warp(rng, span / 16 * log_uniform(rng, 0.08, 0.4), 0.1, 0.1)
        put(litter[int(rng.integers(len(litter)))], linear, rng.random(2), False)
    if sprite:
        loose = 0.2 if sprite.kind in _LARGE else 0.06
        if not put(sprite, warp(rng, 1, loose, loose), rng.normal(0.5, 0.06, 2), True):
            return None
    if rng.random() < 0.12:
        _water_column(rng, ground)
    return _cut(
        rng, display(rng, resample(rng, ground), (source.gammas[0], source.gammas[1] * 1.2))
    )


def _water_column(rng: Generator, ground: np.ndarray) -> None:
    """Dark water, then the bright first return."""
    side = len(ground)
    edge = side * rng.uniform(0, 0.3) + blotches(rng, (side, 1), 60) * rng.uniform(0, 4)
    beyond = np.arange(side, dtype=np.float32) - edge
    bright = 1 + rng.uniform(0, 2) * np.exp(-np.abs(beyond) / rng.uniform(2, 30))
    ground *= np.where(beyond < 0, rng.uniform(0.02, 0.4), bright)


def _cut(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Any way up, not always square, and sometimes with a ruler's line across it."""
    side = len(image)
    if rng.random() < 0.05:
        start, end = rng.integers(side, size=(2, 2))
        start[rng.integers(2)] = 0
        cv2.line(image, start.tolist(), end.tolist(), int(rng.choice([0, 200, 255])))
    image = np.rot90(image, rng.choice(4, p=[0.55, 0.06, 0.33, 0.06]))
    if rng.random() < 0.35:
        trim = int(side * rng.uniform(0, 0.22))
        image = image[:, trim : side - trim] if rng.random() < 0.6 else image[trim : side - trim]
    return np.ascontiguousarray(image)
