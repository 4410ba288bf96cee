"""Ditched aircraft and sunken cars."""

import numpy as np
from numpy.random import Generator

from .bed import log_uniform
from .noise import blotches
from .relief import Relief


def _wing(
    relief: Relief,
    root: tuple[float, float],
    chords: tuple[float, float],
    reach_m: float,
    slants: tuple[float, float],
    reflectivity: float,
) -> None:
    """From `root` (forward, up) out to one side. `slants` are its sweep and its dihedral."""
    share = relief.y / reach_m
    out = np.abs(relief.y)
    tip = np.sqrt((1 - share**12).clip(0))
    half = (chords[0] + (chords[1] - chords[0]) * share) * tip / 2 + 1e-6
    profile = (1 - ((relief.x - root[0] + slants[0] * out) / half) ** 2).clip(0) * (share >= 0)
    middle, thickness = root[1] + slants[1] * out, 0.14 * half * np.sqrt(profile)
    top = np.maximum(middle + thickness, thickness) * (profile > 0)
    relief.add(top, middle - thickness, reflectivity)


def aircraft(rng: Generator) -> Relief:
    """Anything from a light plane to a bomber or a jet, often with a wing or its tail torn off."""
    length = log_uniform(rng, 8, 30)
    jet = rng.random() < 0.2
    span = length * (rng.uniform(0.6, 1) if jet else rng.uniform(1.05, 1.65))
    radius = length * rng.uniform(0.04, 0.085)
    relief = Relief(1.3 * length, 1.15 * span, max(length, span) / 150)
    belly = radius * rng.uniform(0.2, 1.5)
    skin = log_uniform(rng, 0.5, 4)  # smooth sheet mirrors the sound away, and growth scatters it

    nose, waist = length / 2, length * rng.uniform(-0.15, 0.05)
    neck = nose - length * rng.uniform(0.08, 0.25)
    tail = -length / 2 if rng.random() < 0.88 else waist - length * rng.uniform(0.02, 0.2)
    relief.rod((nose, 0, belly), (neck, 0, belly), (radius * rng.uniform(0.3, 0.9), radius), 2)
    relief.rod((neck, 0, belly), (waist, 0, belly), (radius, radius), 2)
    relief.rod((neck, 0, belly + radius / 2), (neck - radius, 0, belly), (0.7 * radius,) * 2, 3)
    booms = [0] if rng.random() < 0.92 else [-0.16 * span, 0.16 * span]
    for y in booms:
        relief.rod((waist, y, belly), (tail, y, belly), (radius / len(booms), 0.35 * radius), 2)

    root = (
        length * rng.uniform(-0.05 if jet else 0.1, 0.27),
        belly + radius * rng.uniform(-0.6, 1),
    )
    chord = length * rng.uniform(0.15, 0.45 if jet else 0.32)
    chords = chord, chord * rng.uniform(0.15, 0.5 if jet else 0.9)
    slants = rng.uniform(0.3, 0.9) if jet else rng.uniform(-0.05, 0.15), rng.normal(0.03, 0.05)
    engines = rng.uniform(0.12, 0.17) * span * np.arange(1, rng.choice([1, 1, 2, 2, 3]))
    torn, stabiliser = rng.choice([-1, 0, 1], p=[0.1, 0.8, 0.1]), rng.uniform(0.12, 0.22) * span
    for side in (-1, 1):
        reach = span / 2 * (rng.uniform(0.15, 0.7) if side == torn else 1)
        _wing(relief, root, chords, side * reach, slants, skin * log_uniform(rng, 0.6, 1.6))
        for out in engines[engines < reach]:
            start = np.array([root[0] - slants[0] * out, side * out, root[1]])
            relief.rod(start, start + np.array([0.75 * chord, 0, 0]), (0.55 * radius,) * 2, 3)
        if tail == -length / 2 and rng.random() < 0.9:
            at, widths = (tail + 0.3 * chord, belly + 0.3 * radius), (0.6 * chord, 0.35 * chord)
            _wing(relief, at, widths, side * stabiliser, (slants[0], 0), skin)
    if tail == -length / 2 and rng.random() < 0.8:  # or else it lies on its back
        fin = (1 - np.abs(relief.x - tail - 0.25 * chord) / (0.6 * chord)).clip(0, 0.7)
        for y in booms if rng.random() < 0.8 else (-stabiliser, stabiliser):
            plate = (np.abs(relief.y - y) < relief.step_m) * (fin > 0)
            relief.add(plate * (belly + fin * length * rng.uniform(0.15, 0.3)), belly, 2)

    if rng.random() < 0.4:  # ribs and frames show through
        pitch = relief.step_m * rng.uniform(3, 8)
        ribs = np.where(np.abs(relief.y) < radius, relief.x, relief.y) % pitch < relief.step_m
        relief.reflectivity *= np.where(ribs, 1.5, rng.uniform(0.2, 1))
    if rng.random() < 0.4:  # the skin has gone in places
        holes = blotches(rng, relief.top.shape, rng.uniform(8, 40)) > rng.uniform(0.7, 1.8)
        relief.top[holes] *= rng.uniform(0, 0.6)
    tilt = rng.normal(0, 0.07) * relief.y + rng.normal(0, 0.04) * relief.x
    relief.sink(np.minimum(tilt, 0.9 * relief.top))
    relief.strew(rng, int(rng.integers(1, 25)) * (rng.random() < 0.4), radius)
    relief.roughen(rng, length / rng.uniform(6, 25), radius * log_uniform(rng, 0.005, 0.1), 2)
    relief.encrust(0.3 * radius, log_uniform(rng, 0.3, 6))
    relief.gloss = rng.uniform(0, 4)
    return relief.finished()


def car(rng: Generator) -> Relief:
    """On its wheels or on its roof."""
    length, width, height = rng.uniform((3.6, 1.55, 1.3), (5.5, 2, 1.9))
    relief = Relief(1.1 * length, 1.2 * width, 0.04)
    upright, waist = rng.random() < 0.6, height * rng.uniform(0.55, 0.68)
    relief.box((0, 0, 0.15), (length, width, waist - 0.15), reflectivity=log_uniform(rng, 0.3, 2))
    if upright:
        cabin = length * rng.uniform(0.3, 0.7)
        middle = -rng.uniform(0, length - cabin) / 2.5
        fall = np.maximum(np.abs(relief.x - middle) - cabin / 2 + 0.3, 0) * rng.uniform(0.6, 2)
        roof = (height - fall) * (np.abs(relief.y) < 0.43 * width) * (abs(relief.x) < length / 2)
        relief.add(roof.clip(0), 0.15, log_uniform(rng, 0.3, 2))
    for x in (-0.3 * length, 0.3 * length):
        for y in (-0.45 * width, 0.45 * width):
            relief.box((x, y, 0 if upright else waist - 0.3), (0.62, 0.22, 0.62), reflectivity=3)
    relief.sink(rng.uniform(0, 0.35))
    relief.roughen(rng, 0.8, log_uniform(rng, 0.003, 0.05), rng.uniform(1, 3))
    relief.gloss = rng.uniform(0.5, 4)
    return relief.finished()
