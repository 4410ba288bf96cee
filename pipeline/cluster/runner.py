"""Beam's options, and starting a job with them."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options import pipeline_options as beam_options
from apache_beam.runners.runner import PipelineState

from ...schemas.errors import UserError
from ..cli.options import check_beam_options

_OUR_OPTIONS = (
    *("model", "crs", "layback", "nav", "nav-offset", "range", "target", "area", "vessel"),
    *("config", "until-idle", "partition_hours", "split_seconds", "lateness_seconds"),
    *("kafka_config", "detach"),
)
_USER_ERROR = re.compile(rf"^{re.escape(UserError.__module__)}\.UserError: (.+)", re.MULTILINE)
_ANY_ERROR = re.compile(r"^(?:Caused by: )?([\w.]*(?:Error|Exception)\b.*)", re.MULTILINE)


class ClusterOptions(beam_options.PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--detach", action="store_true", help="Return once the job is submitted.")
        add("--partition_hours", type=float, default=24, help="Partition a longer run's output.")
        add("--split_seconds", type=float, help="The length of recording in one piece of work.")
        add("--lateness_seconds", type=float, default=300, help="How long pings stay in state.")
        add("--kafka_config", help="A file with the [kafka] table, for the workers to read.")


class _FlinkOptions(beam_options.PipelineOptions):
    """Options of Beam's job server for Flink, which its Python side does not declare."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        for name in (
            *("checkpointing_interval", "execution_retry_delay", "max_bundle_time_mills"),
            *("number_of_execution_retries", "shutdown_sources_after_idle_ms"),
        ):
            parser.add_argument(f"--{name}", type=int)
        parser.add_argument(
            "--finish_bundle_before_checkpointing", action="store_true", default=None
        )


def read_options(
    beam_args: Sequence[str], *, streaming: bool, endless: bool = False
) -> beam_options.PipelineOptions:
    _refuse_misspellings(beam_args)
    options = beam_options.PipelineOptions(list(beam_args))
    standard = options.view_as(beam_options.StandardOptions)
    # Beam's default runner would first try to download Prism.
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        standard.runner = "FnApiRunner"
    local = is_local(options)
    if local:
        check_beam_options(list(beam_args))
    standard.streaming = streaming
    worker = options.view_as(beam_options.WorkerOptions)
    if local and not worker.default_sdk_harness_log_level:
        worker.default_sdk_harness_log_level = "ERROR"  # its workers write to this terminal
    if streaming and not worker.max_cache_memory_usage_mb:
        worker.max_cache_memory_usage_mb = 100  # or each look at state is a call to the runner
    if streaming and ("flink" in standard.runner.lower() or rewinds_to_checkpoints(options)):
        _set_flink_defaults(options.view_as(_FlinkOptions), endless)
    ours = options.view_as(ClusterOptions)
    for name in ("split_seconds", "lateness_seconds"):
        if (value := getattr(ours, name)) is not None and not value > 0:
            raise UserError(f"--{name} must be above zero.")
    FileSystems.set_options(options)
    return options


def _set_flink_defaults(flink: _FlinkOptions, endless: bool) -> None:
    """What a stream needs to outlive a worker. A batch job's restarts only the cluster can set."""
    wanted: dict[str, int] = {
        # Otherwise what a bundle gives out during a checkpoint waits for more input, which for
        # the steps that start a stream never comes.
        "finish_bundle_before_checkpointing": True,
        "max_bundle_time_mills": 100,  # a change waits for two bundles in every stage
        "number_of_execution_retries": 2**31 - 1 if endless else 3,
        "execution_retry_delay": 2000,
    }
    if endless:
        wanted["checkpointing_interval"] = 10_000
    else:
        wanted["shutdown_sources_after_idle_ms"] = 0  # or a job with checkpoints never ends
    for name, value in wanted.items():
        if getattr(flink, name) is None:
            setattr(flink, name, value)


def _refuse_misspellings(beam_args: Sequence[str]) -> None:
    """Beam passes options that it does not know to the runner, which may ignore them."""
    for name in (word[2:].partition("=")[0] for word in beam_args if word.startswith("--")):
        if name not in _OUR_OPTIONS and (meant := get_close_matches(name, _OUR_OPTIONS, 1, 0.8)):
            raise UserError(f"--{name} is not an option. Did you mean --{meant[0]}?")


def is_local(options: beam_options.PipelineOptions) -> bool:
    return "fnapi" in options.view_as(beam_options.StandardOptions).runner.lower()


def rewinds_to_checkpoints(options: beam_options.PipelineOptions) -> bool:
    return (options.view_as(_FlinkOptions).checkpointing_interval or 0) > 0


def is_dry_run(options: beam_options.PipelineOptions) -> bool:
    return bool(options.view_as(beam_options.TestOptions).dry_run)


def new_pipeline(options: beam_options.PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise UserError(f"Beam refused its options: {error}") from error


def run(pipeline: beam.Pipeline) -> bool:
    """Runs a job, and says whether it was seen to its end."""
    options = pipeline.options
    template = options.view_as(beam_options.GoogleCloudOptions).template_location
    waits = not (template or options.view_as(ClusterOptions).detach or is_dry_run(options))
    for name in ("", "apache_beam.runners.common"):
        logging.getLogger(name).addFilter(_is_no_user_error)
    try:
        result = pipeline.run()
        state = result.wait_until_finish() if waits else PipelineState.DONE
    except UserError:
        raise
    except Exception as error:  # each runner raises its own
        raise _failure(str(error).strip() or repr(error)) from error
    if state not in (PipelineState.DONE, PipelineState.DRAINED):
        raise _failure(f"it ended as {state}")
    if not waits:
        print("The graph was translated." if is_dry_run(options) else "Submitted.", file=sys.stderr)
    return waits


def _is_no_user_error(record: logging.LogRecord) -> bool:
    """Beam logs the traceback of each error before it raises it. A worker's arrives as text."""
    raised = record.exc_info and isinstance(record.exc_info[1], UserError)
    return not (raised or _USER_ERROR.search(record.getMessage()))


def cause_in(report: str) -> str:
    """The line that says what went wrong, out of Python's and Java's tracebacks."""
    for pattern in (_USER_ERROR, _ANY_ERROR):
        if found := pattern.findall(report):
            return found[-1].partition(" [while running")[0]
    return report.splitlines()[0]


def _failure(report: str) -> UserError:
    return UserError(
        f"The job failed: {cause_in(report)[:1000]}\nThe runner's log has more. "
        "What was finished is kept, and the same command goes on from there."
    )
