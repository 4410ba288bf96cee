"""The quick first look of a window model: one linear filter on the bundled network's feature map.

All windows share that map, so rating every position costs one pass over the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from ..dense import feature_model, level
from ..detector import open_session
from ..images import resize
from ..window import SCREEN_CELL_PX, SCREEN_WINDOW_PX
from .graphs import PIXELS, Graph, up_to
from .svm import folds
from .views import vary

_CELLS = SCREEN_WINDOW_PX // SCREEN_CELL_PX  # of the feature map, across a window
_SHEET = 4  # windows across one sheet
_OBJECT_VIEWS = 800
_SEABED = 80
_SAFETY = 1.0  # logits below the faintest held-out objects


@dataclass(frozen=True)
class Screen:
    model: onnx.ModelProto
    bar: float
    ratings: np.ndarray  # of the windows that it was trained on


def fit_screen(
    windows: np.ndarray,
    is_object: np.ndarray,
    source: np.ndarray,
    sided: bool,
    rng: Generator,
    threads: int = 1,
) -> Screen:
    objects, empty = np.flatnonzero(is_object), np.flatnonzero(~is_object)
    again = [rng.choice(objects, _OBJECT_VIEWS), rng.choice(empty, _OBJECT_VIEWS // 2)]
    rows = np.concatenate([np.arange(len(windows)), *again])
    views = []
    for at, row in enumerate(rows):
        view = resize(windows[row], SCREEN_WINDOW_PX, SCREEN_WINDOW_PX)
        view = view if at < len(windows) else vary(view, rng)
        views.append(view[:: rng.choice([1, -1]), :: 1 if sided else rng.choice([1, -1])])

    graph = Graph("screen")
    (cells,) = graph.include(up_to(feature_model(), ["stride16"], "levelled"), PIXELS)
    # Both signs, so that one linear filter can answer to a departure in either direction.
    cells = graph.add("Relu", graph.add("Concat", cells, graph.add("Neg", cells), axis=1))
    around = _middle_cells(graph.model(cells), views, rng, threads)
    features = around.reshape(len(rows), -1)
    mean, spread = features.mean(axis=0), features.std()
    features, wanted = (features - mean) / spread, is_object[rows]

    def fit(on: np.ndarray | slice) -> LogisticRegression:
        filter_ = LogisticRegression(C=0.003, class_weight="balanced", tol=1e-3, max_iter=1000)
        return filter_.fit(features[on], wanted[on])

    held_out = np.zeros(len(rows))
    for held in folds(wanted.astype(int), source[rows], 3):
        held_out[held] = fit(~held).decision_function(features[held])
    final = fit(slice(None))
    weights = final.coef_[0] / spread
    kernel, bias = weights.reshape(1, *around.shape[1:]), final.intercept_ - weights @ mean
    rating = graph.add("Conv", graph.add("Pad", cells, [0, 0, 1, 1] * 2, mode="edge"), kernel, bias)
    bar = min(np.percentile(held_out[wanted], 3), 0) - _SAFETY
    return Screen(graph.model(rating), float(bar), held_out[: len(windows)])


def _middle_cells(
    trunk: onnx.ModelProto, views: Sequence[np.ndarray], rng: Generator, threads: int
) -> np.ndarray:
    """The 3 x 3 cells at each view's middle, with other views around it as an image would be."""
    session = open_session(trunk.SerializeToString(), threads)
    order = rng.permutation(len(views))
    count = _SHEET**2
    found = []
    for sheet in np.resize(order, (-(-len(order) // count), _SHEET, _SHEET)):
        even = [
            [views[i] * np.float32(_SEABED / (views[i].mean() + 1)) for i in row] for row in sheet
        ]
        image = level(np.block(even).clip(0, 255).astype(np.uint8))
        ((cells,),) = session.run(None, {PIXELS: image[None, None].astype(np.float32)})
        middle = slice(_CELLS // 2 - 1, _CELLS // 2 + 2)
        cells = cells.reshape(-1, _SHEET, _CELLS, _SHEET, _CELLS)[:, :, middle, :, middle]
        found.append(cells.transpose(1, 3, 0, 2, 4).reshape(count, -1, 3, 3))
    return np.concatenate(found)[np.argsort(order)]
