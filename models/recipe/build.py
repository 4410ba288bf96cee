"""The steps from data to a detector file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from torch import nn

from ...schemas.cards import Label, ModelCard, Scale
from ..dense import Stage, chip_zooms, cut_chip
from .export import export_detector
from .fitting import BACKGROUND, candidates, fit_screen, fit_verifier
from .networks import Screen, Verifier, as_input
from .scenes import Stock, compose
from .sdvd import Tile
from .stocks import COARSE_M, FINE_M, MINES, Seabeds, Simulated, coarse_stock, fine_stock

CARD = ModelCard(
    "bundled",
    "dense",
    (
        Scale(FINE_M, (Label("body", 0.5, 0.25), *(Label(m, 0.6, 0.15) for m in MINES)), 1.5),
        Scale(COARSE_M, (Label("wreck", 0.5, 1.0),), 12.0),
    ),
    floor=0.15,
)
_GATES = (-2.5, -3.0)
_RARITY = 3  # background counts this many times over: targets are rarer at sea than in the scenes


class Effort(NamedTuple):
    screen_steps: tuple[int, int]  # fine, coarse
    verifier_steps: int
    pace: float  # on the learning rates


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, coarse = (len(scale.labels) for scale in CARD.scales)
        self.screens = nn.ModuleList([Screen(fine, (1, 1)), Screen(coarse, (1, 2, 4))])
        self.verifier = Verifier(fine + coarse)


def stocks_of(
    rng: Generator, made: Simulated, tiles: Sequence[Tile], seabeds: Seabeds
) -> list[Stock]:
    return [fine_stock(rng, made, tiles, seabeds), coarse_stock(made, tiles, seabeds)]


def train(rng: Generator, networks: Networks, stocks: Sequence[Stock], effort: Effort) -> None:
    for screen, stock, steps in zip(networks.screens, stocks, effort.screen_steps, strict=True):
        fit_screen(rng, screen, stock, steps, 5e-3 * effort.pace)
    rate = 1e-3 * effort.pace
    fit_verifier(rng, networks.verifier, networks.screens, stocks, effort.verifier_steps, rate)


def write_detector(
    rng: Generator, networks: Networks, stocks: Sequence[Stock], path: Path, scenes: int
) -> None:
    """Calibrates on new scenes from `stocks`, then exports."""
    stages, first = [], 4
    for screen, stock, gate in zip(networks.screens, stocks, _GATES, strict=True):
        found = candidates(rng, screen, stock, int(scenes * stock.share), gate)
        zooms = chip_zooms(np.array([c.box for c in found]), stock.zoom)
        chips = [cut_chip(c.scene.levelled, c.box, z) for c, z in zip(found, zooms, strict=True)]
        with torch.no_grad():
            batches = as_input(np.stack(chips)).split(32)
            verdicts = torch.cat([networks.verifier.eval()(b).flatten(1) for b in batches]).numpy()
        screened, labels = np.array([c.logits for c in found]), np.array([c.label for c in found])
        calibration = tuple(
            _calibrate(verdicts[:, first + i], screened[:, i], labels, i)
            for i in range(len(stock.labels))
        )
        stages.append(Stage(gate, stock.zoom, calibration))
        first += len(stock.labels)
    samples = [np.stack([compose(rng, stock).levelled for _ in range(64)]) for stock in stocks]
    onnx.save(export_detector(networks.screens, samples, networks.verifier, CARD, stages), path)


def _calibrate(
    verified: np.ndarray, screened: np.ndarray, labels: np.ndarray, label: int
) -> tuple[float, float, float]:
    weights = np.where(labels == BACKGROUND, _RARITY, 1)
    fit = LogisticRegression().fit(np.column_stack([verified, screened]), labels == label, weights)
    return float(fit.coef_[0, 0]), float(fit.coef_[0, 1]), float(fit.intercept_[0])
