"""Two SVMs in turn, so that a slow network describes only the windows that might hold something."""

from dataclasses import dataclass

import numpy as np
import onnx

from .features import Backbone, mirror_averaged
from .graphs import PIXELS, Graph
from .svm import Svm, fit_svm, folds

# The best object's margin less the background's. An SVM puts sure background at -2.
_PLAIN_SEABED = -1.5


@dataclass(frozen=True)
class Cascade:
    backbone: Backbone
    full: Svm
    quick: Svm | None  # on the features of the quick backbone, if there is one

    def margins(self, features: np.ndarray) -> np.ndarray:
        full = self.full.margins(features)
        if self.quick is None:
            return full
        quick = self.quick.margins(_quick_features(self.backbone, features))
        doubtful = quick[:, 1:].max(axis=1) - quick[:, 0] > _PLAIN_SEABED
        return np.where(doubtful[:, None], full, quick)

    def model(self, sided: bool, sharpness: float) -> onnx.ModelProto:
        """From windows to each class's normalised score."""
        graph = Graph("cascade")

        def margins(within: Graph, svm: Svm, backbone: Backbone, windows: str) -> str:
            return svm.on(within, *within.include(mirror_averaged(backbone, sided), windows))

        if self.quick is None or self.backbone.quick is None:
            found = margins(graph, self.full, self.backbone, PIXELS)
        else:
            quick = margins(graph, self.quick, self.backbone.quick, PIXELS)
            objects = graph.add("Slice", quick, [1], [2**31], [1])
            best = graph.add("ReduceMax", objects, [1], keepdims=0)
            lead = graph.add("Sub", best, graph.add("Gather", quick, 0, axis=1))
            rows = graph.add(
                "Transpose", graph.add("NonZero", graph.add("Greater", lead, _PLAIN_SEABED))
            )
            some, none = Graph("some"), Graph("none")
            full = margins(some, self.full, self.backbone, some.add("GatherND", PIXELS, rows))
            found = graph.either(
                graph.add("Greater", graph.add("Size", rows), 0),
                (some, some.add("ScatterND", quick, rows, full)),
                (none, none.add("Identity", quick)),
            )
        return graph.model(graph.add("Softmax", graph.add("Mul", found, sharpness)))


def fit_cascade(backbone: Backbone, views: int, features: np.ndarray, label: np.ndarray) -> Cascade:
    quick = None
    if backbone.quick:
        own = _quick_features(backbone, features)
        quick = fit_svm(own, label, backbone.quick.blocks, backbone.quick.penalty / views)
    full = fit_svm(features, label, backbone.blocks, backbone.penalty / views)
    return Cascade(backbone, full, quick)


def held_out_margins(
    backbone: Backbone, views: int, features: np.ndarray, label: np.ndarray, source: np.ndarray
) -> np.ndarray:
    """Each row's margins from SVMs that never saw its source."""
    margins = np.zeros((len(label), label.max() + 1))
    for held in folds(label, source):
        cascade = fit_cascade(backbone, views, features[~held], label[~held])
        margins[held] = cascade.margins(features[held])
    return margins


def _quick_features(backbone: Backbone, features: np.ndarray) -> np.ndarray:
    """The last blocks, as many as the quick backbone has."""
    assert backbone.quick
    return features[:, backbone.blocks[-1 - len(backbone.quick.blocks)] :]
