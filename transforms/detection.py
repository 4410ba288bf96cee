"""The Beam transforms from tiles to evidence. The work is in `sonar.observe`."""

from collections.abc import Callable
from dataclasses import dataclass

import apache_beam as beam

from ..models.detector import Detector, load_detector
from ..schemas.cards import ModelCard
from ..schemas.settings import Settings
from .sonar.assembly import TiledWindow
from .sonar.observe import ScoredWindow, detect_patches, suppress_overlaps
from .tiling import AssembleTiles


@dataclass
class DetectPatches(beam.PTransform):
    """TiledWindow -> ScoredWindow. Each process loads the model once."""

    settings: Settings
    load: Callable[[str], Detector] = load_detector

    def expand(self, tiled: beam.PCollection) -> beam.PCollection:
        return tiled | beam.Map(_detect, self.settings.model, self.load)


@dataclass
class SuppressOverlaps(beam.PTransform):
    """ScoredWindow -> Evidence."""

    settings: Settings

    def expand(self, scored: beam.PCollection) -> beam.PCollection:
        return scored | beam.Map(suppress_overlaps, self.settings)


@dataclass
class GatherEvidence(beam.PTransform):
    """PingWindow -> Evidence: the part of the graph that every runner, live or batch, shares."""

    settings: Settings
    card: ModelCard
    load: Callable[[str], Detector] = load_detector

    def expand(self, windows: beam.PCollection) -> beam.PCollection:
        return (
            windows
            | AssembleTiles(self.settings, self.card)
            | DetectPatches(self.settings, self.load)
            | SuppressOverlaps(self.settings)
        )


def _detect(tiled: TiledWindow, model: str, load: Callable[[str], Detector]) -> ScoredWindow:
    return detect_patches(tiled, load(model))
