"""The Beam transform that makes tiles. The work is in `sonar.assembly`."""

from dataclasses import dataclass

import apache_beam as beam

from ..schemas.cards import ModelCard
from ..schemas.settings import Settings
from .sonar.assembly import assemble_tiles


@dataclass
class AssembleTiles(beam.PTransform):
    """PingWindow -> TiledWindow."""

    settings: Settings
    card: ModelCard

    def expand(self, windows: beam.PCollection) -> beam.PCollection:
        return windows | beam.Map(assemble_tiles, self.settings, self.card)
