"""Simulated seabed with no target on it, from featureless mud to boulder fields and reefs."""

import cv2
import numpy as np
from numpy.random import Generator

from ..simulator.bed import log_uniform
from ..simulator.noise import blotches
from ..simulator.tiles import render_tile

_SHAPE = (192, 192)


def seabed(rng: Generator, pixel_m: float) -> np.ndarray:
    """Amplitude near one, without speckle."""
    kinds = ["plain", "natural", "stony", "rugged", "ridged", "banked"]
    kind = rng.choice(kinds, p=[0.1, 0.24, 0.08, 0.3, 0.13, 0.15])
    if kind == "plain":
        power = np.exp(blotches(rng, _SHAPE, rng.uniform(10, 100)) * rng.uniform(0, 0.3))
    elif kind == "rugged":
        power = _rugged(rng)
    elif kind == "ridged":
        power = _ridged(rng)
    elif kind == "banked":
        power = _banked(rng)
    else:
        clutter = int(rng.integers(20, 90)) if kind == "stony" else None
        power = render_tile(rng, pixel_m, _SHAPE, clutter=clutter).power
    amplitude = np.sqrt(cv2.GaussianBlur(power, (3, 5), 0.7) + log_uniform(rng, 0.005, 0.3))
    return _distort(rng, amplitude)


def wreckage(rng: Generator) -> np.ndarray:
    """Part of a wreck from close by. Its frames and spars must not pass for limbs."""
    pixel_m = log_uniform(rng, 0.04, 0.09)
    kind = str(rng.choice(["wreck", "ship"]))
    power = render_tile(rng, pixel_m, _SHAPE, [kind], centred=rng.random() < 0.6).power
    power *= np.exp(blotches(rng, _SHAPE, rng.uniform(5, 30)) * (power > 1.5) * rng.uniform(0, 0.8))
    return _distort(rng, np.sqrt(power + log_uniform(rng, 0.005, 0.2)))


def _rugged(rng: Generator) -> np.ndarray:
    """Echo power of outcrops that stand out of sediment and shade one another."""
    size = log_uniform(rng, 18, 130)
    land = cv2.GaussianBlur(blotches(rng, _SHAPE, size), (0, 0), size / rng.uniform(8, 30))
    if rng.random() < 0.3:  # a bank or a ledge along the track
        land += blotches(rng, (1, _SHAPE[1]), 200) * rng.uniform(0.5, 2)
    rock = (land - np.quantile(land, rng.uniform(0.05, 0.75))).clip(0)
    hard = (rock * 6).clip(0, 1)
    knobs = np.abs(blotches(rng, _SHAPE, lump := log_uniform(rng, 6, 40)))
    height = rock ** rng.uniform(0.5, 1) * size * log_uniform(rng, 0.03, 0.3)
    height = height + hard * knobs * lump * log_uniform(rng, 0.02, 0.15)
    return _lit(rng, height, hard)


def _ridged(rng: Generator) -> np.ndarray:
    """Sand waves, ledges and the furrows of trawls and anchors: as long as a hull, and as steep."""
    size, stretch = log_uniform(rng, 25, 160), log_uniform(rng, 2, 10)
    side = int(1.5 * max(_SHAPE))
    land = cv2.GaussianBlur(blotches(rng, (int(side / stretch), side), size), (0, 0), size / 25)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 50), 1)
    turn[:, 2] -= (side - np.array(_SHAPE)) / 2
    land = cv2.warpAffine(cv2.resize(land, (side, side), None, 0, 0, cv2.INTER_CUBIC), turn, _SHAPE)
    land = cv2.GaussianBlur(land - np.quantile(land, rng.uniform(0.4, 0.95)), (0, 0), 1)
    if rng.random() < 0.35:
        height = np.exp(-((land / log_uniform(rng, 0.03, 0.3)) ** 2)) * rng.normal(0, 2)
    else:
        crests = -np.abs(land) if rng.random() < 0.5 else land.clip(0, rng.uniform(0.3, 3))
        height = crests * size * log_uniform(rng, 0.02, 0.2)
    hard = (land * 3).clip(0, 1) * (rng.random() < 0.5)
    rough = blotches(rng, _SHAPE, lump := log_uniform(rng, 3, 14))
    return _lit(rng, height + (0.3 + hard) * rough * lump * log_uniform(rng, 0.003, 0.1), hard)


