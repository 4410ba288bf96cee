import numpy as np
import pytest
from scipy.special import softmax
from support.stills import plant, seabed
from swathmap.models.learning.cascade import fit_cascade
from swathmap.models.learning.features import Backbone, describe, load_backbone, mirror_averaged
from swathmap.models.learning.graphs import PIXELS, Graph

SHAPES = (None, "bar", "disc")


def windows(labels, seed):
    made = [seabed((64, 64), seed + at) for at in range(len(labels))]
    for window, label in zip(made, labels, strict=True):
        if label:
            plant(window, 32, 32, SHAPES[label])
    return made


@pytest.fixture(scope="module")
def cascade():
    """Its slow part is only a thumbnail."""
    quick, graph = load_backbone(), Graph("slow")
    thumbnail = graph.add("AveragePool", PIXELS, kernel_shape=[8, 8], strides=[8, 8])
    blocks = (64, *(64 + start for start in quick.blocks))
    backbone = Backbone(
        graph.model(graph.add("Flatten", thumbnail)), 64, blocks, 1, True, quick=quick
    )
    label = np.arange(30) % 3
    features = describe(mirror_averaged(backbone, True), windows(label, 0))
    return fit_cascade(backbone, 1, features, label)


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 2, 0, 1, 1], [2]])
def test_only_windows_that_may_hold_an_object_reach_the_slow_svm(cascade, labels):
    unseen = windows(labels, 100)
    features = describe(mirror_averaged(cascade.backbone, True), unseen)
    full, quick = cascade.full.margins(features), cascade.quick.margins(features[:, 64:])
    assert np.abs(full - quick).max(axis=1).min() > 0.003

    expected = np.where(np.array(labels)[:, None] > 0, full, quick)
    assert np.array_equal(cascade.margins(features), expected)
    scores = describe(cascade.model(True, sharpness=2.0), unseen)
    assert np.allclose(scores, softmax(2 * expected, axis=1), rtol=1e-3, atol=0)
    assert scores.argmax(axis=1).tolist() == labels


@pytest.mark.parametrize(
    ("any_way_up", "sided", "changes"),
    [
        (True, True, [np.flipud]),
        (True, False, [np.transpose, np.flip, lambda window: np.flip(window).T]),
        (False, False, [np.flipud, np.fliplr, np.flip]),
    ],
)
def test_a_window_is_turned_only_where_its_side_is_unknown(any_way_up, sided, changes):
    graph, (window,) = Graph("pixels"), windows([1], 0)
    backbone = Backbone(graph.model(graph.add("Flatten", PIXELS)), 64, (), 1, True, any_way_up)
    (found,) = describe(mirror_averaged(backbone, sided), [window])
    assert np.allclose(found, np.mean([window, *(c(window) for c in changes)], axis=0).ravel())
