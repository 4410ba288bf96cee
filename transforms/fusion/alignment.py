"""Brings passes into line with each other, where what they saw in common leaves little doubt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ...schemas.settings import Settings
from .landmarks import Outline, overlapping
from .layback import find_layback
from .matching import log_nearness, match
from .placing import Shift

OUTING_GAP_US = 2 * 3600 * 1_000_000  # after a longer break, the cable may be another length
_PARTNERS = 6
_APPLY_LAYBACK = 2 / 3
_SUSPECT_LAYBACK = 0.4
_APPLY_OFFSET = 0.9
_NEGLIGIBLE_M = 0.5  # an echo's centre moves as much as this with the direction of the look
_OUTLIER_M = 1.5
_RANGE_BIAS_M = 0.3


class Alignment(msgspec.Struct, frozen=True):
    shifts: dict[str, Shift]  # by pass id, for every pass
    notes: list[str]


class _Tie(NamedTuple):
    a: int
    b: int
    step: complex  # the offset of pass a less that of pass b
    beam: complex  # what a bias in range would add to that, for each metre
    weight: float


def align(
    outlines: Iterable[Outline], settings: Settings, assumed_m: Mapping[str, float] | None = None
) -> Alignment:
    """Each pass's layback and GPS offset. Passes that never meet do not affect each other.

    `assumed_m` has vessels' laybacks as found earlier. They stand unless these passes refute them.
    """
    passes = sorted(outlines, key=lambda found: (found.start_us, found.id))
    pairs = overlapping(passes, _PARTNERS)
    gps_error_m = max(settings.gps_error_m, 0.2)
    laybacks, notes = _laybacks(passes, pairs, gps_error_m, assumed_m or {})
    found = (_tie(a, b, passes, laybacks, gps_error_m) for a, b in pairs)
    ties = [tie for tie in found if tie] if settings.gps_error_m else []
    shifts = [Shift(layback_m) for layback_m in laybacks]
    for members, offsets in _frames(ties, gps_error_m):
        if abs(offsets).max() < _NEGLIGIBLE_M:
            offsets[:] = 0
        for k, offset in zip(members, (offsets.round(2) + 0).tolist(), strict=True):
            shifts[k] = Shift(
                laybacks[k], offset.real, offset.imag, passes[members[0]].id, len(members)
            )
    return Alignment({p.id: shift for p, shift in zip(passes, shifts, strict=True)}, notes)


def _laybacks(
    passes: list[Outline],
    pairs: list[tuple[int, int]],
    gps_error_m: float,
    assumed_m: Mapping[str, float],
) -> tuple[list[float], list[str]]:
    outing: list[int] = []  # for each pass, the first pass of its outing
    latest: dict[str, int] = {}
    for k, found in enumerate(passes):
        before = latest.get(found.vessel, k)
        same = before < k and found.start_us - passes[before].end_us <= OUTING_GAP_US
        outing.append(outing[before] if same else k)
        latest[found.vessel] = k
    within: dict[int, list[tuple[Outline, Outline]]] = {}
    for a, b in pairs:
        if outing[a] == outing[b]:
            within.setdefault(outing[a], []).append((passes[a], passes[b]))
    applied, notes = {}, []
    for first, compared in sorted(within.items()):
        layback = find_layback(compared, gps_error_m)
        if layback and layback.belief >= _APPLY_LAYBACK:
            applied[first] = layback.metres
        elif layback and layback.none >= 0.95:
            applied[first] = 0.0
        elif layback and layback.belief >= _SUSPECT_LAYBACK:
            notes.append(
                f"The passes of {passes[first].vessel} hint at an unrecorded layback of about "
                f"{layback.metres:.0f} m, too faintly to apply it. If the sonar was towed, "
                "give --layback."
            )
    return [applied.get(k, assumed_m.get(passes[k].vessel, 0.0)) for k in outing], notes


def _tie(
    a: int, b: int, passes: list[Outline], laybacks: list[float], gps_error_m: float
) -> _Tie | None:
    """The step between two passes, if two or more landmarks agree on it and on no other."""
    found = match(passes[a], passes[b], (laybacks[a], laybacks[b]), 6 * gps_error_m, 0.0)
    if found is None:
        return None
    log_odds = found.log_odds + log_nearness(found.step, found.variance_m2, gps_error_m)
    total = np.logaddexp(np.logaddexp.reduce(log_odds), found.log_null)
    agreed = found.agree[log_odds.argmax()]
    weights = 1 / found.variance_m2[agreed]
    step = complex((found.step[agreed] * weights).sum() / weights.sum())
    alike = np.square(abs(found.step - step)) < 9 * found.variance_m2
    if agreed.sum() < 2 or np.exp(log_odds[alike] - total).sum() < _APPLY_OFFSET:
        return None
    # GPS error drifts along a pass, which no number of landmarks can average away.
    beam = complex((found.beam[agreed] * weights).sum() / weights.sum())
    return _Tie(a, b, step, beam, 1 / (1 / float(weights.sum()) + 0.3**2))


def _frames(ties: list[_Tie], gps_error_m: float) -> list[tuple[list[int], np.ndarray]]:
    """Each set of passes that are tied together, with their offsets. Ties that jar are cut."""
    frames = []
    waiting = _connected(ties)
    while waiting:
        linked = waiting.pop()
        members = sorted({k for tie in linked for k in (tie.a, tie.b)})
        a, b, step, beam, weight = map(np.array, zip(*linked, strict=True))
        a, b = np.searchsorted(members, a), np.searchsorted(members, b)
        # Steps that are all small show a better GPS than was feared, and so move passes less.
        shown_m2 = (np.square(abs(step)).sum() / 4 + 0.1 * gps_error_m**2) / (len(step) + 0.1)
        sigma_m = min(gps_error_m, 1.5 * float(np.sqrt(shown_m2)))
        offsets, leaning = (_solve(a, b, x, weight, len(members), sigma_m) for x in (step, beam))
        # Each pass sees an object's near face. Taken for GPS error, that would draw every line of
        # a survey towards the next, and shrink the whole.
        left, lever = step - offsets[a] + offsets[b], beam - leaning[a] + leaning[b]
        pull, stiffness = ((weight * beam.conj() * x).real.sum() for x in (left, lever))
        bias_m = pull / (stiffness + _RANGE_BIAS_M**-2)
        offsets, step = offsets - bias_m * leaning, step - bias_m * beam
        jar = abs(offsets[a] - offsets[b] - step) / (_OUTLIER_M + 2 / np.sqrt(weight))
        if jar.max() <= 1:
            frames.append((members, offsets))
        else:
            limit = max(1.0, 0.8 * jar.max())
            waiting += _connected([t for t, j in zip(linked, jar, strict=True) if j <= limit])
    return frames


def _connected(ties: Sequence[_Tie]) -> list[list[_Tie]]:
    leader: dict[int, int] = {}

    def root(k: int) -> int:
        while (above := leader.setdefault(k, k)) != k:
            leader[k], k = leader[above], above
        return k

    for tie in ties:
        leader[root(tie.b)] = root(tie.a)
    sets: dict[int, list[_Tie]] = {}
    for tie in ties:
        sets.setdefault(root(tie.a), []).append(tie)
    return list(sets.values())


def _solve(
    a: np.ndarray, b: np.ndarray, step: np.ndarray, weight: np.ndarray, count: int, sigma_m: float
) -> np.ndarray:
    """Least squares over the ties, with each offset drawn to zero as GPS error would have it.

    Conjugate gradients keep the cost linear in the number of ties.
    """

    def gathered(pulls: np.ndarray) -> np.ndarray:
        total = np.zeros(count, complex)
        np.add.at(total, a, weight * pulls)
        np.subtract.at(total, b, weight * pulls)
        return total

    offsets = np.zeros(count, complex)
    left = direction = gathered(step)
    size = np.square(abs(left)).sum()
    for _ in range(1000):
        if size < 1e-10:
            break
        pushed = gathered(direction[a] - direction[b]) + direction / sigma_m**2
        stride = size / (direction.conj() * pushed).real.sum()
        offsets, left = offsets + stride * direction, left - stride * pushed
        size, before = np.square(abs(left)).sum(), size
        direction = left + size / before * direction
    return offsets
