"""What each scale is trained on, and in what shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.tiles import random_thing
from .craft import sunken
from .pasting import Ground
from .scenes import Mix, Stock
from .sdvd import PIXEL_M, Tile
from .sprites import Sprite, cut_out, patch, points_of, simulated, sketched, turned
from .terrain import seabed, wreckage

FINE_M, COARSE_M = 0.05, 0.25
MINES = ("block", "cone", "sphere", "cylinder")
_CLUTTER = {"rock": 4, "rubble": 2.5, "log": 1.5, "weed": 1, "tyre": 0.5, "rope": 1, "fish": 0.7}
_WRECKS = {"ship": 0.7, "wreck": 0.12, "aircraft": 0.12}
_SIMULATED_GAMMAS = (0.3, 1.5)

Seabeds = Mapping[str, Sequence[np.ndarray]]  # tiles at FINE_M with no target, by recording


class Real(NamedTuple):
    """The recorded data that one training may see."""

    tiles: Sequence[Tile]
    seabeds: Seabeds

    @property
    def effigies(self) -> list[Tile]:
        return [tile for tile in self.tiles if tile.mask is not None]


# The number is of simulated targets. Other simulated things follow in proportion.
StockMaker = Callable[[Generator, Real, int], Stock]


def fine_stock(rng: Generator, real: Real, count: int) -> Stock:
    zoom = PIXEL_M / FINE_M
    zooms = (0.65 * zoom, 1.5 * zoom)
    whole = [tile for tile in real.effigies if _nearly_whole(tile)]
    as_found = [
        Ground(t.image, zooms, effigy=points_of(t.mask)) for t in real.tiles if t.mask is not None
    ]
    posed = [turned(rng, whole[i]) for i in rng.permutation(len(whole) * count)[:count] // count]
    # Real echoes must also be something else than a body, or their grain would give them away.
    stones = [replace(sprite, kind="rock", pixel_m=0.3 * PIXEL_M) for sprite in posed]
    # The clutter tiles hold the only sharp real rocks and logs, so they are shown at many sizes.
    clutter = [Ground(t.image, (0.45 * zoom, 2 * zoom)) for t in real.tiles if t.mask is None]
    return Stock(
        FINE_M,
        ("body", *MINES),
        grounds=[
            (0.15, as_found),
            (0.16, [Ground(image, zooms) for image in _beside_effigies(real.effigies)]),
            (0.22, clutter),
            *((0.1, _recorded(images, (0.5, 1.4))) for images in real.seabeds.values()),
            (0.34, _beds(rng, FINE_M, count // 2)),
            (0.08, [_bed(wreckage(rng)) for _ in range(count // 8 + 1)]),
        ],
        targets=[
            (0.22, [cut_out(tile) for tile in whole]),
            (0.22, posed),
            (0.3, _solids(rng, "body", count)),
            (0.05, _sketches(rng, "body", FINE_M, count // 4)),
            *((0.08, _solids(rng, kind, count // 4)) for kind in MINES),
        ],
        clutter=[
            (1.5, _sketches(rng, "rock", FINE_M, count // 4)),
            (0.5, stones),
            (1.5, [patch(rng, FINE_M) for _ in range(count // 2 + 1)]),
            *((n, _solids(rng, kind, int(n * count / 8))) for kind, n in _CLUTTER.items()),
        ],
        narrow_share=0,
    )


def coarse_stock(rng: Generator, real: Real, count: int) -> Stock:
    """Real seabed is scarce at this scale, so fine ground also stands in, as if it were larger."""
    bare = _beside_effigies(real.effigies)
    shrunk = [[_shrunk(i, times) for i in bed] for bed in real.seabeds.values() for times in (2, 4)]
    sizes = {"rock": 2.5, "rubble": 2.5, "weed": 2.5, "body": 1.3, "log": 1.3, "cylinder": 1.3}
    return Stock(
        COARSE_M,
        ("wreck",),
        grounds=[
            (0.15, [Ground(_shrunk(image, 2), (0.6, 1.4)) for image in bare]),
            *((0.1, _recorded(images, (0.7, 1.6))) for images in shrunk),
            (0.4, _beds(rng, COARSE_M, count // 2)),
            (0.1, _beds(rng, FINE_M, count // 8)),
        ],
        targets=[
            *((n, _wrecks(rng, kind, int(n * count))) for kind, n in _WRECKS.items()),
            (0.08, _sketches(rng, "wreck", COARSE_M, count // 8)),
        ],
        clutter=[
            (1, [replace(s, pixel_m=size * FINE_M) for s in _solids(rng, kind, count // 10)])
            for kind, size in sizes.items()
        ],
        narrow_share=0.4,
    )


def chip_grounds(rng: Generator, real: Real, count: int) -> Mix[Ground]:
    """Chips have no one scale, so every ground is shown at many."""
    return [
        (0.2, [Ground(image, (0.4, 1.5)) for image in _beside_effigies(real.effigies)]),
        *((0.1, _recorded(images, (0.35, 1.2))) for images in real.seabeds.values()),
        (0.3, _beds(rng, FINE_M, count // 2)),
        (0.3, _beds(rng, COARSE_M, count // 2)),
    ]


def _solids(rng: Generator, kind: str, count: int) -> list[Sprite]:
    return [simulated(rng, kind, FINE_M) for _ in range(count + 1)]


def _sketches(rng: Generator, kind: str, pixel_m: float, count: int) -> list[Sprite]:
    return [sketched(rng, kind, pixel_m) for _ in range(count + 1)]


def _wrecks(rng: Generator, kind: str, count: int) -> list[Sprite]:
    things = [random_thing(rng, kind) for _ in range(count // 2 + 1)]
    return [replace(sunken(rng, thing, COARSE_M), kind="wreck") for thing in things * 2]


def _beds(rng: Generator, pixel_m: float, count: int) -> list[Ground]:
    return [_bed(seabed(rng, pixel_m)) for _ in range(count + 1)]


def _bed(amplitude: np.ndarray) -> Ground:
    return Ground(amplitude, (0.85, 1.2), _SIMULATED_GAMMAS, clean=True)


def _recorded(images: Sequence[np.ndarray], zooms: tuple[float, float]) -> list[Ground]:
    """Recordings with little spread are log-like, and objects pasted on them must be too."""
    grounds = []
    for image in images:
        contrast = float(np.clip(2.5 * image.std() / image.mean(), 0.35, 1))
        grounds.append(Ground(image, zooms, (0.5 / contrast**0.5, 1.3 / contrast), contrast))
    return grounds


def _nearly_whole(tile: Tile) -> bool:
    uncut = 0 < tile.boxes.min() < tile.boxes.max() < len(tile.image)
    return bool(uncut or (tile.mask is not None and tile.mask.sum() > 750))


def _beside_effigies(effigies: Sequence[Tile]) -> list[np.ndarray]:
    """The rows of each tile that hold neither the effigy, its shadow nor black padding."""
    strips = []
    for tile in effigies:
        _, top, _, bottom = tile.boxes[0].astype(int)
        for strip in (tile.image[: max(top - 12, 0)], tile.image[bottom + 12 :]):
            lit = strip[strip.any(axis=1)]
            if len(lit) >= 90:
                strips.append(lit)
    return strips


def _shrunk(image: np.ndarray, times: int) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / times, fy=1 / times, interpolation=cv2.INTER_AREA)
