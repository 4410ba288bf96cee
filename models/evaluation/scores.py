"""Matching what was found to what is there, and the figures that follow from it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from ..boxes import iou


@dataclass(frozen=True)
class Score:
    hits: int = 0
    false_alarms: int = 0
    misses: int = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        """Zero when nothing was claimed, so that silence never scores well."""
        return self.hits / max(self.hits + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.hits + self.misses, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.false_alarms + self.misses, 1)


@dataclass(frozen=True)
class Outcomes:
    """Every claim made for one label, and how many objects there were to find."""

    confidence: np.ndarray
    hit: np.ndarray  # bool
    objects: int

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(
            np.concatenate([np.zeros(0), *(part.confidence for part in parts)]),
            np.concatenate([np.zeros(0, bool), *(part.hit for part in parts)]),
            sum(part.objects for part in parts),
        )

    def at(self, threshold: float) -> Score:
        claimed = self.confidence >= threshold
        hits = int(self.hit[claimed].sum())
        return Score(hits, int(claimed.sum()) - hits, self.objects - hits)

    def curve(self) -> list[tuple[float, Score]]:
        """The score at every threshold that changes it, from the highest down."""
        levels, level_of = np.unique(-self.confidence, return_inverse=True)
        claims = np.bincount(level_of).cumsum().tolist()
        hits = np.bincount(level_of, self.hit).cumsum().astype(int).tolist()
        return [
            (-level, Score(hit, claimed - hit, self.objects - hit))
            for level, claimed, hit in zip(levels.tolist(), claims, hits, strict=True)
        ]

    def average_precision(self) -> float:
        """The area under the precision-recall curve, without interpolation."""
        scores = [score for _, score in self.curve()]
        steps = np.diff([0.0, *(score.recall for score in scores)])
        return float(steps @ [score.precision for score in scores])


def assign(affinity: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """For each claim the object that it takes, or -1. `affinity` is [claims, objects].

    Claims choose in order of confidence, so one assignment is right for every threshold. Each
    takes the free object with its highest affinity above zero. A second claim on an object is a
    false alarm.
    """
    taken = np.full(len(confidence), -1)
    free = np.ones(affinity.shape[1], bool)
    order = np.argsort(-confidence, kind="stable")
    for claim in order[affinity[order].sum(axis=1) > 0]:
        wanted = affinity[claim] * free
        if wanted.max() > 0:
            taken[claim] = wanted.argmax()
            free[taken[claim]] = False
    return taken


def match_boxes(
    found: np.ndarray, confidence: np.ndarray, truth: np.ndarray, min_iou: float | None = None
) -> np.ndarray:
    """For each found box the true box that it hits, or -1.

    By default two boxes agree when either holds the other's centre. That asks whether a diver
    would be sent to the object, and not how its outline was drawn.
    """
    found, truth = np.reshape(found, (-1, 4)), np.reshape(truth, (-1, 4))
    overlap = iou(found, truth)
    if min_iou is None:
        agree = _holds_centre(found, truth) | _holds_centre(truth, found).T
    else:
        agree = overlap >= min_iou
    return assign(agree * (1 + overlap), confidence)


def box_outcomes(
    found: np.ndarray, confidence: np.ndarray, truth: np.ndarray, min_iou: float | None = None
) -> Outcomes:
    """One image's outcomes for one label."""
    return Outcomes(confidence, match_boxes(found, confidence, truth, min_iou) >= 0, len(truth))


def class_scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> list[Score]:
    """A classifier's score for each class."""
    table = np.zeros((classes, classes), int)
    np.add.at(table, (truth, predicted), 1)
    hits = table.diagonal()
    rows = zip(hits, table.sum(axis=0) - hits, table.sum(axis=1) - hits, strict=True)
    return [Score(*map(int, row)) for row in rows]


def _holds_centre(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    centres = (inner[:, :2] + inner[:, 2:]) / 2
    return ((outer[:, None, :2] <= centres) & (centres <= outer[:, None, 2:])).all(axis=2)
