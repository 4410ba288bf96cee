"""The networks. All take images as floats from 0 to 255, levelled for the screen and verifier."""

import timm
import torch
from torch import Tensor, nn

from ..dense import CHIP_SIZE, SEABED

BACKBONE = "mobilenetv3_large_100.ra_in1k"
_STRIDE_16 = 7  # the backbone's first layers, whose map has that stride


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
        self.trunk = _backbone()[:_STRIDE_16]
        width, height = CHIP_SIZE
        self.head = nn.Sequential(
            _convolution(112, 64, size=1),
            _convolution(64, 96, stride=2),
            nn.Conv2d(96, 128, (-(-height // 32), -(-width // 32))),
            nn.ReLU(inplace=True),
            nn.Dropout(0.1),
            nn.Conv2d(128, 4 + labels, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.trunk(_evened(pixels - SEABED)))


class Features(nn.Module):
    """The whole trunk, on a plain window. It gives the window levelled, then two maps."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _backbone()

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        tones = torch.log(pixels / (pixels.mean((2, 3), keepdim=True) + 1) + 0.1) * 52
        levelled = SEABED + 32 * _evened(tones - tones.mean((2, 3), keepdim=True))
        fine = self.trunk[:_STRIDE_16]((levelled - SEABED) / 32)
        return levelled, fine, self.trunk[_STRIDE_16:](fine)


class Classifier(nn.Module):
    """Names the object in a window. Only its features are kept."""

    def __init__(self, features: Features, classes: int) -> None:
        super().__init__()
        self.features = features
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(960, classes))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels)[-1].mean((2, 3)))


def _evened(centred: Tensor) -> Tensor:
    """Sonars differ in contrast even after levelling: some record amplitude, some decibels."""
    return centred / (centred.abs().mean((2, 3), keepdim=True) * 1.5 + 6)


def _backbone() -> nn.Sequential:
    network = timm.create_model(BACKBONE, pretrained=True, in_chans=1)
    return nn.Sequential(network.conv_stem, network.bn1, *network.blocks)


def as_input(images: object) -> Tensor:
    """Bytes of [n, h, w] in the layout that trains fastest."""
    return torch.as_tensor(images)[..., None].float().permute(0, 3, 1, 2)
