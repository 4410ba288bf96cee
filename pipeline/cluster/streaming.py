"""`stream` on a runner: a fleet's pings from Kafka, and its map back to Kafka."""

import sys
import time
from collections.abc import Sequence

import apache_beam as beam
import msgspec
from apache_beam.utils.timestamp import Timestamp

from ...schemas.errors import UserError
from ...schemas.evidence import Evidence
from ...schemas.settings import Settings
from ...transforms.detection import GatherEvidence
from ..kafka.settings import KafkaSettings
from ..kafka.topics import ensure_topics
from . import files, runner
from .broker import Broker
from .evidence import StoreEvidence, version_name
from .fusion import Fusion
from .incremental import Changes, RunOnChange
from .partitions import ReadPings
from .publishing import (
    AwaitCheckpoint,
    Features,
    Publish,
    PublishRejections,
    holds_messages,
    withdraw_map,
)
from .run import Job, read_run
from .slots import Slots, slot_key
from .stages import Stage, connect
from .windowing import CutWindows

CELL_RESOLUTION = 10  # 150 m wide: the cells that one new window makes a worker fuse again
REGION_RESOLUTION = 8  # 1 km wide


def stream_on_runner(
    kafka: KafkaSettings,
    survey: str,
    out: str,
    settings: Settings,
    beam_args: Sequence[str],
    until_idle_s: float | None = None,
) -> None:
    options = runner.read_options(beam_args, streaming=True, endless=until_idle_s is None)
    # It mixes up the timers of steps that give theirs one name, and can crash on decoding them.
    if runner.is_local(options):
        raise UserError(
            "Beam's local runner cannot run the graph for fleets. Name a cluster's --runner or, "
            "for a shore station, give no --runner and a folder as --out."
        )
    pipeline = runner.new_pipeline(options)
    job = Job.prepare(out, settings)
    broker = Broker.of(kafka, survey, options.view_as(runner.ClusterOptions).kafka_config)
    if not runner.is_dry_run(options):
        _claim(job, broker, kafka)
    build_graph(pipeline, job, broker, until_idle_s)
    print(
        f"The map goes to the topics of {survey}, and the evidence to {out}. `swathmap serve "
        "--kafka` shows the one, and `swathmap gather` makes a survey folder of the other.",
        file=sys.stderr,
    )
    runner.run(pipeline)


def build_graph(
    pipeline: beam.Pipeline, job: Job, broker: Broker, until_idle_s: float | None
) -> None:
    options = pipeline.options.view_as(runner.ClusterOptions)
    fusion = Fusion(job.settings, job.card, CELL_RESOLUTION, REGION_RESOLUTION, live=True)
    stages = [*Slots(fusion).stages(), *Features(fusion).stages()]

    def keep_up(stage: Stage) -> RunOnChange:
        depth = stages.index(stage)
        memory_s = None if depth else broker.public.retention_days * 86400
        return RunOnChange(stage, 1 + depth, memory_s)

    start = pipeline | beam.Impulse() | "WithdrawOldMap" >> beam.Map(withdraw_map, broker)
    pings, rejected = start | ReadPings(broker, until_idle_s)
    windows, late = pings | CutWindows(broker.topics.pings, options.lateness_seconds)
    gather = GatherEvidence(job.settings, job.card, job.load_detector)
    evidence = windows | "Observe" >> (gather | beam.ParDo(StoreEvidence(job, time.time())))
    slots = evidence | "BySlot" >> beam.Map(by_slot)
    changes = connect(stages, slots, keep_up)["Publish"]
    if runner.rewinds_to_checkpoints(pipeline.options):
        changes |= AwaitCheckpoint()
    _ = changes | "Publish" >> beam.ParDo(Publish(broker, fusion.labels.names))
    for name, rejections in {"Rejected": rejected, "Late": late}.items():
        _ = rejections | f"Publish{name}" >> beam.ParDo(PublishRejections(broker))


def _claim(job: Job, broker: Broker, kafka: KafkaSettings) -> None:
    ensure_topics(kafka, broker.survey)
    with files.reaching(job.folder):
        held = read_run(job.folder)
    if not (held and held.survey == broker.survey) and holds_messages(kafka, broker.topics):
        raise UserError(
            f"The topics of {broker.survey} hold a map that was not made in {job.folder}, and are "
            "left as they are. Give that map's --out, or delete its cells, contacts and detections "
            "topics."
        )
    job.claim(survey=broker.survey)


def by_slot(evidence: Evidence, now: Timestamp = beam.DoFn.TimestampParam) -> tuple[str, Changes]:
    changes = Changes("", float(now), {version_name(evidence): msgspec.msgpack.encode(evidence)})
    return slot_key(evidence), changes
