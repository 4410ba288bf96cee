"""Finds a layback that nobody recorded, from how passes in different directions disagree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .landmarks import Outline
from .matching import Matches, log_nearness, match
from .passes import MAX_FOUND_LAYBACK_M

_LEAST_M = 2.5  # anything shorter cannot be told from GPS error, and is mended with it
_TRIED_M = np.concatenate([[0], np.arange(_LEAST_M, MAX_FOUND_LAYBACK_M, 0.25)])
_TOWED = 0.35  # the share of surveys with an unrecorded layback, before any evidence
_USUAL_M = 25.0
_MOST_PAIRS = 12
_MOST_GUESSES = 30


class Layback(NamedTuple):
    metres: float
    belief: float  # the chance that the truth is near it
    none: float  # the chance that there is no layback


def find_layback(pairs: Sequence[tuple[Outline, Outline]], gps_error_m: float) -> Layback | None:
    """The likeliest layback other than none, from overlapping passes of one outing."""
    across = [pair for pair in pairs if _differ(*pair)]
    across.sort(key=lambda pair: -min(map(_richness, pair)))
    log_odds, passes, used = np.zeros(len(_TRIED_M)), set(), 0
    blur_m = 1.0
    for a, b in across[:_MOST_PAIRS]:
        # On a bare bed highlights may be noise, whose disagreement says nothing against a target.
        views = [(a, b), (a.without_highlights(), b.without_highlights())]
        found = [match(*view, (0.0, 0.0), 6 * gps_error_m, MAX_FOUND_LAYBACK_M) for view in views]
        if not any(found):
            continue
        log_odds += np.logaddexp.reduce([_log_odds(m, gps_error_m) for m in found if m])
        for matches in filter(None, found):
            blur_m = max(blur_m, float(np.sqrt(matches.variance_m2[matches.log_odds.argmax()])))
        passes |= {a.id, b.id}
        used += 1
    if not used:
        return None
    log_odds /= max(1.0, 2 * used / len(passes))  # pairs that share a pass repeat its evidence
    prior = np.exp(-_TRIED_M / _USUAL_M)
    prior *= _TOWED / prior[1:].sum()
    prior[0] = 1 - _TOWED
    belief = prior * np.exp(log_odds - log_odds.max())
    belief /= belief.sum()
    peak_m = _TRIED_M[1 + belief[1:].argmax()]
    near = (abs(_TRIED_M - peak_m) <= 1.5 * gps_error_m + blur_m) & (_TRIED_M > 0)
    mass = float(belief[near].sum())
    mean_m = float((belief * _TRIED_M)[near].sum()) / max(mass, 1e-300)
    return Layback(round(mean_m, 1), mass, float(belief[0]))


def _log_odds(found: Matches, gps_error_m: float) -> np.ndarray:
    """For each layback tried, against the passes being unrelated."""
    rows = np.argsort(-found.log_odds, kind="stable")[:_MOST_GUESSES]
    left = found.step[rows, None] - _TRIED_M * found.tow[rows, None]
    each = log_nearness(left, found.variance_m2[rows, None], gps_error_m)
    each += found.log_odds[rows, None]
    top = max(each.max(), found.log_null)
    return np.log(np.exp(each - top).sum(axis=0) + np.exp(found.log_null - top) + 1e-300) + top


def _richness(found: Outline) -> float:
    """One clear detection is worth a field of highlights."""
    clearest = found.without_highlights().landmarks["confidence"].max(initial=0)
    return float(found.landmarks["confidence"].sum() + 20 * clearest)


def _differ(a: Outline, b: Outline) -> bool:
    """Layback moves passes of one direction alike, so they say nothing of it."""
    ours, theirs = a.landmarks["tow"].mean(), b.landmarks["tow"].mean()
    return bool(ours and theirs and abs(ours - theirs) > 0.5)
