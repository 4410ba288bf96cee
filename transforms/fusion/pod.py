"""The modelled probability of detection (POD): of one look, and of looks from many directions."""

import numpy as np

MAX_POD = 0.99
_DIRECTIONS = np.exp(2j * np.pi * np.arange(8) / 8)
_REPEAT_WORTH = 0.35  # of a look from a direction that has been tried

# The chance of detection in good data, by ground range in altitudes. Steep looks throw little
# shadow, and shallow ones little echo.
_ALTITUDES = (0.0, 0.5, 1.0, 2.0, 7.0, 12.0, 25.0)
_BY_ALTITUDES = (0.1, 0.5, 0.81, 0.91, 0.91, 0.84, 0.48)
# What is left of it towards the last usable echo, and towards the coarsest usable data.
_BY_REACH = ((0.75, 1.0), (1.0, 0.93))
_BY_COARSENESS = ((0.25, 0.55, 1.0), (1.0, 0.89, 0.58))


def look_pod(
    range_m: np.ndarray, altitude_m: np.ndarray, far_m: np.ndarray, coarseness: np.ndarray
) -> np.ndarray:
    """One look's POD. `coarseness` is the data's resolution over the worst that the label bears."""
    pod = np.interp(range_m / np.maximum(altitude_m, 0.1), _ALTITUDES, _BY_ALTITUDES)
    pod *= np.interp(range_m / np.maximum(far_m, 0.1), *_BY_REACH)
    return pod * np.interp(coarseness, *_BY_COARSENESS)


def pooled(weights: np.ndarray, beams: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Sums runs of weights that begin at `first`, discounting looks from the same direction.

    Each look shares its weight among the compass points near its beam, and each point keeps the
    largest share. One look keeps its whole weight, and another look never lowers the sum.
    """
    facing = np.maximum((beams[:, None] * _DIRECTIONS).real, 0)
    shares = facing * facing * (weights / 2)[:, None]
    novel = np.maximum.reduceat(shares, first).sum(axis=1)
    return (1 - _REPEAT_WORTH) * novel + _REPEAT_WORTH * np.add.reduceat(weights, first)


def pooled_pod(pod: np.ndarray, beams: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A target that one look missed is likely a faint one, so later looks find it less often.

    Visibility is taken to vary among targets as a gamma distribution of shape two.
    """
    effort = pooled(1 / np.sqrt(1 - pod) - 1, beams, first)
    return np.minimum(1 - 1 / np.square(1 + effort), MAX_POD)
