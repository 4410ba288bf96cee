"""Flattens the fall of the echo with range, without flattening what lies on the bed."""

from functools import lru_cache

import cv2
import numpy as np

SEABED = 80  # the grey of an ordinary bed in a tile, and of pixels that hold no data
SHADOW = 0.25  # of the bed's level
_QUANTILE = 0.65  # above the median, so that even a long shadow stays dark
_SMOOTHING = 0.12  # of the range: fine near nadir, where the beam pattern is, and broad far out
_FEW_ROWS = 28  # about seven metres
_DRIFT = 1.2  # the bed itself may make a tile this much brighter or darker
_STEP = 1.8  # but not, across the whole range, from one row to the next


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
    if len(ground) < _FEW_ROWS:  # one object could fill a column, so its neighbours outvote it
        around = np.arange(len(level))[:, None] + np.arange(-7, 8)
        level = np.median(level[np.clip(around, 0, len(level) - 1)], axis=1)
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
    grey *= _row_gains(grey, unseen)[:, None]
    image = np.clip(grey, 0, 255, out=grey).astype(np.uint8)
    image[unseen] = SEABED
    return image


def _row_gains(grey: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Undoes a change of the sonar's gain, which lifts or lowers whole rows at once."""
    step = max(grey.shape[1] // 32, 1)
    seen = ~unseen[:, ::step]
    ordered = np.sort(grey[:, ::step] * seen, axis=1)
    bright = ordered[np.arange(len(grey)), -1 - seen.sum(axis=1) // 4] / np.float32(1.1 * SEABED)
    level = np.clip(cv2.medianBlur(bright[:, None], 5)[:, 0], 1 / 6, 6)
    heard = level[seen.any(axis=1)]
    if len(heard) < 4 or np.abs(np.log(heard[3:] / heard[:-3])).max() > np.log(_STEP):
        return 1 / level
    usual = float(np.sort(heard)[len(heard) // 2])
    return np.full_like(level, min(max(usual, 1 / _DRIFT), _DRIFT) / usual)


@lru_cache(maxsize=16)
def _smoother(size: int) -> np.ndarray:
    index = np.arange(size)
    # Narrower towards the far end, so that it stays even on both sides and does not lift the tail.
    sigma = np.maximum(np.minimum(_SMOOTHING * index, (size - index) / 2), 0.7)
    weights = np.exp(-0.5 * ((index - index[:, None]) / sigma[:, None]) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)
