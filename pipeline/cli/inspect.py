"""swathmap inspect"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ...schemas.errors import UserError
from .options import Config, Crs, Json, Nav, NavOffset, Range

_PICTURES = (".png", ".jpg", ".jpeg")


def inspect(
    recordings: Annotated[list[str], Argument(metavar="RECORDING...", show_default=False)],
    as_json: Json = False,
    picture: Annotated[
        Path | None,
        Option("--picture", metavar="FILE.png", help="Draw the waterfall with the bottom line."),
    ] = None,
    crs: Crs = None,
    nav: Nav = None,
    nav_offset: NavOffset = None,
    range_m: Range = None,
    config: Config = None,
) -> None:
    """Tell what is in a recording: device, channels, navigation and what it can show."""
    import msgspec

    from ...schemas.formats import find_recordings, open_recording
    from ...schemas.settings import load_settings
    from ..inspection.report import inspect_recording
    from ..inspection.text import describe

    settings = load_settings(config, crs=crs, nav=nav, nav_offset_s=nav_offset, range_m=range_m)
    paths = find_recordings(recordings)
    if picture is not None:
        _check_picture(picture, paths)
    failed = False
    for path in paths:
        try:
            recording = open_recording(path, settings)
            report = inspect_recording(recording)
        except UserError as error:
            print(f"swathmap: {error}", file=sys.stderr)
            failed = True
            continue
        print(msgspec.json.encode(report).decode() if as_json else describe(report), flush=True)
        if picture is not None:
            from ..inspection.picture import make_waterfall, write_picture

            write_picture(picture, make_waterfall(recording, report))
    if failed:
        raise Exit(1)


def _check_picture(picture: Path, paths: list[str]) -> None:
    if len(paths) > 1:
        raise UserError(f"--picture draws one recording, and there are {len(paths)}. Name one.")
    if picture.suffix.lower() not in _PICTURES:
        raise UserError(f"{picture}: end the picture's name with .png or .jpg.")
    if picture.exists() and picture.resolve() == Path(paths[0]).resolve():
        raise UserError(f"{picture} is the recording itself. Give the picture another name.")
