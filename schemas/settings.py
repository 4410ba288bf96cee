"""Validated settings, from a TOML file and the command line."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from .errors import UserError

Share = Annotated[float, Meta(gt=0, le=1)]

# Tables that say how to reach a service. They may hold secrets, so they never join `Settings`.
CONNECTION_TABLES = ("kafka",)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that can change the answer. The survey folder stores it."""

    # Reading
    crs: str | None = None
    nav: str | None = None
    nav_offset_s: Annotated[float, Meta(ge=-1e9, le=1e9)] = 0.0
    range_m: Annotated[float, Meta(gt=0, le=1000)] | None = None
    sample_m: Annotated[float, Meta(gt=0, le=1)] | None = None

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
    layback_m: Annotated[float, Meta(ge=-50, le=2000)] | None = None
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
    """The contents of a settings file, connection tables included."""
    if path is None:
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path given to --config.") from error
    except ValueError as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}") from error


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Settings from a file, under any overrides that are not None."""
    values = {k: v for k, v in read_config(path).items() if k not in CONNECTION_TABLES}
    values |= {k: v for k, v in overrides.items() if v is not None}
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"Bad setting: {error}") from error
