"""`process` on a runner. The launcher handles names only, and pings are never shuffled."""

import hashlib
import math
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput

from ...schemas.errors import UserError
from ...schemas.evidence import Evidence
from ...schemas.formats import find_recordings
from ...schemas.inputs import Failure, Input
from ...schemas.settings import Settings
from ...transforms.detection import GatherEvidence
from ...transforms.fusion.alignment import OUTING_GAP_US
from ...transforms.sonar.windows import BLOCK_US, PingWindow
from ..batch.plan import SPLIT_WINDOWS, Split, plan_splits, read_split
from ..batch.sources import Source, assign_vessels, index_recording
from . import files, runner
from .coders import register_records
from .evidence import StoreEvidence, stored_between
from .fusion import Fusion
from .memory import send_output_in_small_parts
from .opener import BeamOpener
from .results import Results
from .run import INPUTS_NAME, SUMMARY_NAME, Inputs, Job, read_run
from .stages import RunOnce, connect, pack, unpacked

REGION_RESOLUTION = 7  # 5 km2: a file of GeoParquet, and a key of fusion
_PACK_WINDOWS = 50


class _Indexed(msgspec.Struct, frozen=True):
    source: Source | None = None
    failure: Failure | None = None


class _Layout(msgspec.Struct, frozen=True):
    partitioned: bool
    outings_us: dict[str, list[int]]  # when each begins, by vessel; "" is any vessel of an archive


register_records(_Indexed, _Layout, Split)


def process_on_runner(
    inputs: Sequence[str],
    out: str,
    settings: Settings,
    beam_args: Sequence[str],
    vessel: str | None = None,
) -> dict[str, Any] | None:
    """Returns the summary, or None for a job that was submitted and not waited for."""
    options = runner.read_options(beam_args, streaming=False)
    pipeline = runner.new_pipeline(options)
    job, resuming = Job.prepare(out, settings), False
    if not runner.is_dry_run(options):
        recordings, contents = _find(inputs, settings)
        resuming = job.claim(
            recordings=recordings, contents=contents, vessel=vessel, swathmap=version("swathmap")
        )
    if resuming and files.exists(job.path(SUMMARY_NAME)):
        print(f"{out} already holds this run, finished.", file=sys.stderr)
    else:
        build_graph(pipeline, job, vessel)
        if not runner.run(pipeline):
            return None
    if not files.exists(job.path(SUMMARY_NAME)):
        raise UserError(
            f"The job ended, but {out} has no {SUMMARY_NAME}. Give an --out that the launcher and "
            "all workers share."
        )
    return msgspec.json.decode(files.read_file(job.path(SUMMARY_NAME)))


def build_graph(pipeline: beam.Pipeline, job: Job, vessel: str | None) -> None:
    options = pipeline.options.view_as(runner.ClusterOptions)
    span = math.ceil(options.split_seconds * 1e6 / BLOCK_US) if options.split_seconds else None
    fusion = Fusion(job.settings, job.card, REGION_RESOLUTION, REGION_RESOLUTION)
    results = Results(job)

    start = pipeline | beam.Impulse()
    indexed = (
        start
        | "ListRecordings" >> beam.FlatMap(_list, job)
        | "SpreadRecordings" >> beam.Reshuffle()
        | "IndexRecordings" >> beam.Map(_index, job)
    )
    plan = start | "PlanSplits" >> beam.FlatMap(
        _plan, AsIter(indexed), job, vessel, span or SPLIT_WINDOWS, options.partition_hours
    ).with_outputs("layout", main="splits")
    plan.splits.element_type, plan.layout.element_type = Split, _Layout
    outings = (
        plan.splits
        | "SpreadSplits" >> beam.Reshuffle()
        | "Observe" >> _Observe(job)
        | beam.BatchElements(_PACK_WINDOWS, _PACK_WINDOWS)
        | "Pack" >> beam.Map(_pack)
        | "ByOuting" >> beam.FlatMap(_by_outing, AsSingleton(plan.layout))
    )
    stages = [*fusion.stages(fusion.chain), *results.stages()]
    ends = connect(stages, outings, RunOnce)
    totals, contacts = (ends[name] | name >> beam.Values() for name in ("Totals", "Contacts"))
    _ = plan.layout | "Finish" >> beam.Map(_finish, results, AsIter(totals), AsIter(contacts))


