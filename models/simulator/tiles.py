"""Labelled training tiles, drawn directly in ground pixels from widely varied sonars and beds.

Rows run along the track and range grows rightward, so shadows fall to the right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from .bed import log_uniform, random_bed
from .noise import blotches, speckle
from .render import Imprint, View, bed_power, imprint, spread_beam, stamp_all
from .scene import Thing, random_clutter
from .shapes import CLUTTER

BED_LEVEL = 80  # the mean of a tile whose gain is flat
_FINE_PIXEL_M = 0.06  # coarser tiles show larger beds and clutter, seen from higher up


@dataclass(frozen=True)
class Tile:
    image: np.ndarray  # uint8
    power: np.ndarray  # the same without blur, speckle or noise; float32, the bed near one
    boxes: np.ndarray  # float32 [n, 4]: x0, y0, x1, y1 round each echo, cut to the image
    labels: list[str]
    visible: np.ndarray  # the share of each box that is inside the image
    contrast: np.ndarray  # RMS change that each object makes, over its echo and shadow; bed = 1


@dataclass(frozen=True)
class Layer:
    """One object without a bed. In power, a picture becomes `picture * shade + echo * bed`."""

    shade: np.ndarray
    echo: np.ndarray
    box: np.ndarray  # x0, y0, x1, y1 in the layer


def _random_view(rng: Generator, pixel_m: float, shape: tuple[int, int], height_m: float) -> View:
    """A northward track that surges and yaws a little, looking east."""
    rows, columns = shape
    altitude_m = max(log_uniform(rng, 1.2, 10) * max(pixel_m / 0.12, 1), 1.8 * height_m)
    middle_m = altitude_m * log_uniform(rng, 0.9, 9)
    start_m = max(middle_m - columns * pixel_m / 2, 0.15 * altitude_m)
    surge, yaw = (blotches(rng, (rows, 1), rng.uniform(60, 300))[:, 0] for _ in range(2))
    steps = pixel_m * np.exp(rng.normal(0, 0.1) + surge * rng.uniform(0, 0.1))
    swing = (
        (yaw - yaw.mean()) * log_uniform(rng, 0.1, 2.5) * pixel_m / (start_m + columns * pixel_m)
    )
    zeros = np.zeros(rows)
    north = np.cumsum(steps, dtype=np.float64)
    return View(
        zeros,
        north,
        np.pi / 2 + swing + zeros,
        zeros + altitude_m,
        zeros,
        start_m,
        pixel_m,
        columns,
        False,
    )


def random_thing(rng: Generator, kind: str) -> Thing:
    if kind in CLUTTER:
        return random_clutter(rng, 0, 0, kind)
    seed, strength = int(rng.integers(2**31)), log_uniform(rng, 0.6, 6)
    if kind in ("wreck", "ship", "aircraft"):
        strength /= 3
    return Thing(kind, 0, 0, rng.uniform(0, 360), seed, strength=strength)


def _placed(thing: Thing, view: View, column: float, row: float) -> Thing:
    """The thing where its echo falls near a pixel, allowing for layover."""
    altitude_m, flat_m = view.altitude_m[0], view.start_m + column * view.step_m
    ground_m = np.sqrt(flat_m**2 + altitude_m**2 - (altitude_m - thing.size_m[2] / 2) ** 2)
    north_m = np.interp(row, np.arange(len(view.north_m)), view.north_m)
    return replace(thing, east_m=float(ground_m), north_m=float(north_m))


def _blurred(power: np.ndarray, beam_px: float, pulse_px: float) -> np.ndarray:
    power = spread_beam(power, 0.8 * beam_px, 1.2 * beam_px)
    return cv2.GaussianBlur(power, (2 * int(pulse_px) + 3, 1), pulse_px / 2.355)


def _develop(rng: Generator, power: np.ndarray, pixel_m: float) -> np.ndarray:
    """Echo power as some sonar and its display would show it."""
    rows, columns = power.shape
    coarse = min(0.04 / pixel_m, 1) ** 0.5
    beam_px, pulse_px = log_uniform(rng, 1, 1 + 5 * coarse), log_uniform(rng, 0.8, 1 + 2 * coarse)
    power = _blurred(power, beam_px, pulse_px)
    floor = np.geomspace(near := log_uniform(rng, 0.005, 0.25), near * rng.uniform(1, 4), columns)
    image = cv2.sqrt(power + floor.astype(np.float32))
    grain = (rng.uniform(1, max(0.7 * beam_px, 1.8)), pulse_px * rng.uniform(0.9, 1.5))
    depth = rng.uniform(0.25, 1.1) * coarse**0.5
    image *= np.maximum(speckle(rng, power.shape, grain) * depth + (1 - depth), 0)
    stripes = rng.normal(0, log_uniform(rng, 0.005, 0.08), (rows, 1))
    stripes += blotches(rng, (rows, 1), rng.uniform(10, 100)) * log_uniform(rng, 0.005, 0.12)
    if rng.random() < 0.1:  # pings lost to bubbles, or struck by another sounder
        stripes[rng.integers(0, rows, rng.integers(1, 6))] = rng.normal(0, 0.8)
    image *= np.exp(stripes).astype(np.float32)
    level = image.mean(0, keepdims=True)
    image /= cv2.blur(level, (columns // 2 | 1, 1)) * 0.5 + level.mean() * 0.5
    if rng.random() < 0.35:
        image = np.log1p(image * log_uniform(rng, 1, 40))
    else:
        image = np.minimum(image, rng.uniform(2, 6)) ** rng.uniform(0.7, 1.35)
    return cv2.convertScaleAbs(image, alpha=BED_LEVEL / float(image.mean()))


def _contrast(mark: Imprint, bed: np.ndarray) -> float:
    before = bed[mark.window]
    change = np.sqrt(before * mark.shade + mark.echo) - np.sqrt(before)
    touched = (mark.shade < 0.9) | (mark.echo > 0.1)
    return float(np.sqrt((change[touched] ** 2).sum() / max(touched.sum(), 1)))


def _hides(front: Imprint, back: Imprint) -> bool:
    """Whether one object or its shadow lies over much of another's echo."""
    rows, columns = front.window
    x0, y0, x1, y1 = back.box
    across = max(min(x1, columns.stop) - max(x0, columns.start), 0)
    along = max(min(y1, rows.stop) - max(y0, rows.start), 0)
    return across * along > 0.3 * (x1 - x0) * (y1 - y0)


