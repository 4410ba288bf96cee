"""Wrecks in more forms than a simulated survey needs, so that training meets them all."""

import numpy as np
from numpy.random import Generator

from .bed import log_uniform
from .noise import blotches
from .relief import Relief
from .wrecks import half_breadth, sunken_hull


def ship(rng: Generator) -> Relief:
    length = log_uniform(rng, 8, 55)
    form = rng.choice(5, p=[0.5, 0.22, 0.1, 0.1, 0.08])
    relief = (_rotten, _steamer, _on_its_side, _skeleton, _barge)[form](rng, length)
    deck = _deck_height(relief)
    if rng.random() < 0.3:
        standing = blotches(rng, relief.top.shape, rng.uniform(15, 90)) + rng.uniform(0.5, 1.8)
        relief.top *= standing.clip(rng.uniform(0.01, 0.3), 1)
    relief.strew(rng, int(rng.integers(5, 60)) * (rng.random() < 0.35), 0.02 * length)
    relief.roughen(rng, length / rng.uniform(15, 50), deck * log_uniform(rng, 0.002, 0.08), 1.5)
    relief.encrust(0.01 * length, log_uniform(rng, 0.2, 6))
    relief.gloss = rng.uniform(0, 3)
    return relief.finished()


def _rotten(rng: Generator, length: float) -> Relief:
    """Anything from a dinghy to a freighter, slim or deep, and often heeled over."""
    beam = length / log_uniform(rng, 2.3, 8)
    relief = sunken_hull(rng, length, beam, beam * log_uniform(rng, 0.1, 0.8))
    deck = _deck_height(relief)
    _gear(rng, relief, length, beam, deck)
    if rng.random() < 0.3:  # one side is buried and the other towers
        relief.top *= (1 + rng.uniform(0.6, 2.5) * relief.y / beam).clip(0.03, 2)
    _masts(rng, relief, length, deck)
    return relief


def _steamer(rng: Generator, length: float) -> Relief:
    """Whole and upright, with bulwarks, hatches, tiers of houses and a funnel."""
    beam = length / log_uniform(rng, 2.8, 8)
    deck = beam * rng.uniform(0.15, 0.8)
    relief = Relief(1.3 * length, 2 * beam, length / 170)
    x, y, line = relief.x, relief.y, 1.5 * relief.step_m
    inboard = _inboard(rng, relief, length, beam)
    castles = (x > rng.uniform(0.3, 0.5) * length) | (x < -rng.uniform(0.3, 0.5) * length)
    sheer = deck * (1 + 0.25 * castles + rng.uniform(0, 1.5) * (x / length) ** 2)
    flare = sheer * (1 - inboard / (beam * rng.uniform(0.05, 0.3))).clip(0, 0.85)
    relief.add((inboard > 0) * sheer, flare, log_uniform(rng, 0.2, 2))
    relief.add((inboard > 0) * (inboard < line) * (sheer + line), flare, 3)
    seams = (x if rng.random() < 0.6 else y) % (line * rng.uniform(2, 8)) < relief.step_m
    relief.reflectivity *= 1 + seams * rng.uniform(0, 3)
    pitch = length / rng.uniform(3, 14)
    hatch = (x % pitch < pitch * rng.uniform(0.4, 0.85)) & (inboard > beam * rng.uniform(0.1, 0.3))
    relief.top *= np.where(hatch & ~castles, rng.choice([0.2, 0.6, 1, 1.1]), 1)
    middle, size = length * rng.uniform(-0.33, 0.15), rng.uniform((0.1, 0.5), (0.45, 0.85))
    for tier in range(1, rng.integers(2, 5)):
        top = deck + tier * 0.17 * beam
        relief.box((middle, 0, 0), (*size * (length, beam), top), 0, log_uniform(rng, 0.4, 3))
        size = size * rng.uniform(0.5, 0.9, 2)
    funnel = np.hypot(x - middle + 0.05 * length, y) < beam * rng.uniform(0, 0.17)
    relief.add(funnel * (deck + beam * rng.uniform(0.6, 1.3)), 0, 2)
    _gear(rng, relief, length, beam, deck)
    relief.sink(np.minimum(rng.normal(0, 0.25) * y, 0.9 * relief.top))
    _masts(rng, relief, length, deck)
    return relief


def _on_its_side(rng: Generator, length: float) -> Relief:
    """Its outline from above is its profile: keel, stem, houses and masts."""
    depth, beam = length / rng.uniform(4, 9), length / rng.uniform(4, 9)
    relief = Relief(1.2 * length, 5 * depth, length / 170)
    x, y = relief.x, relief.y
    draught = depth * half_breadth(rng, x * 2 / length) ** 0.5 + 1e-3
    bilge = (1 - (y / draught) ** 2).clip(0) ** rng.uniform(0.3, 0.7) * (y < 0)
    relief.add(bilge * beam * draught / depth * (draught > 0.01), 0, log_uniform(rng, 0.7, 3))
    strakes = (y / draught) % rng.uniform(0.12, 0.4) < 0.05
    relief.reflectivity *= np.where(strakes, log_uniform(rng, 0.3, 3), 1)
    for at in rng.uniform(-0.35, 0.3, rng.integers(0, 6)) * length:
        size = rng.uniform((0.03, 0.2, 0.4), (0.25, 0.9, 0.8)) * (length, depth, beam)
        relief.box((at, size[1] / 2, 0), size, 0, log_uniform(rng, 0.7, 3))
    for at in rng.uniform(-0.35, 0.35, rng.integers(0, 3)) * length:
        tip = (at + rng.normal(0, 0.03) * length, depth * rng.uniform(1, 2.4), 0.1 * beam)
        relief.rod((at, 0, 0.5 * beam), tip, (1.2 * relief.step_m,) * 2, 3)
    return relief


