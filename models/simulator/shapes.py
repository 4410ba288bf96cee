"""Every kind of object, as a function from random numbers to a relief."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.random import Generator

from .artefacts import artefact
from .bed import log_uniform
from .bodies import body
from .noise import blotches
from .relief import Relief
from .ships import ship
from .vehicles import aircraft, car
from .wrecks import wreck


def _manufactured(relief: Relief, rng: Generator) -> Relief:
    relief.roughen(rng, 0.4, rng.uniform(0, 0.004), rng.uniform(0, 1.5))
    relief.sink(relief.top.max() * rng.uniform(0, 0.15))
    relief.reflectivity *= 1.5
    relief.gloss = rng.uniform(0.5, 4)
    return relief.finished()


def block(rng: Generator) -> Relief:
    size = rng.uniform((0.8, 0.6, 0.35), (1.3, 0.9, 0.7))
    relief = Relief(size[0], size[1], 0.02)
    relief.box((0, 0, 0), size)
    return _manufactured(relief, rng)


def cone(rng: Generator) -> Relief:
    """Truncated, as bottom mines are."""
    radius, height, flat = rng.uniform((0.42, 0.35, 0.15), (0.65, 0.6, 0.5))
    relief = Relief(2 * radius, 2 * radius, 0.02)
    relief.add(height * ((1 - np.hypot(relief.x, relief.y) / radius) / (1 - flat)).clip(0, 1))
    return _manufactured(relief, rng)


def sphere(rng: Generator) -> Relief:
    radius = rng.uniform(0.3, 0.55)
    relief = Relief(2 * radius, 2 * radius, 0.02)
    relief.rod((0, 0, radius), (0, 0, radius), (radius, radius))
    return _manufactured(relief, rng)


def cylinder(rng: Generator) -> Relief:
    length, radius = rng.uniform((1.4, 0.2), (2.5, 0.3))
    relief = Relief(length, 2 * radius, 0.02)
    half = np.sqrt((radius**2 - relief.y**2).clip(0)) * (np.abs(relief.x) <= length / 2)
    relief.add((radius + half) * (half > 0), radius - half)
    return _manufactured(relief, rng)


def rock(rng: Generator) -> Relief:
    length = log_uniform(rng, 0.25, 1.5)
    width, height = length * rng.uniform((0.5, 0.15), (1, 0.55))
    relief = Relief(1.5 * length, 1.5 * width, length / 24)
    lumps = blotches(rng, relief.top.shape, 20).clip(-2, 2) * rng.uniform(0.15, 0.4)
    inside = 1 + lumps - (relief.x * 2 / length) ** 2 - (relief.y * 2 / width) ** 2
    relief.add(height * inside.clip(0) ** rng.uniform(0.35, 0.9))
    relief.roughen(rng, length / 2, 0.08 * height, rng.uniform(1, 3))
    return relief.finished()


def rubble(rng: Generator) -> Relief:
    """A heap or string of stones, or a coral head."""
    length, stone = rng.uniform(1, 3.5), log_uniform(rng, 0.08, 0.3)
    width, heap = length * rng.uniform(0.3, 1), rng.uniform(0, 0.5)
    relief = Relief(length + 1, width + 1, 0.035)
    for _ in range(rng.integers(5, 26)):
        x, y = rng.normal(0, 0.22, 2).clip(-0.5, 0.5)
        at = np.array([x * length, y * width, heap * max(0.5 - np.hypot(x, y), 0)])
        radius = stone * rng.uniform(0.5, 1.4)
        relief.rod(at, at + rng.normal(0, stone / 2, 3) * (1, 1, 0), (radius, 0.7 * radius))
    relief.bottom[:] = 0
    relief.roughen(rng, 0.4, 0.15 * stone, rng.uniform(1, 4))
    return relief.finished()


def log(rng: Generator) -> Relief:
    """A trunk or a branch, which may fork and may stick up."""
    length, radius = log_uniform(rng, 1.5, 8), log_uniform(rng, 0.04, 0.2)
    relief = Relief(length + 1, length, max(0.025, length / 160))
    joints = np.linspace((-length / 2, 0, 0.6 * radius), (length / 2, 0, 0.6 * radius), 5)
    joints[:, 1] += rng.normal(0, 0.02 * length, 5)
    joints[:, 2] += np.linspace(0, rng.uniform(0, 0.7) * (rng.random() < 0.3), 5)
    radii = np.linspace(radius, radius * rng.uniform(0.4, 0.9), 5).clip(relief.step_m)
    for i in range(4):
        relief.rod(joints[i], joints[i + 1], (radii[i], radii[i + 1]))
        if length > 2.5 and rng.random() < 0.3:
            twig = rng.uniform((0.05, -0.3, 0), (0.25, 0.3, 0.1)) * length
            relief.rod(joints[i], joints[i] + twig, (0.6 * radii[i], 0.035))
    relief.roughen(rng, 0.5, 0.08 * radius, rng.uniform(1, 3))
    return relief.finished()


def weed(rng: Generator) -> Relief:
    length = rng.uniform(0.7, 4)
    width = length * rng.uniform(0.4, 1)
    relief = Relief(1.3 * length, 1.3 * width, 0.04)
    density = 1 - (relief.x * 2 / length) ** 2 - (relief.y * 2 / width) ** 2
    density = density + 0.4 * blotches(rng, density.shape, 25).clip(-2, 2)
    stalks = rng.random(density.shape) < density * rng.uniform(0.2, 0.7)
    stalks[len(stalks) // 2] |= np.abs(relief.x) < 0.05
    tops = stalks * rng.uniform(0.1, 1, stalks.shape) * log_uniform(rng, 0.1, 0.8)
    relief.add(tops, 0.6 * tops, 0.8)
    return relief.finished()


def tyre(rng: Generator) -> Relief:
    radius, tube = rng.uniform((0.22, 0.07), (0.5, 0.13))
    relief = Relief(2 * (radius + tube), 2 * (radius + tube), 0.02)
    half = np.sqrt((tube**2 - (np.hypot(relief.x, relief.y) - radius) ** 2).clip(0))
    relief.add((tube / 2 + half) * (half > 0))
    return relief.finished()


def rope(rng: Generator) -> Relief:
    length = rng.uniform(2, 8)
    relief = Relief(2 * length, 2 * length, 0.04)
    bearings = np.cumsum(rng.normal(rng.normal(0, 0.1), 0.12, 10))
    steps = np.stack([np.cos(bearings), np.sin(bearings), np.zeros(10)], 1) * length / 10
    knots = np.cumsum(steps, 0)
    knots[:, 2] = np.linspace(-0.01, rng.uniform(0, 0.6) * (rng.random() < 0.4), 10)
    for i in range(9):
        relief.rod(knots[i], knots[i + 1], (0.035, 0.035), 1.5)
    return relief.finished()


def fish(rng: Generator) -> Relief:
    """One fish or a small shoal, swimming clear of the bed."""
    length = log_uniform(rng, 0.25, 1.0)
    count = 1 if rng.random() < 0.6 else rng.integers(2, 9)
    relief = Relief(4, 3, 0.025)
    level = rng.uniform(0.2, 0.9)
    for _ in range(count):
        at = rng.uniform((-1.2, -1.2, level), (1.2, 1.2, level + 0.2))
        nose = np.array([length / 2, rng.normal(0, 0.08 * length), 0])
        for end in (at + 0.7 * nose, at - nose):
            relief.rod(at, end, (0.03 + 0.07 * length, 0.025), 3)
    return relief.finished()


_TARGETS = (body, wreck, block, cone, sphere, cylinder)
_CLUTTER = (rock, rubble, log, weed, tyre, rope, fish)
_OTHERS = (ship, aircraft, car)  # for training alone
ARTEFACTS = tuple(f"artefact{family}" for family in range(240))
SHAPES: dict[str, Callable[[Generator], Relief]] = {
    **{shape.__name__: shape for shape in _TARGETS + _CLUTTER + _OTHERS},
    **{name: partial(artefact, family) for family, name in enumerate(ARTEFACTS)},
}
TARGETS = tuple(shape.__name__ for shape in _TARGETS)
CLUTTER = tuple(shape.__name__ for shape in _CLUTTER)


@lru_cache(maxsize=1024)
def relief_of(shape: str, seed: int) -> Relief:
    return SHAPES[shape](np.random.default_rng(seed))