def render_tile(
    rng: Generator,
    pixel_m: float,
    shape: tuple[int, int] = (256, 256),
    targets: Sequence[str] = (),
    clutter: int | None = None,
    centred: bool = False,
) -> Tile:
    """A tile with one object of each kind in `targets`, among `clutter` unlabelled objects.

    Targets fall anywhere, cut edges included, unless `centred`; one that finds no room is left out.
    """
    rows, columns = shape
    wanted = [random_thing(rng, kind) for kind in targets]
    view = _random_view(rng, pixel_m, shape, max((t.size_m[2] for t in wanted), default=0))
    scale = max(pixel_m / _FINE_PIXEL_M, 1)
    if clutter is None:
        clutter = int(log_uniform(rng, 1, 25) * rows * columns / 256**2) * (rng.random() < 0.85)
    others = [random_clutter(rng, 0, 0) for _ in range(clutter)]
    others = [replace(t, scale=t.scale * log_uniform(rng, scale**0.5, scale)) for t in others]

    seen: list[tuple[Thing, Imprint]] = []
    marks = []
    for i, thing in enumerate(wanted + others):
        target = i < len(wanted)
        spot = rng.normal(0.5, 0.03, 2) if centred and target else rng.random(2)
        thing = _placed(thing, view, spot[0] * columns, spot[1] * rows)
        mark = imprint(thing, view)
        if not mark or any(_hides(mark, m) or (target and _hides(m, mark)) for _, m in seen):
            continue
        marks.append(mark)
        if target:
            seen.append((thing, mark))

    bed = bed_power(random_bed(rng, scale), view)
    power = bed.copy()
    stamp_all(power, marks)
    whole = np.array([_whole_box(thing, mark, view) for thing, mark in seen]).reshape(-1, 4)
    boxes = whole.clip(0, (columns, rows, columns, rows))
    visible = (boxes[:, 2:] - boxes[:, :2]).prod(1) / (whole[:, 2:] - whole[:, :2]).prod(1)
    inside = np.flatnonzero(visible > 0)
    return Tile(
        _develop(rng, power, pixel_m),
        power,
        boxes[inside].astype(np.float32),
        [seen[i][0].kind for i in inside],
        visible[inside],
        np.array([_contrast(seen[i][1], bed) for i in inside]),
    )


