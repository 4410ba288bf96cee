"""Validated settings, from a TOML file and the command line."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from .errors import UserError

Share = Annotated[float, Meta(gt=0, le=1)]

# Tables that say how to reach a service. They may hold secrets, so they never join `Settings`.
CONNECTION_TABLES = ("kafka",)
_PATHS = ("nav", "model", "search_area")
_OPTION_NAMES = {
    "layback": "layback_m",
    "range": "range_m",
    "area": "search_area",
    "nav_offset": "nav_offset_s",
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that can change the answer. The survey folder stores it."""

    # Reading
    crs: str | None = None
    nav: str | None = None
    nav_offset_s: Annotated[float, Meta(ge=-5e9, le=5e9)] = 0.0
    range_m: Annotated[float, Meta(gt=0, le=1000)] | None = None
    sample_m: Annotated[float, Meta(gt=0, le=1)] | None = None
    layback_m: Annotated[float, Meta(ge=-50, le=2000)] | None = None

    # Tiling and detection
    model: str = "bundled"
    threshold: Share | None = None
    nms_overlap: Share = 0.2
    heading: Literal["auto", "course"] = "auto"
    heading_offset_deg: Annotated[float, Meta(ge=-180, le=180)] = 0.0
    min_speed_mps: Annotated[float, Meta(gt=0, le=5)] = 0.25
    max_turn_dps: Annotated[float, Meta(gt=0, le=90)] = 3.0

    # Fusion and outputs
    target: str | None = None
    align: bool = True
    gps_error_m: Annotated[float, Meta(ge=0, le=50)] = 2.0
    h3_resolution: Annotated[int, Meta(ge=10, le=15)] = 14
    search_area: str | None = None
    mosaic_pixel_m: Annotated[float, Meta(ge=0.01, le=10)] | None = None

    # Evidence made under different values of these cannot share a survey.
    EVIDENCE_FIELDS: ClassVar = (
        "threshold",
        "nms_overlap",
        "heading",
        "heading_offset_deg",
        "min_speed_mps",
        "max_turn_dps",
    )


def read_config(path: Path | None) -> dict[str, Any]:
    """The contents of a settings file, connection tables included, with names in plain form."""
    if path is None:
        return {}
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path given to --config.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Write lines such as layback_m = 12.5 and "
            "model = 'C:\\models\\tyre.onnx', with a decimal point and text in single quotes."
        ) from error
    names = [re.sub(r"[-\s]+", "_", name.strip().lower()) for name in values]
    names = [_OPTION_NAMES.get(name, name) for name in names]
    if twice := {name for name in names if names.count(name) > 1}:
        raise UserError(f"{path} sets {min(twice)} twice. Keep one of the lines.")
    return dict(zip(names, values.values(), strict=True))


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Settings from a file, under any overrides that are not None."""
    in_file = {k: v for k, v in read_config(path).items() if k not in CONNECTION_TABLES}
    for name in _PATHS:  # a settings file names its neighbours, wherever it is used from
        if path and isinstance(in_file.get(name), str) and (path.parent / in_file[name]).exists():
            in_file[name] = str(path.parent / in_file[name])
    given = {name: value for name, value in overrides.items() if value is not None}
    checked = {name: _checked(name, value, f"{path}: ") for name, value in in_file.items()}
    return Settings(**checked | {name: _checked(name, value, "") for name, value in given.items()})


def _checked(name: str, value: Any, where: str) -> Any:
    kinds = {field.name: field.type for field in msgspec.structs.fields(Settings)}
    if name not in kinds:
        close = difflib.get_close_matches(name, kinds, 1)
        hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(kinds)}."
        raise UserError(f"{where}there is no setting named {name!r}. {hint}")
    if isinstance(value, str):
        value = value.strip().lower() if name == "heading" else value.strip()
    elif name == "crs" and isinstance(value, int):
        value = f"EPSG:{value}"
    try:
        return msgspec.convert(value, kinds[name], strict=False)
    except msgspec.ValidationError as error:
        remedy = "Use 'auto' or 'course'" if name == "heading" else str(error).replace("`", "")
        raise UserError(f"{where}{name} cannot be {value!r}. {remedy}.") from error
