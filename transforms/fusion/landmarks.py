"""What two passes saw in common, and how far apart they put it."""

from dataclasses import dataclass

import msgspec
import numpy as np

from ...schemas.settings import Settings
from . import earth
from .arrays import among, distinct, starts, unpack
from .labels import Labels
from .passes import Run
from .placing import Shift, place
from .seams import suppress
from .strips import STRIP, sample

GROUND_RESOLUTION = 12  # cells about 19 m wide tell which passes overlap
_MOST_MARKS = 60  # of one pass, in one comparison
_MOST_PAIRS = 400
_PATCH_M = 10.0

MARK = np.dtype(
    [
        ("point", "<f8", 3),
        ("cell", "<u8"),
        ("tow", "<c16"),  # the course as a unit step; zero where the layback is known
        ("variance_m2", "<f8"),
        ("confidence", "<f8"),
        ("density", "<f8"),  # of landmarks that could be taken for it, in a square metre
        ("label", "<u2"),
        ("scale", "<u2"),
    ]
)


class Outline(msgspec.Struct, frozen=True):
    """The little that alignment needs to know of a pass."""

    id: str
    vessel: str
    start_us: int
    end_us: int
    ground: bytes  # sorted H3 cells
    marks: bytes  # of MARK, most confident first

    @property
    def cells(self) -> np.ndarray:
        return np.frombuffer(self.ground, np.uint64)

    @property
    def landmarks(self) -> np.ndarray:
        return np.frombuffer(self.marks, MARK)


def outline(run: Run, settings: Settings, labels: Labels) -> Outline:
    first, last = run.legs[0], run.legs[-1]
    head = (run.id, run.vessel, first.stretch.track.time_us[0], last.end.time_us)
    if not settings.align or not any(leg.detections for leg in run.legs):
        return Outline(*head, b"", b"")
    pieces = place(run, Shift(), settings)
    strips = unpack((piece.strips for piece in pieces), STRIP)
    ground = distinct(earth.cells_at(sample(strips, 10.0, 0.1)[1], GROUND_RESOLUTION))
    area_m2 = float((abs(np.diff(strips["knot"])) * (strips["far_m"] - strips["near_m"])).sum())
    area_m2 /= max(len(distinct(strips["khz"])), 1)
    every = (sighting for piece in pieces for sighting in piece.sightings)
    sightings = [s for s in suppress(every, labels, settings.nms_overlap) if not s.detection.cut]
    sightings.sort(key=lambda s: -s.detection.confidence)
    found = [s.detection for s in sightings]
    marks = np.zeros(len(found), MARK)
    marks["point"] = earth.points_of(found)
    marks["cell"] = earth.cells_at(marks["point"], GROUND_RESOLUTION)
    if all(leg.stretch.layback_m is None for leg in run.legs):
        marks["tow"] = earth.unit([d.heading_deg - d.crab_deg for d in found])
    marks["variance_m2"] = [s.own_m**2 for s in sightings]
    marks["confidence"] = confidence = np.array([d.confidence for d in found])
    marks["label"] = [labels.numbers[d.label] for d in found]
    marks["scale"] = [labels.scales[d.label] for d in found]
    peers = np.searchsorted(-confidence, -0.7 * confidence, side="right")
    marks["density"] = (peers - 0.5) / max(area_m2, 500.0)
    return Outline(*head, ground.tobytes(), marks.tobytes())


def overlapping(outlines: list[Outline], most: int) -> list[tuple[int, int]]:
    """Pairs each pass with a few earlier ones, so that the cost is linear over one spot too."""
    visitors: dict[int, list[int]] = {}
    pairs = []
    for later, found in enumerate(outlines):
        shared: dict[int, int] = {}
        for cell in found.cells.tolist() if found.marks else ():
            before = visitors.setdefault(cell, [])
            for earlier in before[-most:]:
                shared[earlier] = shared.get(earlier, 0) + 1
            before.append(later)
        partners = sorted(shared, key=lambda k: (-shared[k], -k))[:most]
        pairs += [(earlier, later) for earlier in sorted(partners)]
    return pairs