def _whole_box(thing: Thing, mark: Imprint, view: View) -> list[float]:
    """The echo's box, carried past the first or last row where the object goes on."""
    x0, y0, x1, y1 = mark.box
    angle = np.radians(thing.heading_deg)
    half_m = np.hypot(thing.size_m[0] * np.cos(angle), thing.size_m[1] * np.sin(angle)) / 2
    if y0 == 0:
        y0 = min((thing.north_m - half_m - view.north_m[0]) / view.step_m, 0)
    if y1 == len(view.north_m):
        y1 += max((thing.north_m + half_m - view.north_m[-1]) / view.step_m, 0)
    return [x0, y0, x1, y1]


def render_layer(rng: Generator, kind: str | Thing, pixel_m: float) -> Layer:
    """One object of any kind, or a given one, from a random range and altitude."""
    thing = random_thing(rng, kind) if isinstance(kind, str) else kind
    size = int(2.6 * thing.radius_m / pixel_m) + 12
    while True:
        view = _random_view(rng, pixel_m, (size, size), thing.size_m[2])
        thing = _placed(thing, view, size / 2, size / 2)
        view = replace(view, columns=size + int(12 * thing.size_m[2] / pixel_m))
        if mark := imprint(thing, view):
            break
    return layer_of(rng, mark, log_uniform(rng, 1, 4), log_uniform(rng, 0.8, 2.2))


def layer_of(
    rng: Generator, mark: Imprint, beam_px: float, pulse_px: float, margin: int = 4
) -> Layer:
    parts = (1 - mark.shade, mark.echo)
    blocked, echo = (_blurred(np.pad(part, margin), beam_px, pulse_px) for part in parts)
    corner = [mark.window[1].start - margin, mark.window[0].start - margin] * 2
    shade = 1 - blocked * (1 - log_uniform(rng, 0.01, 0.3))  # noise fills a shadow
    return Layer(shade, echo, (np.array(mark.box) - corner).astype(np.float32))


def composite(
    rng: Generator, image: np.ndarray, layer: Layer, x: int, y: int, gamma: float = 1.0
) -> np.ndarray:
    """Draws a layer into a uint8 picture with its corner at (x, y), and returns its uncut box.

    The picture's values go as amplitude ** gamma: 1 for a linear sonar, near 0.4 for a log-like
    one. The echo takes its grain from the picture, so that it does not stand out as pasted.
    """
    height, width = layer.shade.shape
    x0, y0 = max(x, 0), max(y, 0)
    x1, y1 = min(x + width, image.shape[1]), min(y + height, image.shape[0])
    if x1 > x0 and y1 > y0:
        part = np.s_[y0 - y : y1 - y, x0 - x : x1 - x]
        bed = (image[y0:y1, x0:x1].astype(np.float32) + 1) ** (1 / gamma)
        grain = bed / cv2.blur(bed, (9, 9))
        grain = np.roll(grain, rng.integers(0, 64, 2), (0, 1)) * bed.mean()
        power = bed**2 * layer.shade[part] + grain**2 * layer.echo[part]
        image[y0:y1, x0:x1] = (power.clip(0) ** (gamma / 2) - 0.5).clip(0, 255)
    return layer.box + np.array([x, y, x, y], np.float32)
