"""Options that several commands share. None leaves the setting to --config or its default."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ...schemas.errors import UserError

Config = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="A settings file.")]
Model = Annotated[
    str | None, Option("--model", metavar="FILE.onnx", help="A detector, or 'anomaly'.")
]
Crs = Annotated[
    str | None, Option("--crs", metavar="EPSG:CODE", help="The system of projected positions.")
]
Layback = Annotated[
    float | None, Option("--layback", metavar="METRES", help="The sonar's distance behind the GPS.")
]
Nav = Annotated[str | None, Option("--nav", metavar="FILE", help="Positions as CSV, GPX or NMEA.")]
NavOffset = Annotated[
    float | None, Option("--nav-offset", metavar="SECONDS", help="Added to the times in --nav.")
]
Range = Annotated[
    float | None, Option("--range", metavar="METRES", help="A side's range, for waterfall images.")
]
Target = Annotated[
    str | None, Option("--target", metavar="LABEL", help="What 'searched' refers to.")
]
Area = Annotated[
    str | None, Option("--area", metavar="FILE", help="The search area as GeoJSON, KML or GPX.")
]
Vessel = Annotated[str | None, Option("--vessel", metavar="NAME", help="The boat's name.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def check_topics(kafka: str | None, survey: str | None) -> None:
    if bool(kafka) != bool(survey):
        raise UserError("--kafka and --survey go together: --kafka HOST:PORT --survey NAME.")


def split_beam_options(words: list[str]) -> tuple[list[str], list[str]]:
    """The inputs, and all from the first option that the command did not know."""
    first = next((index for index, word in enumerate(words) if word.startswith("--")), len(words))
    return words[:first], words[first:]


def check_beam_options(words: list[str]) -> None:
    """Beam ignores options that it does not know, which would hide a mistyped one of ours."""
    if not words:
        return
    from apache_beam.options.pipeline_options import PipelineOptions

    known = PipelineOptions([]).get_all_options()
    for name in (word.partition("=")[0] for word in words if word.startswith("--")):
        if name[2:] not in known and name[2:] + "s" not in known:
            raise UserError(f"{name} is an option of neither swathmap nor Beam. See --help.")
