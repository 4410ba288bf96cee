"""Flattens the fall of the echo with range, without flattening what lies on the bed."""

from functools import lru_cache

import numpy as np

SEABED = 80  # the grey of an ordinary bed in a tile, and of pixels that hold no data
SHADOW = 0.25  # of the bed's level
_QUANTILE = 0.65  # above the median, so that even a long shadow stays dark
_SMOOTHING = 0.12  # of the range: fine near nadir, where the beam pattern is, and broad far out
_DRIFT = 1.25  # a tile may be this much brighter or darker than its surroundings


def range_profile(ground: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The bed's usual level in each column of a coarse ground-range image."""
    if not valid.any():
        return np.ones(ground.shape[1], np.float32)
    level = _upper_level(ground, valid)
    # A wreck's shadow can outlast any quantile. It shows as a deep valley, with bed on both sides.
    rim = np.minimum(np.maximum.accumulate(level), np.maximum.accumulate(level[::-1])[::-1])
    if np.any(level < SHADOW * rim):
        valid = valid & (ground >= SHADOW * rim)
        level = _upper_level(ground, valid)
    floor = 1e-3 * level.max() + 1e-20
    profile = np.exp((_smoother(len(level)) * np.log(np.maximum(level, floor))).sum(axis=1))
    relative = np.minimum(ground / profile, 2)[valid].mean()
    return (profile * min(max(relative, 0.5), 1.5)).astype(np.float32)


def _upper_level(ground: np.ndarray, valid: np.ndarray) -> np.ndarray:
    counts = valid.sum(axis=0)
    columns = np.flatnonzero(counts)
    ordered = np.sort(np.where(valid, ground, np.inf), axis=0)
    level = ordered[(counts[columns] * _QUANTILE).astype(int), columns]
    return np.interp(np.arange(len(counts)), columns, level)


def flatten(
    ground: np.ndarray, profile: np.ndarray, profile_px: float, unseen: np.ndarray
) -> np.ndarray:
    """Grey levels about SEABED. `profile_px` is the width of a profile column in pixels."""
    at = (np.arange(ground.shape[1]) + 0.5) / profile_px - 0.5
    grey = ground * (SEABED / np.interp(at, np.arange(len(profile)), profile)).astype(np.float32)
    sample = grey[::4, ::4][~unseen[::4, ::4]]
    if len(sample):  # follows a change of the sonar's gain sooner than the profile can
        level = max(float(np.minimum(sample, 255).mean()), 0.1 * SEABED)
        grey *= min(max(level, SEABED / _DRIFT), SEABED * _DRIFT) / level
    image = np.clip(grey, 0, 255, out=grey).astype(np.uint8)
    image[unseen] = SEABED
    return image


@lru_cache(maxsize=16)
def _smoother(size: int) -> np.ndarray:
    index = np.arange(size)
    # Narrower towards the far end, so that it stays even on both sides and does not lift the tail.
    sigma = np.maximum(np.minimum(_SMOOTHING * index, (size - index) / 2), 0.7)
    weights = np.exp(-0.5 * ((index - index[:, None]) / sigma[:, None]) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)
