"""`swathmap demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options
from .serve import Host, Port, Token


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The survey folder. Default: a new demo-survey.")
    ] = None,
    speed: Annotated[
        float, Option(min=0.1, metavar="N", help="How many times faster than life the boat goes.")
    ] = 15,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another scene.")] = 0,
    wait: Annotated[
        bool | None,
        Option(help="Open the map, and serve it until Ctrl-C. Default: on a terminal only."),
    ] = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Watch a simulated search find a body-like object. No sonar or broker is needed."""
    import sys
    from functools import partial

    from ...schemas.settings import load_settings
    from ..startup import load_local_beam

    load_local_beam()
    from ..demo import run_demo
    from ..web.server import serving

    run_demo(
        out,
        load_settings(config, model=model),
        partial(serving, port=port, host=host, token=token),
        seed=seed,
        speed=speed,
        wait=sys.stdin.isatty() and sys.stdout.isatty() if wait is None else wait,
    )
