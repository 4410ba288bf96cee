"""`swathmap process`."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...schemas.errors import UserError
from . import options


def process(
    out: Annotated[str, Option(metavar="DIR", help="The survey folder to make or add to.")],
    inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="RECORDING|FOLDER|GLOB... [BEAM OPTIONS]",
            help="Recordings, or a live survey's folder. Options such as --runner go to Beam.",
        ),
    ] = None,
    model: options.Model = None,
    crs: options.Crs = None,
    layback: options.Layback = None,
    nav: options.Nav = None,
    nav_offset: options.NavOffset = None,
    range_m: options.Range = None,
    target: options.Target = None,
    area: options.Area = None,
    vessel: options.Vessel = None,
    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Read the history of --survey's pings.")
    ] = None,
    survey: Annotated[str | None, Option(metavar="NAME", help="The survey on --kafka.")] = None,
    reviews: Annotated[
        Path | None, Option(metavar="DIR", help="Carry over the reviews of an earlier survey.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, max=256, metavar="N", help="Processes. Default: all cores.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Map recordings in batch."""
    from ...schemas.settings import load_settings
    from ..cluster.choice import wants_runner

    settings = load_settings(
        config,
        model=model,
        crs=crs,
        layback_m=layback,
        nav=nav,
        nav_offset_s=nav_offset,
        range_m=range_m,
        target=target,
        search_area=area,
    )
    paths, beam_args = options.split_beam_options(inputs or [])
    options.check_topics(kafka, survey)
    if not paths and not survey:
        raise UserError("Name a recording or a folder of them, before any Beam options.")

    with ExitStack() as stack:
        if kafka and survey:
            paths.append(_history(kafka, survey, config, stack))
        if wants_runner([*paths, out, settings.model], beam_args):
            from ..cluster.batch import process_on_runner

            if reviews:
                raise UserError("--reviews works on local runs only.")
            summary = process_on_runner(paths, out, settings, beam_args, vessel)
        else:
            from ..batch.run import process_recordings
            from ..startup import load_local_beam

            def prepare() -> None:
                load_local_beam()
                options.check_beam_options(beam_args)

            summary = process_recordings(
                paths,
                Path(out),
                settings,
                vessel=vessel,
                workers=workers,
                reviewed=reviews,
                beam_args=beam_args,
                meanwhile=prepare,
            )

    if summary is None:  # handed to a runner that was not waited for
        return
    from ..survey.summary import describe

    print(describe(summary, out))
    for failure in summary["failed"]:
        print(f"swathmap: {failure['message']}", file=sys.stderr)
    if summary["failed"]:
        raise typer.Exit(1)


def _history(servers: str, survey: str, config: Path | None, stack: ExitStack) -> str:
    from ..kafka.history import copy_history
    from ..kafka.settings import load_kafka_settings

    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="swathmap-"))
    skipped = copy_history(load_kafka_settings(servers, config), survey, Path(folder))
    for reason, count in skipped.items():
        print(f"{count:,} skipped: {reason}", file=sys.stderr)
    return folder
