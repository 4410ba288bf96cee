"""The steps from data to a detector file."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from math import ceil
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
from .export import export_detector, export_features
from .fitting import BACKGROUND, candidates, fit_screen, fit_verifier
from .networks import Screen, Verifier, as_input
from .scenes import Stock, compose
from .sdvd import Tile
from .stocks import COARSE_M, FINE_M, MINES, Seabeds, coarse_stock, fine_stock, simulate_stock

CARD = ModelCard(
    "bundled",
    "dense",
    (
        Scale(FINE_M, (Label("body", 0.5, 0.25), *(Label(m, 0.5, 0.15) for m in MINES)), 1.5),
        Scale(COARSE_M, (Label("wreck", 0.5, 1.0),), 12.0),
    ),
    floor=0.15,
)
_GATES = (-1.5, -3.0)  # on validation tiles a lower one finds nothing more, at twice the cost
_RARITY = 3  # background counts this many times over: targets are rarer at sea than in the scenes


class Plan(NamedTuple):
    screen_steps: tuple[int, int]  # fine, coarse
    verifier_steps: int
    pace: float  # on the learning rates


_BASE = Plan((16_000, 3500), 4500, 1)
_SHIPPED = Plan((6000, 1500), 3000, 0.5)
_HELD_OUT = Plan((1600, 600), 600, 0.25)
_SIMULATED_BODIES = 4000
_CALIBRATION_SCENES = 8000
_CALIBRATION_GATE = -3.0

log = logging.getLogger(__name__)


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, coarse = (len(scale.labels) for scale in CARD.scales)
        self.screens = nn.ModuleList([Screen(fine, (1, 1)), Screen(coarse, (1, 2, 4))])
        self.verifier = Verifier(fine + coarse)


def build(tiles: Sequence[Tile], seabeds: Seabeds, out: Path, effort: float = 1) -> None:
    """Writes `detector.onnx` and `features.onnx`, and for each seabed `without-NAME.onnx`.

    All detectors grow from one base that has seen only SDVD's training split and no recording.
    `detector.onnx` then learns from everything. The others add every seabed but the one named, so
    they can be scored fairly on it and on SDVD's test split.
    """
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    export_features(out / "features.onnx")
    made = simulate_stock(rng, round(_SIMULATED_BODIES * effort))

    def grow(
        name: str, start: Networks, own: Sequence[Tile], beds: Seabeds, plan: Plan
    ) -> Networks:
        log.info("Training %s", name)
        networks = deepcopy(start)
        stocks = [fine_stock(rng, made, own, beds), coarse_stock(made, own, beds)]
        train(rng, networks, stocks, plan, effort)
        torch.save(networks.state_dict(), out / f"{name}.pt")
        scenes = max(round(_CALIBRATION_SCENES * effort), 400)
        write_detector(rng, networks, stocks, out / f"{name}.onnx", scenes)
        return networks

    training = [tile for tile in tiles if tile.split == "train"]
    base = grow("base", Networks(), training, {}, _BASE)
    grow("detector", base, tiles, seabeds, _SHIPPED)
    for name in seabeds:
        others = {other: images for other, images in seabeds.items() if other != name}
        grow(f"without-{name}", base, training, others, _HELD_OUT)


def train(
    rng: Generator, networks: Networks, stocks: Sequence[Stock], plan: Plan, effort: float
) -> None:
    for screen, stock, steps in zip(networks.screens, stocks, plan.screen_steps, strict=True):
        fit_screen(rng, screen, stock, ceil(steps * effort), 5e-3 * plan.pace)
    steps = ceil(plan.verifier_steps * effort)
    fit_verifier(rng, networks.verifier, networks.screens, stocks, steps, 1e-3 * plan.pace)


def write_detector(
    rng: Generator, networks: Networks, stocks: Sequence[Stock], path: Path, scenes: int
) -> None:
    """Calibrates on new scenes from `stocks`, then exports."""
    stages, first = [], 4
    for screen, stock, gate in zip(networks.screens, stocks, _GATES, strict=True):
        found = candidates(rng, screen, stock, int(scenes * stock.share), _CALIBRATION_GATE)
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
    if np.unique(labels == label).size < 2:  # too little training to judge by, so never claimed
        return 0, 0, -10
    weights = np.where(labels == BACKGROUND, _RARITY, 1)
    fit = LogisticRegression().fit(np.column_stack([verified, screened]), labels == label, weights)
    return float(fit.coef_[0, 0]), float(fit.coef_[0, 1]), float(fit.intercept_[0])
