"""Sunken ships and aircraft as sprites. Real ones are seen from any angle, and in any tone."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from ..simulator.render import View, imprint
from ..simulator.scene import Thing
from ..simulator.tiles import Layer, layer_of
from .sonars import water_column
from .sprites import Sprite, bend, from_layer

_LONGEST_SHADOW = 1.2  # in lengths of the craft


def sunken(rng: Generator, thing: Thing, pixel_m: float, overflown: bool = False) -> Sprite:
    """One that is `overflown` lies so near the track that it stands up into the water column."""
    if rng.random() < (0.85 if overflown else 0.25):  # once it is found, lines are run along it
        thing = replace(thing, heading_deg=rng.normal(0, 20) + rng.choice([0, 180]))
    layer, water_px = _seen(rng, thing, pixel_m, overflown)
    sprite = from_layer(_toned(rng, layer), thing.kind, pixel_m)
    if rng.random() < 0.4:
        sprite = _decayed(rng, sprite)
    if rng.random() < 0.3:
        sprite = _scoured(rng, sprite)
    return _in_water(rng, sprite, water_px) if overflown else sprite


def _seen(rng: Generator, thing: Thing, pixel_m: float, overflown: bool) -> tuple[Layer, float]:
    """From steeply above to far off, in slant or ground range, with room round it for a halo.

    Also the layer's column in which the water ends, in slant range.
    """
    radius, height = thing.radius_m, thing.size_m[2]
    altitude = max(radius * log_uniform(rng, 0.7, 4), 1.6 * height)
    if overflown:
        out, slant = max(altitude * rng.uniform(0.05, 0.8), 0.4 * radius), True
    else:
        out, slant = max(altitude * log_uniform(rng, 0.6, 6), 1.1 * radius), rng.random() < 0.5
    squared = max(out - radius, 0) ** 2 + (altitude - height) ** 2 - (not slant) * altitude**2
    start = np.sqrt(max(squared, 0))
    end = np.hypot(out + radius * (1 + 2 * _LONGEST_SHADOW), slant * altitude)
    north, columns = np.arange(-radius, radius, pixel_m), int((end - start) / pixel_m)
    zeros = np.zeros_like(north)
    view = View(
        zeros, north, zeros + np.pi / 2, zeros + altitude, zeros, start, pixel_m, columns, slant
    )
    mark = imprint(replace(thing, east_m=out, north_m=0), view)
    if mark is None:
        return _seen(rng, thing, pixel_m, overflown)
    widths_px = log_uniform(rng, 0.7, 3), log_uniform(rng, 0.7, 1.9)
    margin = 4 + len(north) // 8
    water_px = (altitude - start) / pixel_m - mark.window[1].start + margin
    return layer_of(rng, mark, *widths_px, margin), water_px


def _toned(rng: Generator, layer: Layer) -> Layer:
    """A silted wreck is no brighter than the bed, and a display flattens the glints of any."""
    lit = layer.echo[layer.echo > 0.02 * np.quantile(layer.echo, 0.999)]
    ratio = layer.echo / np.quantile(lit, 0.7)
    flatness = rng.uniform(0.45, 1)
    echo = ratio * (ratio + 0.3) ** (flatness - 1) * log_uniform(rng, 0.6, 9)
    return replace(layer, echo=echo.astype(np.float32))


def _decayed(rng: Generator, wreck: Sprite) -> Sprite:
    """Twisted, partly buried, and ragged with growth and debris."""
    shape, size = wreck.gain.shape, float(np.ptp(wreck.points, axis=0).max())
    across, along = bend(rng, shape, size * rng.uniform(0, 0.03))
    across += blotches(rng, (shape[0], 1), rng.uniform(3, 12)) * rng.uniform(0, 1.2)
    along += blotches(rng, shape, rng.uniform(4, 12)) * rng.uniform(0, 1.2)
    gain = cv2.remap(wreck.gain, across, along, cv2.INTER_LINEAR, borderValue=1)
    cover = cv2.remap(wreck.cover, across, along, cv2.INTER_LINEAR)
    exposed = (blotches(rng, shape, size / 3 + 2) + rng.uniform(1, 2.5)).clip(0, 1)
    patches = np.exp(cover * blotches(rng, shape, size / 6 + 2) * rng.uniform(0, 0.5))
    return replace(wreck, gain=(gain * patches) ** exposed, cover=cover * exposed)


def _scoured(rng: Generator, wreck: Sprite) -> Sprite:
    """The current leaves a ragged halo of other sediment."""
    size = float(np.ptp(wreck.points, axis=0).max())
    halo = cv2.blur(cv2.blur(wreck.cover, (reach := int(size / 8) + 1, reach)), (reach, reach))
    halo = (4 * halo).clip(0, 1) * (1 - wreck.cover)
    tone = rng.normal(0, 0.4) + blotches(rng, halo.shape, size / 3 + 2) * 0.25
    return replace(wreck, gain=wreck.gain * np.exp(halo * tone))


def _in_water(rng: Generator, wreck: Sprite, water_px: float) -> Sprite:
    """Widened, so that the water runs past it on all sides."""
    margin = int(0.7 * max(wreck.gain.shape))
    gain, cover = np.pad(wreck.gain, margin, constant_values=1), np.pad(wreck.cover, margin)
    gain *= np.sqrt(cover + (1 - cover) * water_column(rng, gain.shape, margin + water_px) ** 2)
    return replace(wreck, gain=gain, cover=cover, points=wreck.points + margin)
