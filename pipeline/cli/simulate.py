"""`swathmap simulate`: write a recording whose contents are known, or labelled chips."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


class Scenario(StrEnum):
    demo = "demo"
    reference = "reference"
    hard = "hard"
    repeated = "repeated"
    wreck = "wreck"


def _number(name: str, unit: str, low: float, high: float, text: str) -> Any:
    def check(value: float | None) -> float | None:
        if value is not None and not low <= value <= high:
            raise BadParameter(f"it must be from {low:g} to {high:g}.")
        return value

    return Option(name, metavar=unit, callback=check, help=text)


Number = float | None
Count = int | None


def simulate(
    path: Annotated[
        Path | None,
        Argument(metavar="FILE", help="The recording; its extension sets the format, as in a.xtf."),
    ] = None,
    out: Annotated[Path | None, Option("--out", metavar="FILE", help="The same as FILE.")] = None,
    scenario: Annotated[Scenario, Option(case_sensitive=False, help="The search.")] = Scenario.demo,
    seed: Annotated[int, _number("--seed", "N", 0, 2**31, "Another scene and other errors.")] = 0,
    duration: Annotated[Number, _number("--duration", "SECONDS", 1, 86400, "How long.")] = None,
    passes: Annotated[Count, _number("--passes", "N", 1, 1000, "For 'repeated'.")] = None,
    range_m: Annotated[Number, _number("--range", "METRES", 5, 500, "To each side.")] = None,
    speed: Annotated[Number, _number("--speed", "M/S", 0.1, 30, "The boat's mean.")] = None,
    altitude: Annotated[Number, _number("--altitude", "METRES", 0.5, 100, "The mean.")] = None,
    layback: Annotated[Number, _number("--layback", "METRES", 0, 1000, "Tow the sonar.")] = None,
    hide_layback: Annotated[bool, Option("--hide-layback", help="Do not log it.")] = False,
    gps_error: Annotated[
        Number, _number("--gps-error", "METRES", 0, 20, "0 is exact navigation.")
    ] = None,
    latitude: Annotated[Number, _number("--latitude", "DEGREES", -85, 85, "North.")] = None,
    longitude: Annotated[Number, _number("--longitude", "DEGREES", -180, 180, "East.")] = None,
    start: Annotated[
        str | None, Option(metavar="TIME", help="ISO 8601; UTC unless it says otherwise.")
    ] = None,
    samples: Annotated[Count, _number("--samples", "N", 64, 16384, "For each side.")] = None,
    ping_rate: Annotated[Number, _number("--ping-rate", "HZ", 1, 100, "Pings a second.")] = None,
    sixteen_bit: Annotated[bool, Option("--16-bit", help="Two bytes a sample.")] = False,
    log: Annotated[bool, Option("--log", help="Log-compressed samples.")] = False,
    two_frequencies: Annotated[bool, Option("--two-frequencies", help="Add a lower.")] = False,
    chips: Annotated[
        Count, _number("--chips", "N", 1, 100_000, "Write N chips a class into the folder FILE.")
    ] = None,
    labels: Annotated[str, Option(help="The chips' classes.")] = "block,cone,sphere,cylinder",
    pixel_size: Annotated[float, _number("--pixel-size", "METRES", 0.01, 1, "For chips.")] = 0.04,
) -> None:
    """Write a simulated recording and its truth, or labelled chips."""
    if (path is None) == (out is None):
        raise BadParameter("name one file to write, as in: swathmap simulate search.xtf")
    target = Path(path or out or "")

    from rich.console import Console
    from rich.progress import track

    from ...models import simulator
    from ...models.cores import usable_cores
    from ...models.simulator import files, variants
    from ...schemas.errors import UserError

    console = Console(stderr=True)
    progress: dict[str, Any] = {"description": "Simulating", "console": console, "transient": True}
    progress["disable"] = not console.is_terminal
    try:
        if chips:
            names = list(dict.fromkeys(labels.lower().replace(",", " ").split()))
            written = files.write_chips(target, names, chips, pixel_size, seed)
            count = sum(1 for _ in track(written, total=chips * (len(names) + 1), **progress))
            print(f"Wrote {count:,} simulated chips into {target}.", file=sys.stderr)
            return
        survey = variants.build(scenario.value, seed, duration, passes, range_m, speed)
        survey = variants.with_sonar(survey, samples, ping_rate, sixteen_bit, log, two_frequencies)
        survey = variants.with_boat(survey, altitude, layback, hide_layback, gps_error)
        survey = variants.moved(survey, latitude, longitude, start)
        batches = simulator.simulate(survey, threads=min(usable_cores(), 4))
        total = -(-survey.pings // simulator.pings.BATCH_PINGS)
        files.write_recording(target, survey, track(batches, total=total, **progress))
    except OSError as error:
        raise UserError(f"{target} cannot be written: {error.strerror}.") from error
    print(
        f"Wrote {survey.pings:,} simulated pings ({survey.end_s:.0f} s) to {target}, "
        f"and the truth to {files.truth_path(target)}.",
        file=sys.stderr,
    )
