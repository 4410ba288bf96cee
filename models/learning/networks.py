"""Pretrained networks by name, whole or cut short. This needs the `train` extra."""

import logging
import warnings
from pathlib import Path

import onnx

from ...schemas.errors import UserError
from .graphs import OPSET, PIXELS

try:
    import timm
    import torch
    import torchvision
    from safetensors.torch import load_file
    from torch import nn
except ImportError as error:
    raise UserError(
        f"This needs PyTorch and timm ({error}). In a clone, run: pip install '.[train]'. "
        "`swathmap learn` without --backbone needs neither."
    ) from error

# Short names for timm's. Any other name of timm's works too.
ALIASES = {
    "vgg16": "vgg16.tv_in1k",
    "vgg19": "vgg19.tv_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet-50": "resnet50.a1_in1k",
    "xception": "legacy_xception.tf_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
    "dinov2-large": "vit_large_patch14_dinov2.lvd142m",
}
_USUAL_PX = 224
_ALEXNET_STAGE_ENDS = (3, 6, 8, 10, 13)  # in its list of layers, after each convolution


class Network(nn.Module):
    """Grey windows [n, 1, side, side] from 0 to 255 in, a feature vector for each out."""

    def __init__(self, body: nn.Module, input_px: int) -> None:
        super().__init__()
        self.body, self.input_px = body, input_px

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        x = nn.functional.interpolate(pixels, (self.input_px,) * 2, mode="bilinear")
        x = x - x.mean((2, 3), keepdim=True)
        x = x / (x.square().mean((2, 3), keepdim=True).sqrt() + 10)  # gain drops out
        x = self.body(x.expand(-1, 3, -1, -1))
        x = x[-1] if isinstance(x, list) else x
        return x.mean((2, 3)) if x.ndim == 4 else x


def pretrained(
    name: str, *, input_px: int = _USUAL_PX, stages: int | None = None, weights: Path | None = None
) -> Network:
    """The network up to its last layer but one, or else its first `stages`.

    Weights are downloaded once, or read from a safetensors file.
    """
    name = ALIASES.get(name.lower(), name.removeprefix("timm/"))
    if name.lower() != "alexnet" and not timm.is_model(name):
        raise UserError(
            f"There is no backbone named {name!r}. Use alexnet, {', '.join(ALIASES)}, or a name "
            "from timm.list_models(). `learn` also takes dinov2-sonar."
        )
    if weights and not (weights.is_file() and weights.suffix == ".safetensors"):
        raise UserError(f"{weights} is not a .safetensors file. Other weight files can hold code.")
    try:
        if name.lower() == "alexnet":
            return _alexnet(stages, weights).eval()
        return _from_timm(name, input_px, stages, weights).eval()
    except Exception as error:  # the hub, the file and timm each fail in their own way
        origin = f"from {weights}" if weights else "or downloaded"
        raise UserError(
            f"{name} could not be built {origin}: {' '.join(str(error).split())[:300]} "
            "Check --stages and the connection, or give its weights as --weights FILE.safetensors."
        ) from error


def export(module: nn.Module) -> onnx.ModelProto:
    """A module that starts with a `Network`, for any number of windows of any side."""
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            (torch.zeros(2, 1, 100, 100),),
            input_names=[PIXELS],
            dynamic_shapes=({0: free, 2: free, 3: free},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    return model


def in_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A transformer in 8-bit integers, scaled in blocks: one scale cannot hold its outliers."""
    logging.root.addHandler(guard := logging.NullHandler())  # or the import turns all logs on
    from onnxruntime.quantization import matmul_nbits_quantizer as nbits

    logging.root.removeHandler(guard)
    quantiser = nbits.MatMulNBitsQuantizer(model, bits=8, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    # A fresh copy, since a message holds on to the memory of the weights that were taken from it.
    return onnx.load_from_string(quantiser.model.model.SerializeToString())


def _from_timm(name: str, input_px: int, stages: int | None, weights: Path | None) -> Network:
    options: dict = {"pretrained_cfg_overlay": {"file": str(weights)}} if weights else {}
    config = timm.get_pretrained_cfg(name)
    if config and config.fixed_input_size:
        input_px = options["img_size"] = _USUAL_PX if "dinov2" in name else config.input_size[-1]
    if stages:
        options |= {"features_only": True, "out_indices": (stages - 1,)}
    else:
        options["num_classes"] = 0
        input_px = _USUAL_PX if name.startswith("vgg") else input_px  # its dense layers need it
    return Network(timm.create_model(name, pretrained=True, **options), input_px)


def _alexnet(stages: int | None, weights: Path | None) -> Network:
    body = torchvision.models.alexnet()
    published = torchvision.models.AlexNet_Weights.IMAGENET1K_V1
    body.load_state_dict(
        load_file(weights)
        if weights
        else published.get_state_dict(check_hash=True, weights_only=True)
    )
    body.classifier = body.classifier[:-1]
    return Network(body.features[: _ALEXNET_STAGE_ENDS[stages - 1]] if stages else body, _USUAL_PX)
