"""The steps from data to a detector file."""

import logging
import math
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from torch import nn

from ...schemas.cards import Label, ModelCard, Scale
from ..dense import Stage, chip_zooms, cut_chip
from ..learning.adapter import ADAPTER, save_adapter
from .adapting import fit_adapter
from .descent import DEVICE, Course
from .export import export_detector, export_features
from .fitting import BACKGROUND, Lesson, candidates, fit_features, fit_screen, fit_verifier, scenes
from .networks import Features, Screen, Verifier, as_input
from .stocks import COARSE_M, FINE_M, MINES, Real, coarse_stock, fine_stock

CARD = ModelCard(
    "bundled",
    "dense",
    (
        Scale(FINE_M, (Label("body", 0.5, 0.25), *(Label(m, 0.5, 0.15) for m in MINES)), 1.5),
        Scale(COARSE_M, (Label("wreck", 0.5, 1.0),), 12.0),
    ),
    floor=0.15,
)
_GATE = -1.5  # a lower one costs more, and finds little more
_LESSONS = (
    Lesson(fine_stock, 1.5, 0.7, slice(0, 5), rarity=3),
    Lesson(coarse_stock, None, 0.3, slice(5, 6), rarity=5),
)


class Plan(NamedTuple):
    fine: Course
    coarse: Course
    verifier: Course

    def scaled(self, length: float, pace: float = 1) -> "Plan":
        return Plan(*(course.scaled(length, pace) for course in self))


_FEATURES = Course(3_800_000, 2e-3, 6)
_ADAPTER, _ADAPTER_RUNS = Course(3200, 2.2e-3, 1 / 3, least_batch=16), 5
_BASE = Plan(Course(2_800_000, 1e-2, 10), Course(2_000_000, 1e-2, 10), Course(3_500_000, 2e-3, 3))
_GROWN = _BASE.scaled(1 / 3, pace=0.5)
_CALIBRATION_SCENES = 12_000
_CALIBRATION_GATE = -3.0

log = logging.getLogger(__name__)


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, coarse = (len(scale.labels) for scale in CARD.scales)
        self.screens = nn.ModuleList([Screen(fine, (1, 1)), Screen(coarse, (1, 2, 4))])
        self.verifier = Verifier(fine + coarse)


def syllabus(everything: Real) -> dict[str, Real]:
    """What each model may see, in the order of building.

    All detectors grow from `base`, and `detector` is the one that ships. Those that leave out a
    seabed can be scored fairly on it and on SDVD's test split.
    """
    training, seabeds = [t for t in everything.tiles if t.split == "train"], everything.seabeds
    held_out = {
        f"without-{name}": Real(training, {n: bed for n, bed in seabeds.items() if n != name})
        for name in seabeds
    }
    return {
        "features": Real(training, seabeds),
        "base": Real(training, {}),
        "detector": everything,
        **held_out,
        "adapter": Real(training, seabeds),
    }


def build(everything: Real, out: Path, effort: float = 1, only: Collection[str] = ()) -> None:
    """Writes the files of each model of the syllabus, or `only` for some."""
    cv2.setNumThreads(1)
    if DEVICE.type == "cpu":
        log.warning("There is no GPU. An --effort of 1 takes about a day on two cores.")
    for seed, (name, real) in enumerate(syllabus(everything).items()):
        if only and name not in only:
            continue
        log.info("Training %s", name)
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        if name == "features":
            fit_features(rng, features := Features(), real, _FEATURES.scaled(effort))
            torch.save(features.state_dict(), out / "features.pt")
            onnx.save(export_features(features), out / "features.onnx")
            continue
        if name == "adapter":
            course, runs = _ADAPTER.scaled(min(effort, 1)), math.ceil(_ADAPTER_RUNS * effort)
            save_adapter(out / ADAPTER.name, fit_adapter(rng, real, course, runs))
            continue
        networks = Networks()
        if name == "base":
            train(rng, networks, real, _BASE.scaled(effort))
        else:
            base = torch.load(out / "base.pt")
            networks.load_state_dict(base)
            train(rng, networks, real, _GROWN.scaled(effort))
            # Halfway back to the base, it does better on sonars that neither has met.
            grown = networks.state_dict()
            networks.load_state_dict({key: (base[key] + grown[key]) / 2 for key in base})
        torch.save(networks.state_dict(), out / f"{name}.pt")
        count = int(np.clip(_CALIBRATION_SCENES * 10 * effort, 400, _CALIBRATION_SCENES))
        onnx.save(calibrated(rng, networks, real, count), out / f"{name}.onnx")


def train(rng: Generator, networks: Networks, real: Real, plan: Plan) -> None:
    for screen, lesson, course in zip(networks.screens, _LESSONS, plan, strict=False):
        fit_screen(rng, screen, lesson, real, course)
    fit_verifier(rng, networks.verifier, list(networks.screens), _LESSONS, real, plan.verifier)


def calibrated(rng: Generator, networks: Networks, real: Real, count: int) -> onnx.ModelProto:
    """The detector file, with its confidences fitted on `count` new scenes."""
    stages, samples = [], []
    screens = networks.eval().screens
    for screen, scale, lesson in zip(screens, CARD.scales, _LESSONS, strict=True):
        stream = scenes(rng, lesson, real)
        found = candidates(screen, stream, int(count * lesson.share), _CALIBRATION_GATE)
        zooms = chip_zooms(np.array([c.box for c in found]), lesson.zoom)
        chips = [cut_chip(c.scene.levelled, c.box, z) for c, z in zip(found, zooms, strict=True)]
        with torch.no_grad():
            batches = as_input(np.stack(chips)).split(32)
            verdicts = torch.cat([networks.verifier(b).flatten(1) for b in batches]).numpy()
        screened, labels = np.array([c.logits for c in found]), np.array([c.label for c in found])
        verified = verdicts[:, 4:][:, lesson.outputs]
        pairs = np.stack([verified, screened], axis=2)
        weights = np.where(labels == BACKGROUND, lesson.rarity, 1)
        calibration = tuple(
            _calibrate(pairs[:, i], labels == i, weights, label.name)
            for i, label in enumerate(scale.labels)
        )
        stages.append(Stage(_GATE, lesson.zoom, calibration))
        samples.append(np.stack([scene.levelled for scene in islice(stream, 64)]))
    return export_detector(networks.screens, samples, networks.verifier, CARD, stages)


def _calibrate(
    logits: np.ndarray, right: np.ndarray, weights: np.ndarray, name: str
) -> tuple[float, float, float]:
    """The weights of the verifier's logit and the screen's, and a bias."""
    if np.unique(right).size < 2:  # too little training to judge by, so never claimed
        return 0, 0, -10
    # The verifier knows the real effigies by heart, so a free fit would trust it too far.
    trusts = np.ones((2, 1)) if name == "body" else np.eye(2)
    fit = LogisticRegression().fit(logits @ trusts, right, weights)
    verifier, screen = trusts @ fit.coef_[0]
    return float(verifier), float(screen), float(fit.intercept_[0])
