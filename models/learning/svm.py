"""A linear SVM for each class, with its scores normalised and its threshold cross-validated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.svm import SVC

from .graphs import Graph

FOLDS = 5
PENALTY = 3.0  # for each chip, shared among its views
_FIELD_IMBALANCE = 8  # hard empty windows for each object, when a threshold is chosen
_THRESHOLDS = np.arange(50, 100) / 100


@dataclass(frozen=True)
class Svm:
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray  # [features, classes]
    bias: np.ndarray

    def margins(self, features: np.ndarray) -> np.ndarray:
        return _unit(features, self.centre, self.scale) @ self.weights + self.bias

    def on(self, graph: Graph, features: str) -> str:
        """The same margins, in a graph."""
        x = graph.add("Mul", graph.add("Sub", features, self.centre), self.scale)
        return graph.add("Gemm", graph.add("LpNormalization", x, axis=1), self.weights, self.bias)


def fit_svm(
    features: np.ndarray, label: np.ndarray, blocks: Sequence[int] = (), penalty: float = PENALTY
) -> Svm:
    """One class against the rest. Each block of features has the same say, however long it is."""
    centre, spreads = features.mean(axis=0), np.split(features.std(axis=0), blocks)
    # A feature's own spread is noisy with few chips, so it is met halfway by its block's.
    evened = [1 / (spread + spread.mean() + 1e-9) for spread in spreads]
    scale = np.concatenate(
        [
            even / (np.linalg.norm(even * spread) + 1e-9)
            for even, spread in zip(evened, spreads, strict=True)
        ]
    )
    unit = _unit(features, centre, scale)
    kernel = (unit @ unit.T).astype(np.float64)
    weights, bias = [], []
    for wanted in range(label.max() + 1):
        machine = SVC(C=penalty, kernel="precomputed", class_weight="balanced")
        machine.fit(kernel, label == wanted)
        weights.append(machine.dual_coef_[0] @ unit[machine.support_])
        bias.append(machine.intercept_[0])
    return Svm(centre, scale, np.stack(weights, axis=1), np.array(bias))


def folds(label: np.ndarray, source: np.ndarray, count: int = FOLDS) -> Iterator[np.ndarray]:
    """Masks of held-out rows. A source is never split, and each class is dealt out evenly."""
    sources, source_of = np.unique(source, return_inverse=True)
    rarest = np.zeros(len(sources), int)
    for wanted in np.argsort(-np.bincount(label), kind="stable"):
        rarest[source_of[label == wanted]] = wanted
    fold_of = np.argsort(np.argsort(rarest, kind="stable")) % count
    return (fold_of[source_of] == fold for fold in range(count))


def normalise(margins: np.ndarray, label: np.ndarray) -> tuple[float, np.ndarray]:
    """The softmax sharpness that best fits held-out margins, and the scores that it gives."""

    def loss(sharpness: float) -> float:
        return -log_softmax(margins * sharpness, axis=1)[np.arange(len(label)), label].mean()

    # The bound keeps scores apart when the few chips at hand are separated without a fault.
    sharpness = float(minimize_scalar(loss, bounds=(0.5, 4), method="bounded").x)
    return sharpness, softmax(margins * sharpness, axis=1)


def choose_threshold(confidence: np.ndarray, is_object: np.ndarray) -> float:
    """The middle of the thresholds with nearly the best F1, at the imbalance of a real search."""
    claimed = confidence >= _THRESHOLDS[:, None]
    recall = claimed[:, is_object].mean(axis=1)
    false_alarms = claimed[:, ~is_object].mean(axis=1) * _FIELD_IMBALANCE
    f1 = 2 * recall / (1 + recall + false_alarms)
    return round(float(np.median(_THRESHOLDS[f1 >= f1.max() - 0.02])), 2)


def _unit(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = (features - centre) * scale
    return scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-12)
