"""The batch graph, as one process runs it on its share of the splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
import msgspec
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from ...schemas.evidence import Evidence
from ...schemas.settings import Settings
from ...transforms.detection import GatherEvidence
from ...transforms.sonar.windows import PingWindow
from ..survey.store import Store
from .plan import Split, read_splits


def run_graph(splits: Sequence[Split], folder: Path, beam_args: Sequence[str] = ()) -> None:
    """Stores the splits' evidence. Looks are fused when all of it is in, and passes are whole."""
    with Store(folder) as store:
        settings, card = store.settings, store.card
    options = PipelineOptions(list(beam_args), pipeline_type_check=False)
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        _ = (
            pipeline
            | ReadPings(splits, settings)
            | GatherEvidence(settings, card)
            | "StoreEvidence" >> beam.ParDo(_StoreEvidence(folder))
        )


@dataclass
class ReadPings(beam.PTransform):
    """The windows of pings in some splits of local recordings."""

    splits: Sequence[Split]
    settings: Settings

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        encoded = [msgspec.msgpack.encode(sorted(self.splits, key=lambda split: split.first))]
        return pipeline | beam.Create(encoded, reshuffle=False) | beam.FlatMap(_read, self.settings)


def _read(splits: bytes, settings: Settings) -> Iterator[PingWindow]:
    return read_splits(msgspec.msgpack.decode(splits, type=list[Split]), settings)


class _StoreEvidence(beam.DoFn):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start_bundle(self) -> None:
        self.store = Store(self.folder)
        self.waiting: list[Evidence] = []

    def process(self, evidence: Evidence) -> None:
        self.waiting.append(evidence)
        if len(self.waiting) >= 16:
            self._commit()

    def finish_bundle(self) -> None:
        self._commit()
        self.store.close()

    def _commit(self) -> None:
        with self.store.transaction():
            for evidence in self.waiting:
                self.store.add_evidence(evidence)
        self.waiting = []
