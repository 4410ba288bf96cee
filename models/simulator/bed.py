"""The bottom's small relief and texture, fixed to the ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from . import noise


@dataclass(frozen=True)
class Bed:
    seed: int = 0
    mottle_db: float = 1.5  # patches of harder and softer ground
    mottle_m: float = 5.0
    patch_db: float = 0.0  # the step at sharp edges between two kinds of ground
    relief_m: float = 0.015  # hummocks and hollows
    relief_length_m: float = 3.0
    ripple_m: float = 0.006  # height, where there are ripples
    ripple_length_m: float = 0.5
    pebble_m: float = 0.03  # the height of the larger ones
    pebble_width_m: float = 0.15
    glint: float = 3.0  # how much harder than the bed a pebble is

    def sample(self, east_m: np.ndarray, north_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Height and reflectivity (power, near one) at float32 positions."""
        places = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, (4, 3))

        def read(layer: int, field: np.ndarray, pixel_m: float) -> np.ndarray:
            angle, x0, y0 = places[layer] * (1, 80, 80)
            cos, sin = np.cos(angle) / pixel_m, np.sin(angle) / pixel_m
            maps = []
            for a, b, start in ((cos, sin, x0), (-sin, cos, y0)):
                # OpenCV's coordinates end at 32767, so whole periods are taken off.
                periods = (a * east_m.flat[0] + b * north_m.flat[0]) // len(field)
                maps.append(cv2.addWeighted(east_m, a, north_m, b, start - periods * len(field)))
            return cv2.remap(field, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

        mottle = read(0, noise.fractal(), self.mottle_m / 30)
        decibels = mottle * self.mottle_db
        if self.patch_db:
            decibels += np.clip(mottle * 5 - 2, -0.5, 0.5) * self.patch_db
        reflectivity = cv2.exp(decibels * 0.23)
        height = read(1, noise.fractal(), self.relief_length_m / 30) * self.relief_m
        if self.ripple_m:
            sand = np.clip(0.6 - mottle, 0, 1) * self.ripple_m
            height += read(2, noise.ripples(), self.ripple_length_m / 8) * sand
        if self.pebble_m:
            stones = read(3, noise.pebbles(), self.pebble_width_m / 5)
            stones *= np.clip(mottle * 0.4 + 0.8, 0.1, 1.5)
            height += stones * self.pebble_m
            reflectivity *= stones * self.glint + 1
        return height, reflectivity


FLAT_BED = Bed(mottle_db=0, relief_m=0, ripple_m=0, pebble_m=0)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def random_bed(rng: np.random.Generator, scale: float = 1.0) -> Bed:
    """Anything from smooth mud to rippled sand and stony ground. `scale` enlarges its features."""
    relief_length_m = log_uniform(rng, 1, 10) * scale
    ripple_length_m = log_uniform(rng, 0.2, 1.6) * scale
    pebble_width_m = log_uniform(rng, 0.08, 0.4) * scale
    return Bed(
        seed=int(rng.integers(2**31)),
        mottle_db=log_uniform(rng, 0.3, 3),
        mottle_m=log_uniform(rng, 1, 15) * scale,
        patch_db=rng.uniform(-7, 7) * (rng.random() < 0.25),
        relief_m=relief_length_m * log_uniform(rng, 0.0006, 0.018),
        relief_length_m=relief_length_m,
        ripple_m=ripple_length_m * log_uniform(rng, 0.004, 0.04) * (rng.random() < 0.3),
        ripple_length_m=ripple_length_m,
        pebble_m=pebble_width_m * log_uniform(rng, 0.03, 0.5) * (rng.random() < 0.8),
        pebble_width_m=pebble_width_m,
        glint=log_uniform(rng, 0.5, 20),
    )
