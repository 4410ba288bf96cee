"""Assembling ONNX graphs from trained parts, without PyTorch."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper, version_converter

from ...schemas.cards import ModelCard
from ..detector import write_card
from ..window import LAYOUT_KEY, Layout

OPSET = 18
PIXELS = "pixels"
_IR_VERSION = 10


class Graph:
    """A graph that grows one operator at a time, from the input `PIXELS`."""

    def __init__(self, name: str) -> None:
        self._names = (f"{name}{number}" for number in count())
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []
        self._opsets = {"": OPSET}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """The name of the operator's output. An input is such a name, or else a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = next(self._names)
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def include(self, model: onnx.ModelProto, given: str) -> list[str]:
        """The outputs of a whole model, whose one input is `given`."""
        if next(entry.version for entry in model.opset_import if not entry.domain) != OPSET:
            model = version_converter.convert_version(model, OPSET)
        self._opsets |= {entry.domain: entry.version for entry in model.opset_import}
        graph = compose.add_prefix_graph(model.graph, next(self._names) + "/")
        self._nodes += [helper.make_node("Identity", [given], [graph.input[0].name]), *graph.node]
        self._weights += graph.initializer
        return [output.name for output in graph.output]

    def either(self, condition: str, then: "Branch", otherwise: "Branch") -> str:
        """The output of one of two graphs. The other is not run."""
        branches = {}
        for name, (graph, output) in (("then_branch", then), ("else_branch", otherwise)):
            branches[name] = graph._proto(output)
            self._opsets |= graph._opsets
        return self.add("If", condition, **branches)

    def _proto(self, output: str) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        return helper.make_graph(self._nodes, output, [], [result], self._weights)

    def model(self, output: str, screened: bool = False) -> onnx.ModelProto:
        graph = self._proto(output)
        graph.input.append(
            helper.make_tensor_value_info(PIXELS, TensorProto.FLOAT, ["n", 1, "h", "w"])
        )
        if screened:
            graph.input.append(helper.make_tensor_value_info("screening", TensorProto.BOOL, []))
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="swathmap"
        )

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._weights.append(numpy_helper.from_array(array, next(self._names)))
        return self._weights[-1].name


Branch = tuple[Graph, str]  # a graph, and its output


def up_to(model: onnx.ModelProto, outputs: Sequence[str], start: str = PIXELS) -> onnx.ModelProto:
    """The part of a model that leads from `start` to these outputs."""
    return onnx.utils.Extractor(model).extract_model([start], list(outputs))


def window_model(
    classifier: onnx.ModelProto, screen: onnx.ModelProto | None, card: ModelCard, layout: Layout
) -> bytes:
    """The one file that `WindowDetector` runs."""
    whole = Graph("window")
    if screen is None:
        model = whole.model(whole.include(classifier, PIXELS)[0])
    else:
        then, otherwise = Graph("then_branch"), Graph("else_branch")
        (rating,), (scores,) = then.include(screen, PIXELS), otherwise.include(classifier, PIXELS)
        chosen = whole.either("screening", (then, rating), (otherwise, scores))
        model = whole.model(chosen, screened=True)
    write_card(model, card, **{LAYOUT_KEY: msgspec.json.encode(layout).decode()})
    return model.SerializeToString()
