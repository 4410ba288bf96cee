"""The screen and the verifier. Both take levelled images as floats from 0 to 255."""

import timm
import torch
from torch import Tensor, nn

from ..dense import CHIP_SIZE, SEABED

BACKBONE = "mobilenetv3_large_100.ra_in1k"
_FROZEN_STAGES = 2  # edges and blobs carry over from photographs, and cost the most to train


def _convolution(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (size // 2) if size % 2 else 0
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Screen(nn.Module):
    """Plain convolutions, which run well as 8-bit integers. Each cell gives a box, then logits."""

    def __init__(self, labels: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolution(1, 16, size=4, stride=4),
            _convolution(16, 32, stride=2),
            _convolution(32, 32),
            _convolution(32, 64, stride=2),
            *(_convolution(64, 64, dilation=dilation) for dilation in dilations),
        )
        self.head = nn.Conv2d(64, 4 + labels, 1)
        self.head.bias.data[4:] = -5

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.body((pixels - SEABED) / 32))


class Verifier(nn.Module):
    """An ImageNet trunk cut at stride 16, under a head that gives a box and all the logits."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        trunk = _backbone()
        self.frozen = nn.Sequential(trunk.conv_stem, trunk.bn1, *trunk.blocks[:_FROZEN_STAGES])
        self.frozen.requires_grad_(False)
        self.tuned = nn.Sequential(*trunk.blocks[_FROZEN_STAGES:5])
        width, height = CHIP_SIZE
        self.head = nn.Sequential(
            _convolution(112, 64, size=1),
            _convolution(64, 96, stride=2),
            nn.Conv2d(96, 128, (-(-height // 32), -(-width // 32))),
            nn.ReLU(inplace=True),
            nn.Dropout(0.1),
            nn.Conv2d(128, 4 + labels, 1),
        )

    def train(self, mode: bool = True) -> "Verifier":
        super().train(mode)
        self.frozen.eval()
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        # Sonars differ in contrast even after levelling: some record amplitude, some decibels.
        centred = pixels - SEABED
        scaled = centred / (centred.abs().mean((2, 3), keepdim=True) * 1.5 + 6)
        return self.head(self.tuned(self.frozen(scaled)))


class Features(nn.Module):
    """The whole trunk with its ImageNet weights, giving a map at each stride from 4 to 32."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _backbone()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        maps = [self.trunk.bn1(self.trunk.conv_stem((pixels - 114.5) / 57.6))]
        for stage in self.trunk.blocks:
            maps.append(stage(maps[-1]))
        return maps[2], maps[3], maps[5], maps[7]


def _backbone() -> nn.Module:
    return timm.create_model(BACKBONE, pretrained=True, in_chans=1)


def as_input(images: object) -> Tensor:
    """Bytes of [n, h, w] in the layout that trains fastest."""
    return torch.as_tensor(images)[..., None].float().permute(0, 3, 1, 2)
