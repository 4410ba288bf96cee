"""The `swathmap` command. Command modules import heavy libraries only when they run."""

import os
import sys
from importlib import import_module

import typer

from ...schemas.errors import UserError

# Each is the function of that name in the module of that name.
COMMANDS = (
    "demo",
    "inspect",
    "process",
    "feed",
    "stream",
    "gather",
    "serve",
    "export",
    "detect",
    "simulate",
    "learn",
    "train",
    "evaluate",
)
_PASS_BEAM_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @app.callback()
    def swathmap() -> None:
        """Side-scan sonar pings in, an ensemble map of what lies on the bottom out."""

    for name in names:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        settings = _PASS_BEAM_OPTIONS if name in ("process", "stream") else None
        app.command(context_settings=settings)(command)
    return app


def main() -> None:
    # Cores go to processes. The libraries' own thread pools would only spin beside them.
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
    chosen = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build_app(chosen or COMMANDS)(prog_name="swathmap")
    except UserError as error:
        print(f"swathmap: {error}", file=sys.stderr)
        sys.exit(1)
