"""`swathmap feed`."""

import hashlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, get_app_dir

from .options import Config, Crs, Nav, NavOffset, Range, Vessel

SOURCE_HELP = "Recordings, a folder of them, or an Omniscan at tcp://HOST:PORT or udp://HOST:PORT."

Speed = Annotated[str, Option(metavar="N|max", help="A recording's pace; 1 is true speed.")]
Follow = Annotated[
    bool, Option("--follow", help="Keep reading as files grow and new ones appear, until Ctrl-C.")
]
Nmea = Annotated[
    str | None,
    Option(
        metavar="LINK",
        help="An Omniscan's positions: tcp://HOST:PORT, udp://HOST:PORT, COM3, /dev/ttyUSB0@38400.",
    ),
]

_FOLLOW_AHEAD_BYTES = 256 * 2**20  # past this, the files themselves hold the backlog


def feed(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help=SOURCE_HELP)],
    kafka: Annotated[str, Option(metavar="HOST:PORT", help="The broker.")],
    survey: Annotated[str, Option(metavar="NAME", help="Pings go to the topic NAME.pings.")],
    vessel: Vessel = None,
    speed: Speed = "max",
    follow: Follow = False,
    nmea: Nmea = None,
    spool: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where live pings wait for the broker. Default: your profile."),
    ] = None,
    crs: Crs = None,
    nav: Nav = None,
    nav_offset: NavOffset = None,
    range_m: Range = None,
    config: Config = None,
) -> None:
    """Send a boat's pings to Kafka, keeping them while the link is down."""
    from ...schemas.settings import load_settings
    from ...schemas.topics import topics_of
    from ..kafka.settings import load_kafka_settings
    from ..live.choosing import choose_source
    from ..live.feeding import run_feed
    from ..live.links import is_link

    topics_of(survey)
    broker = load_kafka_settings(kafka, config)
    settings = load_settings(config, crs=crs, nav=nav, nav_offset_s=nav_offset, range_m=range_m)
    source = choose_source(sources, settings, vessel=vessel, speed=speed, follow=follow, nmea=nmea)
    if not (follow or is_link(sources[0])):
        return run_feed(source, broker, survey)
    origins = sorted(given if is_link(given) else str(Path(given).resolve()) for given in sources)
    mark = hashlib.sha256(repr(origins).encode()).hexdigest()[:8]
    file = (spool or Path(get_app_dir("swathmap", roaming=False), "spool")) / f"{survey}-{mark}.db"
    ahead = 2**62 if is_link(sources[0]) else _FOLLOW_AHEAD_BYTES
    return run_feed(source, broker, survey, spool_file=file, read_ahead_bytes=ahead)
