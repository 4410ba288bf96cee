"""The result of an evaluation, whatever was evaluated."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from ...schemas.errors import UserError
from .scores import Outcomes, Score

Picture = tuple[np.ndarray, np.ndarray | None]  # grey, and a box to draw on it


@dataclass(frozen=True)
class Mistake:
    kind: Literal["false alarm", "miss"]
    label: str
    confidence: float  # of a miss: the best claim on it that fell below the threshold, or zero
    where: str
    picture: Callable[[], Picture]  # called only for the mistakes that are shown


@dataclass(frozen=True)
class Evaluation:
    kind: Literal["chips", "images", "survey"]
    outcomes: dict[str, Outcomes]
    thresholds: dict[str, float]
    area_m2: float | None
    mistakes: list[Mistake]
    notes: list[str]
    extra: dict[str, Any] = field(default_factory=dict)

    def worst(self, kind: str, count: int) -> list[Mistake]:
        """The most confident false alarms, or the misses that were furthest from being found."""
        sign = 1 if kind == "miss" else -1
        found = (mistake for mistake in self.mistakes if mistake.kind == kind)
        return sorted(found, key=lambda mistake: sign * mistake.confidence)[:count]

    def per_hectare(self, count: int) -> float | None:
        return round(count / self.area_m2 * 1e4, 3) if self.area_m2 else None

    def figures(self) -> dict[str, Any]:
        """Each label's figures, and `all`: the sum over the labels that the truth has."""
        labels, scores = {}, {}
        for name, outcomes in self.outcomes.items():
            scores[name] = outcomes.at(self.thresholds[name])
            best = max(outcomes.curve(), key=lambda point: point[1].f1, default=(0, Score()))
            labels[name] = self._figures(scores[name]) | {
                "threshold": self.thresholds[name],
                "average_precision": round(outcomes.average_precision(), 4),
                "best_f1": round(best[1].f1, 4),
                "best_threshold": round(best[0], 4),
            }
        counted = [s for s in scores.values() if s.hits + s.misses] or scores.values()
        return {
            "kind": self.kind,
            "hectares": self.area_m2 and round(self.area_m2 / 1e4, 4),
            "all": self._figures(sum(counted, Score())),
            "labels": labels,
            **self.extra,
            "notes": self.notes,
        }

    def _figures(self, score: Score) -> dict[str, Any]:
        shares = {name: round(getattr(score, name), 4) for name in ("precision", "recall", "f1")}
        rate = {"false_alarms_per_hectare": self.per_hectare(score.false_alarms)}
        return {"objects": score.hits + score.misses} | asdict(score) | shares | rate


def compare_labels(place: object, truth: Collection[str], model: Collection[str]) -> list[str]:
    """Notes on true labels that the model does not know. Sharing none at all is a mistake."""
    unknown = [name for name in truth if name not in model]
    if not unknown:
        return []
    remedy = f"--rename {unknown[0]}={next(iter(model))}"
    if len(unknown) == len(truth):
        raise UserError(
            f"{place} has the labels {', '.join(truth)}, and the model knows {', '.join(model)}. "
            f"Say which is which, as in {remedy}."
        )
    return [f"The model does not know {', '.join(unknown)}, so they are misses (see --rename)."]
