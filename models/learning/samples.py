"""From labelled data to square windows of objects and of background."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...schemas.cards import Label, Scale
from ...schemas.errors import UserError
from ...schemas.images import image_size, read_image
from ..boxes import intersections
from ..simulator.shapes import CLUTTER
from ..simulator.tiles import render_tile
from ..window import WINDOW_PX, as_window, cut, frame, grid
from .boxfiles import Example
from .labels import Labelled
from .views import near_edge

MIN_OBJECTS = 5
BACKGROUND_STEP = 100 / WINDOW_PX  # of a window's side
ENOUGH_BACKGROUND = 200  # windows; with fewer, the user is told

_SMALLEST_CHIP_PX = 16
_CONTEXT = 2.5  # a window's side, in object lengths
_ONE_SCALE = 1.5  # labels whose windows differ by less than this share a scale
_CHIP_LIMIT = 2  # a background picture this many windows wide is a scene, to be cut up


@dataclass(frozen=True)
class Samples:
    """Windows with range growing rightward, where the side is known."""

    names: list[str]  # `label` 1 is the first; 0 is background
    windows: np.ndarray  # uint8 [n, side, side]
    label: np.ndarray
    source: np.ndarray  # windows of one picture share a number, and stay together in any split
    given: np.ndarray  # bool: a chip or a box, and not cut from empty ground
    sides_px: dict[str, int]  # each label's window in the data's own pixels
    pixel_m: float  # of the data
    sided: bool  # every object's side is known

    def scales(self, threshold: float) -> tuple[Scale, ...]:
        scales = []
        for side in sorted({*self.sides_px.values()}):
            window_m = side * self.pixel_m
            coarsest_m = round(max(window_m / 24, 1.5 * self.pixel_m), 4)
            names = (name for name in self.names if self.sides_px[name] == side)
            labels = tuple(Label(name, threshold, coarsest_m) for name in names)
            # Above 3 m a tile is five times as long; a window's outer rows are not worth that.
            margin_m = min(window_m / 2, 3) if window_m <= 8 else window_m / 2
            scales.append(Scale(round(window_m / self.windows.shape[1], 6), labels, margin_m))
        return tuple(scales)


def gather(data: Labelled, rng: Generator, sides: tuple[int, int], most_background: int) -> Samples:
    """Every object, and a random choice of background. `sides` bounds the windows' side."""
    assert data.pixel_m is not None
    if not data.counts:
        raise UserError(f"{data.place} has only background. Add chips or boxes of an object.")
    for name, count in data.counts.items():
        if count < MIN_OBJECTS:
            raise UserError(
                f"{data.place} has {count} of {name!r}, and a class needs {MIN_OBJECTS} or more "
                "(20 is better). Add some, or leave the class out."
            )
    sides_px = _window_sides(data, sides[0])
    if min(sides_px.values()) < _SMALLEST_CHIP_PX:
        raise UserError(
            f"{data.place} has chips under {_SMALLEST_CHIP_PX} pixels wide, which show no shape. "
            "Cut them about 2.5 times as wide as their objects."
        )
    side = int(np.clip(max(sides_px.values()), *sides))
    names = list(sides_px)

    spots = [_empty_spots(example, {*sides_px.values()}, data.kind) for example in data.examples]
    total = sum(len(found) for found in spots)
    wanted = np.split(rng.permutation(total) < most_background, np.cumsum([*map(len, spots)]))
    rows = []
    for source, example in enumerate(data.examples):
        places = [(*spot, 0) for spot in spots[source][wanted[source]].tolist()]
        for name, (x0, y0, x1, y1) in zip(example.labels, example.boxes, strict=False):
            places.append(
                (int(x0 + x1) // 2, int(y0 + y1) // 2, sides_px[name], 1 + names.index(name))
            )
        if not example.boxes and example.labels:
            places.append((0, 0, 0, 1 + names.index(example.labels[0])))
        for (*_, extent, label), window in zip(places, _cut(example, places), strict=True):
            rows.append((as_window(window, side), label, source, bool(label or not extent)))
    windows, labels, sources, given = map(np.array, zip(*rows, strict=True))
    if min(len({*sources[labels == own]}) for own in {*labels}) < MIN_OBJECTS:
        sources = np.arange(len(labels))  # too few pictures to hold whole ones out
    sided = all(example.side for example in data.examples if example.labels)
    return Samples(names, windows, labels, sources, given, sides_px, data.pixel_m, sided)


def simulated_background(
    count: int, side: int, pixel_m: float, names: Collection[str], rng: Generator
) -> list[np.ndarray]:
    """Seabed and clutter, of no kind that the user is teaching."""
    kinds = [kind for kind in CLUTTER if not any(kind in name for name in names)]
    pixel_m = float(np.clip(pixel_m, 0.015, 0.3))  # what the simulator draws well
    strewn = None if len(kinds) == len(CLUTTER) else 0
    centred = [[*rng.choice(kinds, min(i % 2, len(kinds)))] for i in range(count)]
    tiles = [render_tile(rng, pixel_m, (side, side), kind, strewn, True) for kind in centred]
    return [near_edge(tile.image, 0.4, rng) for tile in tiles]


def _window_sides(data: Labelled, least: int) -> dict[str, int]:
    """Each label's window in the data's pixels, smallest first, with near sizes made the same."""
    lengths: dict[str, list[float]] = defaultdict(list)
    for example in data.examples:
        if example.labels and not example.boxes:
            lengths[example.labels[0]].append(max(image_size(example.path)))
        for name, (x0, y0, x1, y1) in zip(example.labels, example.boxes, strict=False):
            lengths[name].append(max(_CONTEXT * max(x1 - x0, y1 - y0), least))
    typical = sorted((float(np.median(found)), name) for name, found in lengths.items())
    sides: dict[str, int] = {}
    while typical:
        alike = [pair for pair in typical if pair[0] <= _ONE_SCALE * typical[0][0]]
        side = round(np.mean([length for length, _ in alike]))
        sides |= dict.fromkeys(sorted(name for _, name in alike), side)
        typical = typical[len(alike) :]
    return sides


def _empty_spots(example: Example, extents: Collection[int], kind: str) -> np.ndarray:
    """Rows of x, y and side for windows with no object in their middle. Side 0 is a whole chip."""
    if example.labels and not example.boxes:
        return np.zeros((0, 3), int)
    width, height = image_size(example.path)
    if kind == "chips" and max(width, height) < _CHIP_LIMIT * max(extents):
        return np.zeros((1, 3), int)
    spots = []
    for extent in sorted(extents):
        step = max(round(BACKGROUND_STEP * extent), 1)
        middle = grid((height, width), step)
        for box in example.boxes:
            core = np.hstack([middle - 0.3 * extent, middle + 0.3 * extent])
            middle = middle[intersections(core, np.array([box]))[:, 0] == 0]
        spots.append(np.column_stack([middle, np.full(len(middle), extent)]))
    return np.concatenate(spots)


def _cut(example: Example, places: Sequence[tuple[int, ...]]) -> Iterator[np.ndarray]:
    if not places:
        return
    image = read_image(example.path)
    framed = {extent: frame(image, extent) for extent in {place[2] for place in places} if extent}
    for x, y, extent, _ in places:
        window = cut(framed[extent], x, y, extent) if extent else image
        to_port = example.side == "port" or (example.side == "both" and x < image.shape[1] // 2)
        yield window[:, ::-1] if to_port else window
