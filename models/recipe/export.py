"""Turns trained networks into the small ONNX files that ship."""

import io
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import nn

from ...schemas.cards import ModelCard
from ..dense import CHIP_SIZE, STAGES_KEY, Stage
from ..detector import write_card

_OPSET = 17
_IR_VERSION = 8
_SMALL_WEIGHTS = 2048  # fewer save little room, and matter more each


def export_features(features: nn.Module) -> onnx.ModelProto:
    return _store_as_bytes(_trace(features, ["levelled", "stride16", "stride32"]))


def export_detector(
    screens: Sequence[nn.Module],
    samples: Sequence[np.ndarray],
    verifier: nn.Module,
    card: ModelCard,
    stages: Sequence[Stage],
) -> onnx.ModelProto:
    """`samples` holds levelled scenes for each screen, which set its integer ranges."""
    parts = [_quantise(_trace(s, ["out"]), x) for s, x in zip(screens, samples, strict=True)]
    parts.append(_store_as_bytes(_trace(verifier, ["out"])))
    graph = _choose([part.graph for part in parts])
    graph.node.insert(0, helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT))
    graph.input.extend(
        [
            helper.make_tensor_value_info("part", TensorProto.INT64, []),
            helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["n", 1, "h", "w"]),
        ]
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    write_card(model, card, **{STAGES_KEY: msgspec.json.encode(stages).decode()})
    return model


def _trace(network: nn.Module, outputs: list[str]) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 1, *CHIP_SIZE[::-1]),),
            file,
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes={"pixels": {0: "n", 2: "h", 3: "w"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for output in model.graph.output:
        for axis in (0, 2, 3):
            output.type.tensor_type.shape.dim[axis].dim_param = f"{output.name}_{axis}"
    for node in model.graph.node:
        node.ClearField("doc_string")  # a stack trace, with the paths of whoever built it
    return model


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, scenes: np.ndarray) -> None:
        self._feeds = ({"pixels": scene[None, None].astype(np.float32)} for scene in scenes)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _quantise(model: onnx.ModelProto, scenes: np.ndarray) -> onnx.ModelProto:
    """Integer arithmetic for all but the last layer, whose boxes and logits need the precision."""
    head = [node.name for node in model.graph.node if node.op_type == "Conv"][-1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "screen.onnx")
        quantization.quantize_static(
            model,
            path,
            _Samples(scenes),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_exclude=[head],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
        )
        return onnx.load(path)


def _store_as_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Keep large weights in a byte each. The runtime turns them back into floats as it loads."""
    graph = model.graph
    for tensor in list(graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.ndim != 4 or weights.size < _SMALL_WEIGHTS:
            continue
        if weights.shape[1] == 1:  # depthwise kernels are few and sensitive
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"{name}.stored"))
            widened = name
        else:
            step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 127 + np.float32(1e-12)
            stored, widened = np.rint(weights / step).astype(np.int8), f"{name}.steps"
            tensor.CopyFrom(numpy_helper.from_array(stored, f"{name}.stored"))
            graph.initializer.append(numpy_helper.from_array(step, f"{name}.step"))
            graph.node.insert(0, helper.make_node("Mul", [widened, f"{name}.step"], [name]))
        cast = helper.make_node("Cast", [f"{name}.stored"], [widened], to=TensorProto.FLOAT)
        graph.node.insert(0, cast)
    return model


def _choose(parts: Sequence[onnx.GraphProto], first: int = 0) -> onnx.GraphProto:
    """A graph that runs only the part whose number it is given."""
    name = f"from{first}"
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)
    nodes = [
        helper.make_node("Constant", [], [f"{name}.number"], value_int=first),
        helper.make_node("Equal", ["part", f"{name}.number"], [f"{name}.chosen"]),
        helper.make_node(
            "If",
            [f"{name}.chosen"],
            [name],
            then_branch=_branch(parts[0], first),
            else_branch=(
                _choose(parts[1:], first + 1) if len(parts) > 2 else _branch(parts[1], first + 1)
            ),
        ),
    ]
    return helper.make_graph(nodes, name, [], [output])


def _branch(part: onnx.GraphProto, number: int) -> onnx.GraphProto:
    graph = onnx.compose.add_prefix_graph(part, f"{number}.")
    graph.node.insert(0, helper.make_node("Identity", ["floats"], [graph.input.pop().name]))
    graph.ClearField("value_info")
    return graph
