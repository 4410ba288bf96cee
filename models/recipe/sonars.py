"""The same ground as another sonar, gain setting or screenshot would show it."""

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.bed import log_uniform
from ..simulator.noise import blotches, speckle


def grain(rng: Generator, shape: tuple[int, ...], depth: float) -> np.ndarray:
    """Speckle with a mean of one. A depth of one is a single look's."""
    size_px = log_uniform(rng, 0.8, 3.5), log_uniform(rng, 0.8, 2)
    return speckle(rng, shape, size_px) * depth + (1 - depth)


def resample(rng: Generator, ground: np.ndarray) -> np.ndarray:
    """Fewer pings and samples, a wider beam, and a boat that rocks."""
    height, width = ground.shape
    if rng.random() < 0.15:
        sway = blotches(rng, (height, 1), rng.uniform(3, 25)) * rng.uniform(0.2, 1.3)
        rows, columns = np.indices(ground.shape, np.float32)
        ground = cv2.remap(ground, columns + sway, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    if rng.random() < 0.45:
        few = int(width / log_uniform(rng, 1, 2.2)), int(height / log_uniform(rng, 1, 4))
        ground = cv2.resize(ground, few, interpolation=cv2.INTER_AREA)
        if rng.random() < 0.5:
            ground *= 1 + rng.uniform(0.05, 0.5) * (speckle(rng, ground.shape, (1, 1)) - 1)
        ground = cv2.resize(ground, (width, height), interpolation=cv2.INTER_CUBIC)
    return ground


def smeared(rng: Generator, ground: np.ndarray) -> np.ndarray:
    """On the inside of a turn the beam lingers, and draws each stone out into a wavy streak."""
    rows, columns = np.indices(ground.shape, np.float32)
    line = (len(ground), 1)
    pace = np.exp(blotches(rng, line, rng.uniform(60, 400)) * 0.5 - rng.uniform(0.5, 2))
    rows += np.cumsum(pace.clip(max=1) - 1, axis=0) + len(ground) * rng.uniform(0, 0.5)
    columns += blotches(rng, line, rng.uniform(20, 150)) * rng.uniform(0, 4)
    beat = np.sin(np.arange(len(ground), dtype=np.float32)[:, None] / log_uniform(rng, 0.4, 3))
    columns += beat * log_uniform(rng, 0.05, 1.2)  # the boat rolls too
    ground = cv2.remap(ground, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    ground *= 1 + beat * log_uniform(rng, 0.01, 0.2)
    return ground * grain(rng, ground.shape, rng.uniform(0, 0.4))


def water_column(rng: Generator, shape: tuple[int, ...], edge_px: float) -> np.ndarray:
    """A gain that gives dark water, then the bright first return."""
    edge = edge_px + blotches(rng, (shape[0], 1), 75) * rng.uniform(0, 2.5)
    beyond = np.arange(shape[1], dtype=np.float32) - edge
    bright = 1 + rng.uniform(0, 1.5) * np.exp(-np.abs(beyond) / rng.uniform(2, 30))
    return np.where(beyond < 0, log_uniform(rng, 0.04, 0.5), bright)


def adjusted(rng: Generator, ground: np.ndarray, gammas: tuple[float, float]) -> np.ndarray:
    """Bytes from amplitudes, as an operator sets the display for a picture worth keeping."""
    ground = cv2.pow(np.maximum(ground, 1e-3), log_uniform(rng, *gammas))
    black = np.quantile(ground, 0.01) * rng.uniform(0, 1)
    white = np.quantile(ground, 1 - log_uniform(rng, 0.001, 0.06)) * rng.uniform(1, 1.4)
    return ((ground - black) * 255 / (white - black)).clip(0, 255).astype(np.uint8)


def display(rng: Generator, ground: np.ndarray, gammas: tuple[float, float]) -> np.ndarray:
    """Bytes from amplitudes near one, with noise, uneven gain, a tone curve and clipping."""
    height, width = ground.shape
    if rng.random() < 0.3:
        ground = ground * grain(rng, ground.shape, rng.uniform(0.1, 0.5))
    if rng.random() < 0.3:
        ground = ground + grain(rng, ground.shape, 1) * log_uniform(rng, 0.03, 0.4)
    if rng.random() < 0.5:
        stripes = rng.normal(0, log_uniform(rng, 0.005, 0.1), (height, 1))
        stripes += blotches(rng, (height, 1), rng.uniform(10, 100)) * rng.uniform(0, 0.12)
        if rng.random() < 0.2:  # the operator turns the gain knob
            stripes[rng.integers(height) :] += rng.normal(0, 1)
        fall = blotches(rng, (1, width), rng.uniform(40, 200)) * rng.uniform(0, 0.25)
        ground = ground * np.exp(stripes, dtype=np.float32) * np.exp(fall)
    ground = cv2.pow(np.maximum(ground, 1e-3), log_uniform(rng, *gammas))
    if rng.random() < 0.15:  # the display's black level is turned up
        ground = np.maximum(ground - cv2.mean(ground)[0] * rng.uniform(0, 0.7), 1e-3)
    mean = rng.choice([80, log_uniform(rng, 14, 120), rng.uniform(110, 190)], p=[0.4, 0.4, 0.2])
    image = cv2.convertScaleAbs(ground, alpha=mean / cv2.mean(ground)[0])
    if rng.random() < 0.15:
        _, jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, rng.integers(55, 96)))
        image = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
    return image
