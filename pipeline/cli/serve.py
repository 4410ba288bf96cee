"""`swathmap serve`."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...schemas.errors import UserError
from .options import Area, Config, check_topics

Port = Annotated[
    int | None,
    Option(metavar="N", min=0, max=65535, help="The map's port. 8080 unless that is taken."),
]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="0.0.0.0 lets tablets on the network in, with the token.")
]
Token = Annotated[
    str | None,
    Option(
        metavar="TEXT",
        envvar="SWATHMAP_TOKEN",
        help="The map's password. Off loopback, one is made up unless you give it.",
    ),
]
Basemap = Annotated[
    str | None,
    Option(metavar="FILE|URL", help="A chart: an MBTiles file, or https://HOST/{z}/{x}/{y}.png."),
]


def serve(
    folder: Annotated[
        Path | None, Argument(metavar="DIR", help="A survey folder. Optional with --kafka.")
    ] = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    basemap: Basemap = None,
    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Build the map from this broker's topics.")
    ] = None,
    survey: Annotated[str | None, Option(metavar="NAME", help="The topics' survey.")] = None,
    area: Area = None,
    config: Config = None,
) -> None:
    """Show a survey as a web map, live while it is being made."""
    check_topics(kafka, survey)
    from ..web.server import serving
    from ..web.source import Source

    source: Path | Source
    if kafka and survey:
        from ..kafka.settings import load_kafka_settings
        from ..web.topics import TopicSource

        source = TopicSource(load_kafka_settings(kafka, config), survey, folder)
    elif folder:
        source = folder
    else:
        raise UserError("Give a survey folder, or --kafka HOST:PORT --survey NAME.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        serving(source, port, host=host, token=token, basemap=basemap, area=area) as url,
    ):
        print(f"The map is at {url} (Ctrl-C stops it)", flush=True)
        while True:
            time.sleep(3600)  # on Windows, Ctrl-C breaks a sleep but not a wait on an event
