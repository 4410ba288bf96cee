"""Other windows made from one: varied, at an image's edge, or without its object."""

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.noise import speckle


def vary(window: np.ndarray, rng: Generator) -> np.ndarray:
    """The window as it might look off centre, at another size, or through another sonar.

    It is never rotated: a shadow falls away from the track.
    """
    side = len(window)
    warp = cv2.getRotationMatrix2D((side / 2, side / 2), 0, np.exp(rng.uniform(-0.2, 0.2)))
    warp[:, 2] += rng.uniform(-0.08, 0.08, 2) * side
    view = cv2.warpAffine(
        window, warp, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    ).astype(np.float32)
    if rng.random() < 0.5:
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.004, 0.012) * side)
    mean = view.mean() + 1e-3
    view = (view / mean) ** np.exp(rng.uniform(-0.4, 0.4)) * min(mean, 100)
    if rng.random() < 0.5:
        view *= 1 + (speckle(rng, view.shape, (1.5, 1.5)) - 1) * rng.uniform(0, 0.6)
    return near_edge(view.clip(0, 255).astype(np.uint8), 0.25, rng)


def near_edge(window: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    """By chance, the window as it is at an image's edge or corner, partly plain grey."""
    if rng.random() >= chance:
        return window
    window, grey, first = window.copy(), np.median(window), rng.integers(4)
    for turns in range(first, first + rng.choice([1, 1, 2])):
        np.rot90(window, turns)[: int(min(rng.uniform(0.1, 0.6), 0.5) * len(window))] = grey
    return window


def rim(window: np.ndarray, rng: Generator) -> np.ndarray:
    """Background made from the seabed along one edge of an object's window."""
    side, turns = len(window), int(rng.integers(4))
    strip = np.rot90(window, turns)[: side // 4]
    filled = np.pad(strip, ((0, side - len(strip)), (0, 0)), "symmetric")
    return near_edge(np.ascontiguousarray(np.rot90(filled, -turns)), 0.4, rng)
