"""Teaches DINOv2 the simulated shapes, too lightly for it to forget real pictures.

One short course is erratic, so the changes from several are merged.
"""

from collections.abc import Sequence
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..learning.adapter import INPUT_PX, WIDTH, Factors, adaptable, unadapted
from . import chips
from .descent import HALF_PRECISION, Course, descend
from .networks import as_input
from .stocks import Real

_RANK, _STORED_RANK = 8, 4
_CRAFT_SHARE = 0.65
_DAMPING = 0.75  # a plain mean, at 1, is too weak, because the changes partly cancel


class _Change(nn.Module):
    """Adds a low-rank term to a layer's output. It starts at nothing."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(_RANK, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(_RANK, layer.out_features))
        layer.register_forward_hook(lambda _, given, output: output + self(*given))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.down.T @ self.up


class _Pupil(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = unadapted(INPUT_PX).to(torch.bfloat16 if HALF_PRECISION else None)
        self.changes = nn.ModuleList(_Change(layer) for _, layer in adaptable(self.network))
        self.head = nn.Linear(2 * WIDTH, len(chips.CLASSES))
        nn.init.zeros_(self.head.weight)
        # It starts out knowing how common each class is, so that no feature is bent to say so.
        shares = torch.zeros(len(chips.CLASSES))
        for share, kinds in chips.kinds(_CRAFT_SHARE):
            for kind in kinds:
                shares[chips.CLASSES.index(kind)] += share / len(kinds)
        self.head.bias.data = shares.log()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.network(pixels))


def fit_adapter(rng: Generator, real: Real, course: Course, runs: int) -> dict[str, Factors]:
    fitted = [_fit_once(rng, real, course) for _ in range(runs)]
    return {name: merged([run[name] for run in fitted]) for name in fitted[0]}


def merged(changes: Sequence[Factors]) -> Factors:
    """Their damped sum, cut down to its strongest directions."""
    down, up = (torch.cat(parts) for parts in zip(*changes, strict=True))
    basis, mixing = torch.linalg.qr(down.T)
    turn, sizes, ups = torch.linalg.svd(mixing @ up, full_matrices=False)
    downs = (basis @ turn * sizes).T / len(changes) ** _DAMPING
    return downs[:_STORED_RANK], ups[:_STORED_RANK]


def _fit_once(rng: Generator, real: Real, course: Course) -> dict[str, Factors]:
    def loss(pupil: nn.Module, images: Tensor, label: Tensor) -> Tensor:
        return functional.cross_entropy(pupil(as_input(images)), label, label_smoothing=0.05)

    make = partial(chips.examples, real, craft_share=_CRAFT_SHARE)
    descend(rng, pupil := _Pupil(), make, loss, course)
    pairs = zip(adaptable(pupil.network), pupil.changes, strict=True)
    return {name: (change.down.detach(), change.up.detach()) for (name, _), change in pairs}
