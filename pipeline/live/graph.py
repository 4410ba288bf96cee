"""The live graph. It is one fused stage, so a window is on the map before the next is read."""

import logging
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from ...schemas.maps import MapUpdate
from ...transforms.detection import GatherEvidence
from ...transforms.fusing import BinLooks, FuseCells
from ...transforms.sonar.windows import PingWindow
from ..survey.fuser import Fuser
from ..survey.store import Store

# A step's failure is raised as well as logged, and whoever runs the graph tells of it.
logging.getLogger("apache_beam.runners.common").setLevel(logging.CRITICAL)


@dataclass
class Ends:
    """What a graph reads and writes."""

    windows: Callable[[], Iterable[PingWindow]]
    fuser: Fuser
    announce: Callable[[MapUpdate], None]


# Beam pickles each step even to run it in this process, so steps find open things by name.
_ENDS: dict[str, Ends] = {}


def run_graph(ends: Ends, store: Store, beam_args: Sequence[str] = ()) -> None:
    """Runs until `ends.windows` is exhausted."""
    name = uuid.uuid4().hex
    _ENDS[name] = ends
    fuser = partial(_fuser, name)
    # More workers would each get an empty share of the one impulse. Cores come from more graphs.
    options = PipelineOptions(
        beam_args, direct_num_workers=1, direct_running_mode="in_memory", pipeline_type_check=False
    )
    try:
        with beam.Pipeline(FnApiRunner(), options) as pipeline:
            (
                pipeline
                | beam.Impulse()
                | "ReadPings" >> beam.FlatMap(_read, name)
                | GatherEvidence(store.settings, store.card)
                | BinLooks(fuser)
                | FuseCells(fuser)
                | "Announce" >> beam.Map(_announce, name)
            )
    finally:
        del _ENDS[name]


def _read(_: bytes, name: str) -> Iterable[PingWindow]:
    return _ENDS[name].windows()


def _fuser(name: str) -> Fuser:
    return _ENDS[name].fuser


def _announce(update: MapUpdate, name: str) -> None:
    _ENDS[name].announce(update)
