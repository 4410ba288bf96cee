"""Turning windows into feature vectors with a pretrained network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ..dense import feature_model
from ..detector import open_session
from .graphs import PIXELS, Graph, up_to
from .svm import PENALTY

BUNDLED, ADAPTED = "bundled", "dinov2-sonar"
Progress = Callable[[str, int, int], None]  # what is being done, how much is done, of how much

_INPUT_PX = 160
# For each of the bundled network's maps: bell-shaped pools, as (offset in range, width), in
# windows. Three side by side keep the order of highlight and shadow, which one mean would lose.
_POOLS = (
    ("stride16", 16, ((-0.2, 0.11), (0, 0.11), (0.2, 0.11))),
    ("stride32", 32, ((0, 0.5),)),
)
_BATCH = 8


@dataclass(frozen=True)
class Backbone:
    model: onnx.ModelProto  # square windows of any side to [n, features]
    input_px: int
    blocks: tuple[int, ...]  # where the vector splits into parts that should count equally
    views: int  # how many varied copies of a window are worth their time
    mirrors: bool  # whether averaging over the mirror along the track helps
    any_way_up: bool = False  # whether it knows an object that is turned through right angles
    penalty: float = PENALTY  # the SVM's
    quick: "Backbone | None" = None  # a far cheaper one, whose features follow its own


def load_backbone(name: str = BUNDLED, weights: Path | None = None) -> Backbone:
    if name.lower() == BUNDLED:
        return _bundled()
    if name.lower() == ADAPTED:
        return _adapted(weights)
    from .networks import export, pretrained

    network = pretrained(name, weights=weights)
    # The paper's method, on the chips as they are: each further view would double its time.
    return Backbone(export(network), network.input_px, (), views=1, mirrors=False)


def mirror_averaged(backbone: Backbone, sided: bool) -> onnx.ModelProto:
    """Features averaged over mirrors, across the track too if the side is unknown."""
    graph = Graph("mirror")
    parts = [_averaged(graph, part, sided) for part in (backbone, backbone.quick) if part]
    return graph.model(graph.add("Concat", *parts, axis=1))


def _averaged(graph: Graph, backbone: Backbone, sided: bool) -> str:
    def flipped(stack: str, axes: list[int]) -> str:
        back = [-1] * len(axes)
        return graph.add("Slice", stack, back, [-(2**31)] * len(axes), axes, back)

    stack = PIXELS
    if backbone.any_way_up and not sided:  # turned views differ more than mirrored ones do
        stack = graph.add("Concat", stack, graph.add("Transpose", stack, perm=[0, 1, 3, 2]), axis=0)
        flips, copies = [[2, 3]], 4
    else:
        flips = [[2]] * backbone.mirrors + [[3]] * (not sided)
        copies = 2 ** len(flips)
    for axes in flips:
        stack = graph.add("Concat", stack, flipped(stack, axes), axis=0)
    (features,) = graph.include(backbone.model, stack)
    shape = graph.add("Concat", [copies, -1], graph.add("Shape", features, start=1), axis=0)
    return graph.add("ReduceMean", graph.add("Reshape", features, shape), [0], keepdims=0)


def describe(
    model: onnx.ModelProto,
    windows: Sequence[np.ndarray],
    threads: int = 1,
    progress: Progress | None = None,
) -> np.ndarray:
    session = open_session(model.SerializeToString(), threads)
    parts = []
    for at in range(0, len(windows), _BATCH):
        batch = np.array(windows[at : at + _BATCH], np.float32)
        parts.append(session.run(None, {PIXELS: batch[:, None]})[0])
        if progress:
            progress("Describing windows", at + len(batch), len(windows))
    return np.concatenate(parts)


def _bundled() -> Backbone:
    graph = Graph("bundled")
    x = graph.add("Resize", PIXELS, "", "", [_INPUT_PX] * 2, axes=[2, 3], mode="linear")
    names = list(dict.fromkeys(name for name, _, _ in _POOLS))
    trunk = up_to(feature_model(), names)
    maps = dict(zip(names, graph.include(trunk, x), strict=True))
    channels = {out.name: out.type.tensor_type.shape.dim[1].dim_value for out in trunk.graph.output}
    parts, sizes = [], []
    for name, stride, pools in _POOLS:
        place = np.arange(_INPUT_PX // stride) * stride / _INPUT_PX - 0.5
        squares = [place[:, None] ** 2 + (place - offset) ** 2 for offset, _ in pools]
        weights = np.stack(
            [np.exp(-d / (2 * w * w)).ravel() for d, (_, w) in zip(squares, pools, strict=True)], 1
        )
        pooled = graph.add(
            "MatMul", graph.add("Reshape", maps[name], [0, 0, -1]), weights / weights.sum(0)
        )
        parts.append(graph.add("Flatten", pooled))
        sizes.append(channels[name] * len(pools))
    # Square roots, so that no few strong features decide a class.
    x = graph.add("Concat", *parts, axis=1)
    model = graph.model(
        graph.add("Mul", graph.add("Sign", x), graph.add("Sqrt", graph.add("Abs", x)))
    )
    return Backbone(model, _INPUT_PX, tuple(np.cumsum(sizes)[:-1].tolist()), views=6, mirrors=True)


def _adapted(weights: Path | None) -> Backbone:
    """DINOv2's features, and then the bundled ones, which know small shapes better."""
    from .adapter import INPUT_PX, WIDTH, adapted
    from .networks import export, in_bytes

    small = _bundled()
    return Backbone(
        in_bytes(export(adapted(INPUT_PX, weights))),
        INPUT_PX,
        (WIDTH, *(2 * WIDTH + start for start in (0, *small.blocks))),
        views=3,
        mirrors=True,
        any_way_up=True,
        penalty=0.5,  # a higher one fits the stand-ins so well that odd objects pass for seabed
        quick=small,
    )