@dataclass(frozen=True)
class Matches:
    """Guesses that a landmark of one pass is a landmark of another, and what each one implies."""

    step: np.ndarray  # from the first pass's landmark to the second's
    tow: np.ndarray  # how that step grows with each metre of unknown layback
    variance_m2: np.ndarray
    log_odds: np.ndarray  # for the guess, given all that agree with it, before its step is weighed
    agree: np.ndarray  # [guess, guess]
    log_null: float  # on the same scale, for the passes having nothing in common


def match(
    a: Outline, b: Outline, laybacks_m: tuple[float, float], reach_m: float, most_layback_m: float
) -> Matches | None:
    """Guesses within `reach_m`, under the given laybacks or up to `most_layback_m` more."""
    (ours, our_loss), (theirs, their_loss) = _chosen(a, b), _chosen(b, a)
    here = earth.moved(ours["point"], -laybacks_m[0] * ours["tow"])
    there = earth.moved(theirs["point"], -laybacks_m[1] * theirs["tow"])
    step = earth.steps(here[:, None], there[None])
    tow = theirs["tow"] - ours["tow"][:, None]
    layback_m = ((step * tow.conj()).real / np.maximum(abs(tow) ** 2, 0.1)).clip(0, most_layback_m)
    variance = ours["variance_m2"][:, None] + theirs["variance_m2"]
    near = abs(step - layback_m * tow) < reach_m + 3 * np.sqrt(variance)
    i, j = np.nonzero(near & (ours["scale"][:, None] == theirs["scale"]))
    if not len(i):
        return None
    confidence = np.sqrt(ours["confidence"][i] * theirs["confidence"][j])
    strongest = np.sort(np.argsort(-confidence, kind="stable")[:_MOST_PAIRS])
    i, j, again = i[strongest], j[strongest], _seen_again(confidence[strongest])
    step, tow, layback_m, variance = step[i, j], tow[i, j], layback_m[i, j], variance[i, j]
    density = np.sqrt(_density(ours)[i] * _density(theirs)[j])
    gain = again / (1 - again) / density * np.where(ours["label"][i] == theirs["label"][j], 1, 0.5)

    # Row m: what every other guess is worth if guess m is right.
    left = step - layback_m[:, None] * tow
    doubt_m2 = variance + variance[:, None]
    misfit = np.square(abs(left - left.diagonal()[:, None])) / doubt_m2
    apart = (i != i[:, None]) & (j != j[:, None])
    worth = np.log1p(apart * gain * np.exp(-misfit / 2) / (2 * np.pi * doubt_m2))
    support = np.maximum.reduceat(worth, starts(i), axis=1)  # a landmark matches once
    # Each set of agreeing guesses is met once through each of its members.
    members = 1 + (-np.expm1(-support)).sum(axis=1)
    log_odds = np.log(gain / members) + support.sum(axis=1)
    agree = (misfit < 6) & apart | np.eye(len(i), dtype=bool)
    # One time in five, passes share nothing, and then unmatched landmarks need no excuse.
    log_null = float(np.logaddexp(0, np.log(0.25) + (our_loss + their_loss) / 2))
    return Matches(step, tow, variance, log_odds, agree, log_null)


def _seen_again(confidence: np.ndarray) -> np.ndarray:
    return 0.1 + 0.7 * confidence


def _chosen(found: Outline, other: Outline) -> tuple[np.ndarray, float]:
    """The landmarks to compare, and the log odds against the other pass missing them all."""
    marks = found.landmarks
    shared = among(marks["cell"], other.cells)
    rows = np.argsort(~shared, kind="stable")[:_MOST_MARKS]
    marks, shared = marks[rows], shared[rows]
    return marks, float(-np.log1p(-_seen_again(marks["confidence"][shared])).sum())


def _density(marks: np.ndarray) -> np.ndarray:
    """In a patch of rocks, chance matches are likelier than the whole pass would suggest."""
    close = earth.distances(marks["point"][:, None], marks["point"]) < _PATCH_M
    peers = (close & (marks["confidence"] >= 0.7 * marks["confidence"][:, None])).sum(axis=1)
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
