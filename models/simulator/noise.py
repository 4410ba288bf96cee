"""Random fields. Each is made once, wraps at its edges, and is then read at any scale."""

from functools import cache

import cv2
import numpy as np

FIELD_PX = 512


def _filtered(seed: int, gain: np.ndarray) -> np.ndarray:
    white = np.random.default_rng(seed).standard_normal(gain.shape)
    field = np.fft.ifft2(np.fft.fft2(white) * gain).real
    return (field / field.std()).astype(np.float32)


def _frequencies() -> tuple[np.ndarray, np.ndarray]:
    cycles = np.fft.fftfreq(FIELD_PX)
    return cycles[None, :], cycles[:, None]


@cache
def fractal() -> np.ndarray:
    """Unit variance, with features from 4 to about 60 pixels across."""
    f = np.hypot(*_frequencies())
    return _filtered(1, (f > 0) * np.exp(-((f / 0.15) ** 2)) / (f + 0.008) ** 1.6)


@cache
def ripples() -> np.ndarray:
    """Unit variance. Crests are 8 pixels apart, and wander and fork as sand's do."""
    x, y = _frequencies()
    return _filtered(2, np.exp(-(((np.abs(x) - 0.125) / 0.016) ** 2) - (y / 0.018) ** 2))


@cache
def pebbles() -> np.ndarray:
    """Scattered bumps 2 to 8 pixels across, most of them low, on a field of zeros."""
    rng = np.random.default_rng(3)
    field = np.zeros((2 * FIELD_PX, 2 * FIELD_PX), np.float32)
    for sigma, count, height in ((0.7, 9000, 0.3), (1.2, 1200, 0.6), (2.0, 120, 1.0)):
        points = np.zeros_like(field)
        points.flat[rng.integers(0, field.size, count)] = height * rng.exponential(0.7, count)
        field += cv2.GaussianBlur(points, (0, 0), sigma) * np.float32(2 * np.pi * sigma**2)
    return field


@cache
def _rayleigh() -> np.ndarray:
    """Speckle amplitude with a mean of one, in grains about two pixels across."""
    rng = np.random.default_rng(4)
    waves = rng.standard_normal((2 * FIELD_PX, 2 * FIELD_PX, 2), np.float32)
    waves = cv2.GaussianBlur(waves, (0, 0), 0.8)
    amplitude = np.hypot(waves[..., 0], waves[..., 1])
    return amplitude / amplitude.mean()


def _crop(
    field: np.ndarray, rng: np.random.Generator, shape: tuple[int, ...], steps: tuple[float, float]
) -> np.ndarray:
    x, y = rng.integers(0, len(field), 2)
    matrix = np.array([[steps[1], 0, x], [0, steps[0], y]], np.float64)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(field, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)


def speckle(
    rng: np.random.Generator, shape: tuple[int, ...], grain_px: tuple[float, float]
) -> np.ndarray:
    """Fresh speckle whose grains are `grain_px` rows by columns."""
    return _crop(_rayleigh(), rng, shape, (2 / max(grain_px[0], 0.7), 2 / max(grain_px[1], 0.7)))


def blotches(rng: np.random.Generator, shape: tuple[int, ...], size_px: float) -> np.ndarray:
    """A fresh unit field whose largest features are about `size_px` across."""
    return _crop(fractal(), rng, shape, (30 / size_px, 30 / size_px))


def wander(seed: tuple[int, ...], times_s: np.ndarray, period_s: float) -> np.ndarray:
    """A smooth signal of unit variance. It depends on time alone, so any stretch can be made."""
    rng = np.random.default_rng(seed)
    periods = period_s * np.exp(rng.uniform(-0.9, 0.9, 8))
    phases = rng.uniform(0, 2 * np.pi, 8)
    return np.sin(2 * np.pi * times_s[:, None] / periods + phases).sum(1) / 2
