"""Families of made-up objects, from which a network learns to tell any shape from another."""

import numpy as np
from numpy.random import Generator

from .bed import log_uniform
from .relief import Relief

_LIKENESS = 0.045  # how far members of a family differ, on each number's scale of 0 to 1


def artefact(family: int, rng: Generator) -> Relief:
    """Rods, boxes, rings and mounds, about 2 m across. The family sets the plan, `rng` the rest."""
    plan = np.random.default_rng([1, family])
    parts = plan.choice(4, plan.integers(2, 7), p=[0.4, 0.35, 0.1, 0.15])
    sides = (1, -1) if plan.random() < 0.5 else (1,)
    relief = Relief(3.6, 3.6, 0.03)
    for part in parts:
        drawn = (plan.random(8) + rng.normal(0, _LIKENESS, 8)).clip(0, 1)
        x, y, angle = (drawn[:3] - 0.5) * (1.5, 0.9, np.pi)
        length, width, height = 0.3 + 1.5 * drawn[3], 0.1 + drawn[4] ** 2, 0.1 + 0.5 * drawn[5]
        lift, hardness = max(drawn[6] - 0.65, 0), 0.6 * 5 ** drawn[7]
        for side in sides:
            away = np.hypot(relief.x - x, relief.y - side * y)
            if part == 0:
                radius = 0.04 + width / 5
                middle = np.array([x, side * y, radius + lift])
                half = np.array([np.cos(angle), side * np.sin(angle), 0]) * length / 2
                relief.rod(middle - half, middle + half, (radius, radius), hardness)
            elif part == 1:
                relief.box((x, side * y, lift), (length, width, height), side * angle, hardness)
            elif part == 2:
                relief.add((np.abs(away - length / 2.5) < 0.06) * height, 0, hardness)
            else:
                relief.add((1 - away * 2.5 / length).clip(0) ** width * height, 0, hardness)
    relief.roughen(rng, 0.4, log_uniform(rng, 0.002, 0.025), rng.uniform(0, 3))
    relief.sink(rng.uniform(0, 0.04))
    relief.gloss = rng.uniform(0, 4)
    return relief.finished()
