"""What requests may ask. Anything outside these bounds is refused before it costs anything."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ...schemas.maps import Status
from ..exports.wording import Units

MAX_REMARKS = 2000
MAX_BODY_BYTES = 32_768

Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Pixel = Annotated[float, Meta(ge=-(2**36), le=2**36)]
Side = Annotated[float, Meta(gt=0, le=16_384)]
Remarks = Annotated[str, Meta(max_length=MAX_REMARKS)]


class Moment(msgspec.Struct, kw_only=True):
    passes: Annotated[int, Meta(ge=0, le=10**9)] = 0  # a replay's; zero is the present


class Hexes(Moment):
    zoom: Annotated[float, Meta(ge=0, le=26)]
    left: Pixel
    top: Pixel
    width: Side
    height: Side


class Contacts(Moment):
    limit: Annotated[int, Meta(ge=1)] = 30


class OneContact(Moment):
    id: str
    look: str = ""  # a pass's id


class Place(Moment):
    latitude: Latitude
    longitude: Longitude


class Waterfall(Moment):
    vessel: str | None = None


class Strip(msgspec.Struct):
    vessel: str
    start_us: Annotated[int, Meta(ge=-(2**62), le=2**62)]
    range_m: Annotated[float, Meta(ge=1, le=2000)]


class Tile(Moment):
    z: Annotated[int, Meta(ge=0, le=26)]
    x: Annotated[int, Meta(ge=0, le=2**26)]
    y: Annotated[int, Meta(ge=0, le=2**26)]


class Download(msgspec.Struct):
    file: str
    units: Units = "m"


class Change(msgspec.Struct, forbid_unknown_fields=True):
    """What is left out stays, so one operator's remark does not undo another's verdict."""

    id: str
    status: Status | None = None
    remarks: Remarks | None = None


class Mark(msgspec.Struct, forbid_unknown_fields=True):
    latitude: Latitude
    longitude: Longitude
    label: str
    remarks: Remarks = ""
