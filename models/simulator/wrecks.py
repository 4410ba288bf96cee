"""Sunken boats and ships: decked, open, capsized or collapsed to their frames."""

import numpy as np

from .bed import log_uniform
from .noise import blotches
from .relief import Relief


def half_breadth(rng: np.random.Generator, along: np.ndarray) -> np.ndarray:
    """The outline from the stern at -1 to the bow at 1, as a share of the greatest breadth."""
    barge = rng.random() < 0.12
    bow = 1 - np.abs(along).clip(0, 1) ** (14 if barge else rng.uniform(2, 5))
    transom = 0.95 if barge else rng.uniform(0.1, 0.85)
    stern = 1 - (1 - transom) * np.abs(along) ** rng.uniform(2.5, 6)
    return np.where(along > 0, bow, stern) * (np.abs(along) <= 1)


def wreck(rng: np.random.Generator) -> Relief:
    length = log_uniform(rng, 8, 50)
    beam = length / rng.uniform(2.7, 4 + length / 15)
    return sunken_hull(rng, length, beam, beam * rng.uniform(0.15, 0.5)).finished()


def sunken_hull(rng: np.random.Generator, length: float, beam: float, depth: float) -> Relief:
    state = rng.choice(["decked", "open", "capsized", "collapsed"], p=[0.35, 0.3, 0.1, 0.25])
    relief = Relief(1.2 * length, 2 * beam, length / 170)
    x, y = relief.x, relief.y
    half = half_breadth(rng, x * 2 / length) * beam / 2
    inboard = half - np.abs(y)
    hull = inboard > 0
    wall = max(0.05 * beam, 1.6 * relief.step_m)
    sheer = depth * (1 + rng.uniform(0, 0.5) * (x * 2 / length) ** 2)
    frames = (x / (length / rng.uniform(10, 36))) % 1 < 0.35
    rot = blotches(rng, hull.shape, rng.uniform(25, 80))

    if state == "capsized":
        relief.add(hull * depth * np.sqrt((1 - (y / (half + 1e-3)) ** 2).clip(0)))
        relief.add(hull * (np.abs(y) < wall / 2) * (depth + wall), reflectivity=2)
    else:
        if state == "collapsed":
            sheer = sheer * rng.uniform(0.2, 0.6)
        floor = sheer * (rng.uniform(0.7, 0.92) if state == "decked" else rng.uniform(0.05, 0.4))
        deck = hull * floor
        if state == "decked":
            for centre in rng.uniform(-0.35, 0.35, rng.integers(0, 5)) * length:
                hatch = np.abs(x - centre) < length * rng.uniform(0.03, 0.08)
                deck = np.where(hatch & (inboard > 0.22 * beam), 0.1 * deck, deck)
        relief.add(deck * (rot < rng.uniform(0, 3)), reflectivity=log_uniform(rng, 0.4, 2))
        standing = (rng.uniform(0.8, 3) - rot * (1 if state == "collapsed" else 0.5)).clip(0, 1)
        relief.add(hull * (inboard < wall) * sheer * standing, reflectivity=rng.uniform(1.5, 4))
        if state != "decked" or rng.random() < 0.4:
            ribs = floor + (sheer - floor) * (y / (half + 1e-3)) ** 2 * standing + wall / 2
            relief.add(hull * frames * ribs * (rot < 1.2), reflectivity=rng.uniform(1.5, 4))
            relief.add(hull * (np.abs(y) < wall / 2) * (floor + wall), reflectivity=2)
        for _ in range(rng.integers(0, 4)):  # cabins, boilers and thwarts
            size = rng.uniform((0.02, 0.3, 0.3), (0.2, 0.7, 1.0)) * (length, beam, depth)
            size[2] += floor.mean()
            place = (rng.uniform(-0.35, 0.2) * length, 0, 0)
            relief.box(place, size, rng.normal(0, 0.05), log_uniform(rng, 0.7, 3))

    if rng.random() < 0.25:  # broken in two
        gap = np.abs(x - length * (rng.uniform(-0.2, 0.2) + 0.015 * rot)) < 0.03 * length
        relief.top[gap] = 0
    list_, trim = rng.normal(0, 0.25) * depth / beam, rng.normal(0, 0.3) * depth / length
    relief.sink(np.minimum(list_ * y + trim * x, 0.9 * relief.top))
    for _ in range(rng.integers(0, 24 if state == "collapsed" else 8)):  # spars and plating
        start = rng.uniform((-0.45, -0.65, 0), (0.45, 0.65, 0.2)) * (length, beam, depth)
        end = start + rng.normal(0, (0.05 * length, 0.15 * beam, 0.1 * depth))
        relief.rod(start, end, (0.7 * wall, 0.6 * wall), log_uniform(rng, 1, 4))
    relief.roughen(rng, 0.1 * length, depth * log_uniform(rng, 0.005, 0.07), rng.uniform(1, 4))
    relief.gloss = rng.uniform(0, 3)
    return relief