def _find(inputs: Sequence[str], settings: Settings) -> tuple[list[str], str]:
    """The recordings, and a digest that changes if they do."""
    with files.reaching(", ".join(inputs)), BeamOpener() as opener:
        recordings = sorted(map(files.absolute, find_recordings(inputs, opener)))
        digest = hashlib.sha256()
        for path in [*recordings, *filter(None, [settings.nav])]:
            if (found := opener.describe(path)) is None:
                raise UserError(f"{path}: no such file or folder. Check the path.")
            digest.update(f"{found.size_in_bytes} {found.last_updated_in_seconds}\n".encode())
    return recordings, digest.hexdigest()


def _list(_: bytes, job: Job) -> list[str]:
    if (run := read_run(job.folder)) is None:
        raise UserError(f"A worker cannot see {job.folder}. Give an --out that all workers share.")
    return run.recordings


def _index(path: str, job: Job) -> _Indexed:
    with BeamOpener() as opener:
        found = index_recording(path, job.reading(), opener)
    return _Indexed(source=found) if isinstance(found, Source) else _Indexed(failure=found)


def _plan(
    _: bytes,
    indexed: Iterable[_Indexed],
    job: Job,
    vessel: str | None,
    span: int,
    partition_hours: float,
) -> Iterator[Any]:
    every = list(indexed)
    sources = sorted((one.source for one in every if one.source), key=lambda s: s.input.path)
    failed = sorted((one.failure for one in every if one.failure), key=lambda f: f.path)
    if not sources:
        raise UserError(" ".join(failure.message for failure in failed[:10]))
    with BeamOpener() as opener:
        sources = assign_vessels(sources, job.reading(), opener, vessel)
    read = Inputs([source.input for source in sources], failed)
    files.write_file(job.path(INPUTS_NAME), msgspec.json.encode(read))
    recorded_us = sum(s.last_us - s.first_us for source in sources for s in source.segments)
    layout = _Layout(recorded_us >= partition_hours * 3600e6, outing_starts(read.inputs))
    yield TaggedOutput("layout", layout)
    yield from plan_splits(sources, span)


def outing_starts(inputs: Sequence[Input]) -> dict[str, list[int]]:
    """For each vessel, the times that follow a break so long that no pass or layback spans it."""
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list, {"": []})
    for found in inputs:
        spans[found.vessel or ""].append((found.first_us, found.last_us))
    starts: dict[str, list[int]] = {vessel: [] for vessel in spans}
    for vessel, own in spans.items():
        end_us = -math.inf
        for first_us, last_us in sorted(own + spans[""]):
            if first_us - end_us > OUTING_GAP_US + 2 * BLOCK_US:
                starts[vessel].append(first_us)
            end_us = max(end_us, last_us)
    return starts


@dataclass
class _Observe(beam.PTransform):
    """Splits -> their evidence, without the pictures, which are stored on the spot."""

    job: Job

    def expand(self, splits: beam.PCollection) -> beam.PCollection:
        job = self.job
        read = splits | "ReadPings" >> beam.FlatMap(_read, job).with_outputs(
            "stored", main="windows"
        )
        read.windows.element_type, read.stored.element_type = PingWindow, Evidence
        fresh = (
            read.windows
            | GatherEvidence(job.settings, job.card, job.load_detector)
            | "StoreEvidence" >> beam.ParDo(StoreEvidence(job))
        )
        return (fresh, read.stored) | beam.Flatten()


def _read(split: Split, job: Job) -> Iterator[Any]:
    """An earlier try, the user's or the runner's, may have left the evidence of some windows."""
    send_output_in_small_parts()
    done = set()
    for found in stored_between(job, split.first, split.stop, {p.vessel for p in split.parts}):
        done.add((found.vessel, found.window))
        yield TaggedOutput("stored", found.split_images()[0])
    with BeamOpener() as opener:
        for window in read_split(split, job.reading(), opener):
            if (window.vessel, window.index) not in done:
                yield window


def _pack(evidence: list[Evidence]) -> bytes:
    return pack([msgspec.msgpack.encode(found) for found in evidence])


def _by_outing(packed: bytes, layout: _Layout) -> list[tuple[str, bytes]]:
    """A small run is not keyed: it is fused as its survey folder is made."""
    outings = defaultdict(list)
    for value in unpacked([packed] if layout.partitioned else []):
        evidence = msgspec.msgpack.decode(value, type=Evidence)
        starts_us = layout.outings_us.get(evidence.vessel, layout.outings_us[""])
        outings[f"{evidence.vessel} {bisect(starts_us, evidence.last_us + BLOCK_US)}"].append(value)
    return [(outing, pack(values)) for outing, values in outings.items()]


def _finish(
    layout: _Layout, results: Results, totals: Iterable[bytes], contacts: Iterable[bytes]
) -> None:
    results.finish(layout.partitioned, unpacked(totals), unpacked(contacts))
