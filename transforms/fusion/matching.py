"""Which landmarks two passes have in common, and how far apart they put them."""

from dataclasses import dataclass

import numpy as np

from . import earth
from .arrays import among, starts
from .landmarks import UNLABELLED, Outline

_MOST_MARKS = 60  # of one pass, in one comparison
_MOST_PAIRS = 400
_PATCH_M = 10.0
_NOTHING_SHARED = 0.1  # the chance that all is fish and noise, so that misses need no excuse


@dataclass(frozen=True)
class Matches:
    """Guesses that a landmark of one pass is a landmark of another, and what each one implies."""

    step: np.ndarray  # from the first pass's landmark to the second's
    tow: np.ndarray  # how that step grows with each metre of unknown layback
    beam: np.ndarray  # how it grows with each metre by which both passes overstate range
    variance_m2: np.ndarray
    log_odds: np.ndarray  # for the guess, given all that agree with it, before its step is weighed
    agree: np.ndarray  # [guess, guess]
    log_null: float  # on the same scale, for the passes having nothing in common


def match(
    a: Outline, b: Outline, laybacks_m: tuple[float, float], reach_m: float, most_layback_m: float
) -> Matches | None:
    """Guesses within `reach_m`, under the given laybacks or up to `most_layback_m` more."""
    common = _common_ground(a, b)
    (ours, our_loss), (theirs, their_loss) = _chosen(a, b, common), _chosen(b, a, common)
    here = earth.moved(ours["point"], -laybacks_m[0] * ours["tow"])
    there = earth.moved(theirs["point"], -laybacks_m[1] * theirs["tow"])
    step = earth.steps(here[:, None], there[None])
    tow = theirs["tow"] - ours["tow"][:, None]
    layback_m = ((step * tow.conj()).real / np.maximum(abs(tow) ** 2, 0.1)).clip(0, most_layback_m)
    variance = ours["variance_m2"][:, None] + theirs["variance_m2"]
    near = abs(step - layback_m * tow) < reach_m + 3 * np.sqrt(variance)
    i, j = np.nonzero(near & (ours["large"][:, None] == theirs["large"]))
    if not len(i):
        return None
    count = _MOST_MARKS
    if len(i) > _MOST_PAIRS:  # fewer landmarks of each, then
        rank = np.maximum(i, j)
        count = int(np.partition(rank, _MOST_PAIRS)[_MOST_PAIRS])
        i, j = i[rank < count], j[rank < count]
    loss = (our_loss[:count].sum() + their_loss[:count].sum()) / 2
    log_unmatched = np.log(1 - _NOTHING_SHARED) - loss
    again = _seen_again(np.sqrt(ours["confidence"][i] * theirs["confidence"][j]))
    step, tow, layback_m, variance = step[i, j], tow[i, j], layback_m[i, j], variance[i, j]
    density = np.maximum(_density(ours)[i], _density(theirs)[j])
    gain = again / (1 - again) / density * np.where(ours["label"][i] == theirs["label"][j], 1, 0.5)

    # Row m: what every other guess is worth if guess m is right.
    left = step.astype(np.complex64)[None]
    if most_layback_m:
        left = left - layback_m.astype(np.float32)[:, None] * tow.astype(np.complex64)
    off = left - (step - layback_m * tow).astype(np.complex64)[:, None]
    square_m2 = off.real * off.real + off.imag * off.imag
    m, n = np.nonzero(square_m2 < (24 * variance).astype(np.float32))
    apart = (i[m] != i[n]) & (j[m] != j[n])
    m, n = m[apart], n[apart]
    doubt_m2 = variance[m] + variance[n]
    misfit = square_m2[m, n] / doubt_m2
    worth = np.log1p(gain[n] * np.exp(-misfit / 2) / (2 * np.pi * doubt_m2))
    once = starts(m, i[n])  # a landmark matches once
    support = np.maximum.reduceat(worth, once)
    # Each set of agreeing guesses is met once through each of its members.
    members = 1 + np.bincount(m[once], -np.expm1(-support), len(i))
    log_odds = np.log(gain / members) + np.bincount(m[once], support, len(i))
    log_odds += log_unmatched
    agree = np.eye(len(i), dtype=bool)
    agree[m, n] = misfit < 6
    log_null = float(np.logaddexp(log_unmatched, np.log(_NOTHING_SHARED)))
    return Matches(
        step, tow, theirs["beam"][j] - ours["beam"][i], variance, log_odds, agree, log_null
    )


def _seen_again(confidence: np.ndarray) -> np.ndarray:
    return 0.1 + 0.7 * confidence


def _common_ground(a: Outline, b: Outline) -> np.ndarray:
    """Cells that both passes cover. Of long passes, only a part, so that both choose alike."""
    cells = a.cells[among(a.cells, b.cells)]
    crowd = max(among(found.landmarks["cell"], cells).sum() for found in (a, b))
    if crowd <= 2 * _MOST_MARKS:
        return cells
    centres = earth.centres(cells)
    middle = centres[earth.distances(centres.mean(axis=0), centres).argmin()]
    nearest = np.argsort(earth.distances(middle, centres), kind="stable")
    return np.sort(cells[nearest[: 1 + len(cells) * 2 * _MOST_MARKS // crowd]])


def _chosen(found: Outline, other: Outline, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks to compare, and the log odds against the other pass missing each."""
    marks = found.landmarks
    shared = among(marks["cell"], other.cells)
    wanted = among(marks["cell"], common) | shared & (marks["label"] != UNLABELLED)
    rows = np.lexsort((shared, ~wanted))[:_MOST_MARKS]
    marks, shared = marks[rows], shared[rows]
    return marks, -np.log1p(-_seen_again(marks["confidence"])) * shared


def _density(marks: np.ndarray) -> np.ndarray:
    """In a patch of rocks, chance matches are likelier than the whole pass would suggest."""
    close = earth.distances(marks["point"][:, None], marks["point"]) < _PATCH_M
    close &= marks["confidence"] >= 0.7 * marks["confidence"][:, None]
    plain = marks["label"] == UNLABELLED
    peers = (close & (plain == plain[:, None])).sum(axis=1)
    return np.maximum(marks["density"], (peers - 2) / (np.pi * _PATCH_M**2))


def log_nearness(step: np.ndarray, variance_m2: np.ndarray, gps_error_m: float) -> np.ndarray:
    """The log density of a step between two passes' GPS errors.

    Passes made minutes apart often share most of their error, and now and then do far worse.
    """
    square = np.square(abs(step))
    parts = [
        np.log(share / (2 * np.pi * spread)) - square / (2 * spread)
        for share, times in ((0.25, 0.3), (0.73, 1.0), (0.02, 2.0))
        for spread in [variance_m2 + 2 * (times * gps_error_m) ** 2]
    ]
    return np.logaddexp(np.logaddexp(parts[0], parts[1]), parts[2])
