"""DINOv2, adapted to sonar by small low-rank changes to its weights. This needs `train`.

The network itself is downloaded. Only the changes are bundled, in about three bits each.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ..dense import FEATURES
from .networks import Network, nn, pretrained, torch

ADAPTER = FEATURES.with_name("adapter.npz")
PRETRAINED = "dinov2-large"
INPUT_PX = 140  # as it was trained: a finer picture costs more, and is no better
WIDTH = 1024  # of each half of the feature vector

_FIRST_BLOCK = 8
_STEPS = 5  # each side of zero; rounding errors point nowhere, so they do little
_LAYERS = ("attn.qkv", "attn.proj", "mlp.fc2")

Factors = tuple[torch.Tensor, torch.Tensor]  # [rank, inputs] and [rank, outputs]


class _Tokens(nn.Module):
    """A transformer's summary token, then the mean of its patches."""

    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens = self.transformer.forward_features(pixels)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)


def unadapted(input_px: int, weights: Path | None = None) -> Network:
    transformer = pretrained(PRETRAINED, weights=weights).body
    transformer.set_input_size((input_px, input_px))
    return Network(_Tokens(transformer), input_px).requires_grad_(False).eval()


def adapted(input_px: int, weights: Path | None = None, adapter: Path = ADAPTER) -> Network:
    network = unadapted(input_px, weights)
    with np.load(adapter) as stored:
        for name, layer in adaptable(network):
            rows = torch.tensor(stored[name]).float()
            down, up = rows.split([layer.in_features, layer.out_features], dim=1)
            layer.weight += (up.T * torch.tensor(stored[f"{name}.steps"])) @ down
    return network


def adaptable(network: Network) -> Iterator[tuple[str, nn.Linear]]:
    blocks = network.body.transformer.blocks
    for block in range(_FIRST_BLOCK, len(blocks)):
        for name in (f"{block}.{layer}" for layer in _LAYERS):
            yield name, blocks.get_submodule(name)


def save_adapter(path: Path, changes: Mapping[str, Factors]) -> None:
    arrays = {}
    for name, factors in changes.items():
        steps = [part.abs().amax(dim=1, keepdim=True) / _STEPS + 1e-12 for part in factors]
        rows = torch.cat([part / step for part, step in zip(factors, steps, strict=True)], dim=1)
        arrays[name] = rows.round().char().numpy()
        arrays[f"{name}.steps"] = (steps[0] * steps[1]).ravel().numpy()
    np.savez_compressed(path, **arrays)