def _skeleton(rng: Generator, length: float) -> Relief:
    """Frame ends that stand out of the sand, or the flat bottom that is left of a wooden hull."""
    beam = length / rng.uniform(2.6, 6)
    relief = Relief(1.2 * length, 2 * beam, length / 170)
    x, y, line = relief.x, relief.y, 1.5 * relief.step_m
    inboard = _inboard(rng, relief, length, beam)
    left = (blotches(rng, inboard.shape, 70) + rng.uniform(0.5, 2)).clip(0, 1) * (inboard > 0)
    frames = x % (line * rng.uniform(2, 5)) < line
    ends = frames * (inboard < line * rng.uniform(1, 3)) * beam * log_uniform(rng, 0.04, 0.35)
    relief.add(left * ends * rng.uniform(0.4, 1, x.shape), 0, 3)
    relief.add(left * (inboard < line) * line * rng.uniform(0.2, 2), 0, 2)
    if rng.random() < 0.7:
        relief.add(left * frames * line * rng.uniform(0.5, 2), 0, 2)
        planks = np.abs(y) % (beam / rng.uniform(1.5, 9)) < line
        relief.add(left * planks * line * rng.uniform(1, 3), 0, 2)
    return relief


def _barge(rng: Generator, length: float) -> Relief:
    """A box, flat on top or open between its bulkheads."""
    beam = length / rng.uniform(2.2, 6)
    depth = beam * log_uniform(rng, 0.05, 0.4)
    relief = Relief(1.2 * length, 2 * beam, length / 170)
    x, y, wall = relief.x, relief.y, relief.step_m * rng.uniform(1.5, 6)
    relief.box((0, 0, 0), (length, beam, depth), 0, log_uniform(rng, 0.2, 2))
    holds = (np.abs(x) < length * rng.uniform(0.3, 0.48)) & (np.abs(y) < beam / 2 - wall)
    holds &= np.abs(x) % (length / rng.uniform(2, 12)) > wall
    holds &= np.abs(y) > wall * rng.uniform(-2, 1)
    relief.top *= np.where(holds, rng.choice([0.1, 0.5, 0.9, 1]), 1)
    _gear(rng, relief, length, beam, depth)
    tilt = rng.normal(0, 0.5) * depth * (y / beam + rng.normal() * x / length)
    relief.sink(np.minimum(tilt, 0.9 * relief.top))
    return relief


def _inboard(rng: Generator, relief: Relief, length: float, beam: float) -> np.ndarray:
    """How far each point lies inside a new hull's outline."""
    return half_breadth(rng, relief.x * 2 / length) * beam / 2 - np.abs(relief.y)


def _deck_height(relief: Relief) -> float:
    return float(np.quantile(relief.top[relief.top > 0], 0.6))


def _gear(rng: Generator, relief: Relief, length: float, beam: float, deck: float) -> None:
    """Winches, houses and cargo."""
    for _ in range(rng.integers(3, 25) * (rng.random() < 0.55)):
        place = rng.uniform((-0.42, -0.3, 0), (0.35, 0.3, 0)) * (length, beam, 0)
        size = rng.uniform((0.01, 0.05, 0.3), (0.08, 0.45, 1.4)) * (length, beam, deck)
        relief.box(place, size, rng.normal(0, 0.1), log_uniform(rng, 0.3, 4))


def _masts(rng: Generator, relief: Relief, length: float, deck: float) -> None:
    """Bare or with a yard, or under a sail that was never taken in."""
    x, y, thin = relief.x, relief.y, relief.step_m * rng.uniform(0.8, 2.5)
    for at in rng.uniform(-0.35, 0.35, rng.integers(1, 4) * (rng.random() < 0.45)) * length:
        top, rig = deck + length * log_uniform(rng, 0.07, 0.55), rng.random()
        relief.add((np.hypot(x - at, y) < thin) * top, 0, 2)
        if rig < 0.12:
            sail = top - (top - deck) * np.abs(x - at) / (length * rng.uniform(0.15, 0.4))
            relief.add(sail * (sail > deck) * (np.abs(y) < thin), 0, log_uniform(rng, 0.1, 2))
        elif rig < 0.35:
            half = np.array([*rng.normal(0, 0.05 * length, 2), 0])
            middle = np.array([at, 0, (deck + 2 * top) / 3])
            relief.rod(middle - half, middle + half, (relief.step_m,) * 2, 2)