def _banked(rng: Generator) -> np.ndarray:
    """A river's stony bank, which is long and bright and has darkness behind it, as a hull does."""
    toe, shore = (
        blotches(rng, (_SHAPE[0], 1), rng.uniform(60, 300)) * rng.uniform(2, 14)
        + blotches(rng, _SHAPE, rng.uniform(6, 30)) * rng.uniform(0, 3)
        for _ in range(2)
    )
    beyond = np.arange(_SHAPE[1], dtype=np.float32) - rng.uniform(50, 140)
    hard = ((beyond + log_uniform(rng, 10, 60) + toe) / rng.uniform(3, 25)).clip(0, 1)
    stones = np.abs(blotches(rng, _SHAPE, lump := log_uniform(rng, 3, 25)))
    height = (hard + rng.uniform(0, 0.4)) * stones * lump * log_uniform(rng, 0.02, 0.2)
    wet = ((shore - beyond) / rng.uniform(1, 8)).clip(log_uniform(rng, 0.005, 0.2), 1)
    return _lit(rng, height, hard) * wet


def _lit(rng: Generator, height: np.ndarray, hard: np.ndarray) -> np.ndarray:
    """Echo power of ground whose heights are in pixels."""
    grazing = log_uniform(rng, 0.12, 1)  # the tangent
    sight = height + grazing * np.arange(_SHAPE[1])
    lit = sight >= np.maximum.accumulate(sight, axis=1)
    along, across = np.gradient(height)
    facing = (1 + across / grazing).clip(0) / np.sqrt(1 + along**2 + across**2)
    mottle = np.exp(blotches(rng, _SHAPE, rng.uniform(4, 20)) * hard * rng.uniform(0, 0.8))
    power = lit * facing ** rng.uniform(0.7, 1.6) * (1 + hard * log_uniform(rng, 0.1, 5)) * mottle
    return (power / power.mean()).astype(np.float32)


def _distort(rng: Generator, amplitude: np.ndarray) -> np.ndarray:
    """The smear of a yawing boat, and the stretch and ragged edge that tiles have near nadir."""
    rows, columns = np.indices(_SHAPE, np.float32)
    if rng.random() < 0.12:  # a bank, with no echo from beyond it
        shore = blotches(rng, (_SHAPE[0], 1), rng.uniform(30, 200)) * rng.uniform(2, 14)
        beyond = columns - shore - rng.uniform(50, 170)
        amplitude *= 1 + rng.uniform(0, 1.5) * np.exp(-np.abs(beyond) / rng.uniform(3, 25))
        amplitude[beyond > 0] = rng.uniform(0.05, 0.6)
    if rng.random() < 0.4:
        period = rng.uniform(40, 200)
        yaw = cv2.blur(blotches(rng, (_SHAPE[0], 1), period), (1, 15))
        rows = rows + yaw * period * rng.uniform(0.03, 0.2) * (0.4 + columns / _SHAPE[1])
        columns = columns + blotches(rng, (_SHAPE[0], 1), rng.uniform(5, 60)) * rng.uniform(0, 3)
    if rng.random() < 0.2:
        altitude = rng.uniform(20, 150)
        error = blotches(rng, (_SHAPE[0], 1), rng.uniform(8, 50)) * log_uniform(rng, 0.3, 3)
        columns = np.hypot(columns, altitude) - altitude + error + rng.uniform(0, 3)
        amplitude[:, :2] *= rng.uniform(0.1, 0.7)  # water
        amplitude[:, 2:4] *= rng.uniform(1, 2.5)  # the first return
        columns = columns.clip(0)
    return cv2.remap(amplitude, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
