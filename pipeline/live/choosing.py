"""Picks the source that a command line names."""

import math
from collections.abc import Sequence

from ...schemas.errors import UserError
from ...schemas.settings import Settings
from ...schemas.topics.pings import MAX_VESSEL_LENGTH, is_vessel_name
from .files import recordings
from .following import followed
from .links import is_link
from .sources import Source


def choose_source(
    inputs: Sequence[str],
    settings: Settings,
    *,
    vessel: str | None,
    speed: str,
    follow: bool,
    nmea: str | None,
) -> Source:
    if vessel is not None and not is_vessel_name(vessel):
        raise UserError(f"--vessel takes 1 to {MAX_VESSEL_LENGTH} printable characters.")
    pace = _parse_speed(speed)
    if pace and (follow or any(map(is_link, inputs))):
        raise UserError("--speed is for finished recordings. A live source sets its own pace.")
    if nmea or any(map(is_link, inputs)):
        from .devices import omniscan

        if not all(map(is_link, inputs)):
            raise UserError(
                "An Omniscan (tcp:// or udp://) and --nmea cannot be mixed with files. "
                "Give a file's positions with --nav."
            )
        return omniscan(inputs, nmea, vessel)
    if follow:
        return followed(inputs, settings, vessel)
    return recordings(inputs, settings, vessel, pace)


def _parse_speed(text: str) -> float | None:
    if text.lower() == "max":
        return None
    try:
        speed = float(text.lower().removesuffix("x"))
    except ValueError:
        speed = math.nan
    if not 0.01 <= speed <= 1e6:
        raise UserError(f"--speed {text}: give a multiple of true speed, such as 1 or 10, or max.")
    return speed
