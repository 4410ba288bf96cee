"""What each scale is trained on, and in what shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from .scenes import Ground, Stock
from .sdvd import PIXEL_M, Tile
from .sprites import Sprite, cut_out, decayed, points_of, simulated, sketched, turned
from .terrain import seabed, wreckage

FINE_M, COARSE_M = 0.05, 0.25
MINES = ("block", "cone", "sphere", "cylinder")
_CLUTTER = {"rock": 4, "rubble": 2, "log": 1.5, "weed": 1, "tyre": 0.5, "rope": 1, "fish": 0.7}
_SIMULATED_GAMMAS = (0.3, 1.5)

Seabeds = Mapping[str, Sequence[np.ndarray]]  # tiles at FINE_M with no target, by recording


@dataclass(frozen=True)
class Simulated:
    """Everything that needs no real data. It is slow to make, so it is made once."""

    solids: dict[str, list[Sprite]]
    sketches: dict[str, list[Sprite]]
    fine_beds: list[Ground]
    coarse_beds: list[Ground]
    wreckage: list[Ground]


def simulate_stock(rng: Generator, count: int) -> Simulated:
    """`count` is the number of bodies; other kinds follow in proportion."""
    shares = {"body": 1, "wreck": 0.8} | dict.fromkeys(MINES, 0.25)
    shares |= {kind: share / 8 for kind, share in _CLUTTER.items()}
    pixel_m = dict.fromkeys(shares, FINE_M) | {"wreck": COARSE_M}
    solids = {
        kind: [simulated(rng, kind, pixel_m[kind]) for _ in range(int(share * count) + 1)]
        for kind, share in shares.items()
    }
    sketches = {
        kind: [sketched(rng, kind, pixel_m[kind]) for _ in range(count // 3 + 1)]
        for kind in ("body", "wreck", "rock")
    }
    solids["wreck"][::2] = [decayed(rng, wreck) for wreck in solids["wreck"][::2]]
    fine, coarse = (
        [_bed(seabed(rng, m)) for _ in range(count // 2 + 1)] for m in (FINE_M, COARSE_M)
    )
    return Simulated(
        solids, sketches, fine, coarse, [_bed(wreckage(rng)) for _ in range(count // 8 + 1)]
    )


def fine_stock(rng: Generator, made: Simulated, tiles: Sequence[Tile], seabeds: Seabeds) -> Stock:
    zoom = PIXEL_M / FINE_M
    zooms = (0.65 * zoom, 1.5 * zoom)
    effigies = [tile for tile in tiles if tile.mask is not None]
    whole = [tile for tile in effigies if _nearly_whole(tile)]
    as_found = [
        Ground(t.image, zooms, effigy=points_of(t.mask)) for t in tiles if t.mask is not None
    ]
    # The clutter tiles hold the only sharp real rocks and logs, so they are shown at many sizes.
    clutter = [Ground(t.image, (0.45 * zoom, 2 * zoom)) for t in tiles if t.mask is None]
    return Stock(
        FINE_M,
        ("body", *MINES),
        grounds=[
            (0.18, as_found),
            (0.16, [Ground(image, zooms) for image in _beside_effigies(effigies)]),
            (0.25, clutter),
            *((0.1, _recorded(images, (0.5, 1.4))) for images in seabeds.values()),
            (0.32, made.fine_beds),
            (0.05, made.wreckage),
        ],
        targets=[
            (0.24, [cut_out(tile) for tile in whole]),
            (0.18, [turned(rng, tile) for tile in whole for _ in range(40)]),
            (0.28, made.solids["body"]),
            (0.08, made.sketches["body"]),
            *((0.08, made.solids[kind]) for kind in MINES),
        ],
        clutter=[(1.5, made.sketches["rock"]), *((n, made.solids[k]) for k, n in _CLUTTER.items())],
        zoom=1.5,
        share=5 / 6,
        narrow_share=0,
    )


def coarse_stock(made: Simulated, tiles: Sequence[Tile], seabeds: Seabeds) -> Stock:
    """Real seabed is scarce at this scale, so fine ground also stands in, as if it were larger."""
    bare = _beside_effigies([tile for tile in tiles if tile.mask is not None])
    halved = [[_shrunk(image, 2) for image in images] for images in seabeds.values()]
    true_size = [[_shrunk(image, 4) for image in images] for images in seabeds.values()]
    stones = [*made.solids["rock"], *made.solids["rubble"], *made.solids["weed"]]
    small = [*made.solids["body"], *made.solids["log"], *made.solids["cylinder"]]
    return Stock(
        COARSE_M,
        ("wreck",),
        grounds=[
            (0.15, [Ground(_shrunk(image, 2), (0.6, 1.4)) for image in bare]),
            *((0.1, _recorded(images, (0.7, 1.6))) for images in halved + true_size),
            (0.4, made.coarse_beds),
            (0.1, made.fine_beds),
        ],
        targets=[(0.85, made.solids["wreck"]), (0.15, made.sketches["wreck"])],
        clutter=[
            (0.5, [replace(sprite, pixel_m=2.5 * FINE_M) for sprite in stones]),
            (0.5, [replace(sprite, pixel_m=1.3 * FINE_M) for sprite in small]),
        ],
        zoom=None,
        share=1 / 6,
        narrow_share=0.4,
    )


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
