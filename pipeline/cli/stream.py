"""`swathmap stream`."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ...schemas.errors import UserError
from .feed import SOURCE_HELP, Follow, Nmea, Speed
from .options import (
    Area,
    Config,
    Crs,
    Layback,
    Model,
    Nav,
    NavOffset,
    Range,
    Target,
    Vessel,
    check_beam_options,
    split_beam_options,
)
from .serve import Basemap, Host, Port, Token


def stream(
    context: Context,
    out: Annotated[str, Option(metavar="DIR", help="The survey folder, new or to carry on.")],
    sources: Annotated[list[str] | None, Argument(metavar="[SOURCE]...", help=SOURCE_HELP)] = None,
    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Read pings from this broker, and publish.")
    ] = None,
    survey: Annotated[str | None, Option(metavar="NAME", help="The topics' survey.")] = None,
    until_idle: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Finish when no ping comes this long.")
    ] = None,
    vessel: Vessel = None,
    speed: Speed = "max",
    follow: Follow = False,
    nmea: Nmea = None,
    serve: Annotated[
        bool | None,
        Option(help="Offer the web map. Default: in a terminal, or with --port or --host."),
    ] = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    basemap: Basemap = None,
    metrics: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve /metrics and /health.")
    ] = None,
    model: Model = None,
    target: Target = None,
    area: Area = None,
    layback: Layback = None,
    crs: Crs = None,
    nav: Nav = None,
    nav_offset: NavOffset = None,
    range_m: Range = None,
    config: Config = None,
) -> None:
    """Map pings as they arrive, from Kafka or straight from a sonar or a recording."""
    from ...schemas.settings import load_settings
    from ..cluster.choice import wants_runner

    inputs, beam_args = split_beam_options([*(sources or ()), *context.args])
    if bool(inputs) == bool(kafka) or bool(kafka) != bool(survey):
        raise UserError("Give either a SOURCE, or --kafka HOST:PORT with --survey NAME.")
    if kafka and (vessel or follow or nmea or nav or crs or speed != "max"):
        raise UserError("--vessel, --speed, --follow, --nmea, --nav and --crs belong to `feed`.")
    settings = load_settings(
        config,
        model=model,
        target=target,
        search_area=area,
        layback_m=layback,
        crs=crs,
        nav=nav,
        nav_offset_s=nav_offset,
        range_m=range_m,
    )
    on_runner = wants_runner([out], beam_args)
    with ExitStack() as stack:
        if kafka and survey:
            from ..kafka.settings import load_kafka_settings

            broker = load_kafka_settings(kafka, config)
            if on_runner:
                from ..cluster.streaming import stream_on_runner

                return stream_on_runner(broker, survey, out, settings, beam_args, until_idle)
            from ..kafka.source import topic_source
            from ..kafka.topics import TopicWatch

            topics = stack.enter_context(TopicWatch(broker, survey))
            source = topic_source(topics)
        elif on_runner:
            raise UserError("A runner reads pings from Kafka. Give --kafka and --survey.")
        else:
            from ..live.choosing import choose_source

            topics = None
            source = choose_source(
                inputs, settings, vessel=vessel, speed=speed, follow=follow, nmea=nmea
            )
        from ..startup import load_local_beam

        load_local_beam()
        check_beam_options(beam_args)
        from ..live.station import run_station
        from ..survey.summary import describe

        view = None
        if serve or (
            serve is None and (sys.stderr.isatty() or port is not None or host != "127.0.0.1")
        ):
            from ..web.server import serving

            view = partial(serving, port=port, host=host, token=token, basemap=basemap)
        summary = run_station(
            source,
            Path(out),
            settings,
            topics=topics,
            until_idle_s=until_idle,
            view=view,
            metrics=metrics,
            beam_args=beam_args,
        )
    return print(describe(summary, out))
