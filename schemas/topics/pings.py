"""Pings on the wire: an Arrow IPC stream, or JSON for producers without Arrow."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta

from ..pings import MAX_RANGE_M, NUMERIC_COLUMNS, PING_SCHEMA, SIDES, ping_batch, sample_buffer
from ..validity import LATEST_US
from . import FORMAT_VERSION, MAX_MESSAGE_BYTES
from .rejections import BadMessage

MAX_MESSAGE_PINGS = 20_000
MAX_VESSEL_LENGTH = 64

_MESSAGE_SAMPLE_BYTES = 2**19  # small enough to cross a poor link before a request times out
_MESSAGE_PINGS = 2_000
_VERSION_KEY = b"format_version"
_WIRE_SCHEMA = PING_SCHEMA.with_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
_ARROW_MARK = b"\xff\xff\xff\xff"

_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Range = Annotated[float, Meta(gt=0, le=MAX_RANGE_M)]
_Metres = Annotated[float, Meta(ge=-1e5, le=1e5)]
_Gain = Annotated[float, Meta(gt=0, le=1e30)]


class JsonPing(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """One pulse at one frequency. Samples are base64, little-endian, from near to far."""

    format_version: Literal[1]
    vessel: str | None = None
    time_us: Annotated[int, Meta(ge=0, le=LATEST_US)]
    number: _Int64
    frequency_khz: Annotated[float, Meta(ge=0, le=1e5)] = 0.0
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None = None
    heading_deg: Annotated[float, Meta(ge=-360, le=360)] | None = None
    altitude_m: _Metres | None = None
    layback_m: _Metres | None = None
    start_m: Annotated[float, Meta(ge=0, le=MAX_RANGE_M)] = 0.0
    port_range_m: _Range | None = None
    starboard_range_m: _Range | None = None
    port_gain: _Gain = 1.0
    starboard_gain: _Gain = 1.0
    ground_range: bool = False
    sample_bytes: Literal[1, 2, 4] = 1
    port: bytes = b""
    starboard: bytes = b""

    def __post_init__(self) -> None:
        for side in SIDES:
            if getattr(self, side) and getattr(self, f"{side}_range_m") is None:
                raise ValueError(f"`{side}` has samples, so `{side}_range_m` is needed")


JsonMessage = JsonPing | Annotated[list[JsonPing], Meta(min_length=1, max_length=MAX_MESSAGE_PINGS)]
_JSON = msgspec.json.Decoder(JsonMessage)


def vessel_of(batch: pa.RecordBatch) -> str:
    """The vessel of a batch that has only one."""
    return batch.column("vessel")[0].as_py()


def is_vessel_name(name: str) -> bool:
    return 0 < len(name) <= MAX_VESSEL_LENGTH and name.isprintable()


def encode_pings(batch: pa.RecordBatch) -> Iterator[bytes]:
    """One vessel's pings as message values, each well under a broker's default limit."""
    port, starboard = (sample_buffer(batch, side)[0] for side in SIDES)
    ends = port.astype(np.int64) + starboard
    start = 0
    while start < batch.num_rows:
        fits = int(np.searchsorted(ends, ends[start] + _MESSAGE_SAMPLE_BYTES, "right")) - 1
        count = min(max(fits - start, 1), _MESSAGE_PINGS)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, _WIRE_SCHEMA) as writer:
            writer.write_batch(batch.slice(start, count))
        yield sink.getvalue().to_pybytes()
        start += count


def decode_pings(value: bytes | None, key: bytes | None = None) -> pa.RecordBatch:
    """A message as at least one ping of one vessel, or BadMessage. Next comes `drop_invalid`."""
    if not value:
        raise BadMessage("undecodable", "the message is empty")
    if len(value) > MAX_MESSAGE_BYTES:
        raise BadMessage("oversized", f"{len(value)} bytes, and the limit is {MAX_MESSAGE_BYTES}")
    batch = _from_arrow(value) if value.startswith(_ARROW_MARK) else _from_json(value, key)
    if not is_vessel_name(vessel_of(batch)):
        raise BadMessage("invalid", f"a vessel is 1 to {MAX_VESSEL_LENGTH} printable characters")
    return batch


def _from_json(value: bytes, key: bytes | None) -> pa.RecordBatch:
    try:
        found = _JSON.decode(value)
    except msgspec.ValidationError as error:
        raise BadMessage("invalid", str(error)) from error
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadMessage("undecodable", f"neither Arrow IPC nor JSON: {error}") from error
    pings = found if isinstance(found, list) else [found]
    vessels = {ping.vessel or (key or b"").decode(errors="replace") for ping in pings}
    if len(vessels) > 1 or "" in vessels:
        raise BadMessage("invalid", "a message needs one vessel, in `vessel` or as its key")
    columns = {
        name: [np.nan if (v := getattr(ping, name)) is None else v for ping in pings]
        for name in (*NUMERIC_COLUMNS, *SIDES)
    }
    return ping_batch(vessel=vessels.pop(), **columns)


def _from_arrow(value: bytes) -> pa.RecordBatch:
    try:
        reader = pa.ipc.open_stream(value)
        _check_schema(reader.schema)
        for message in islice(pa.ipc.MessageReader.open_stream(value), 1, None):
            if message.type != "record batch" or _is_compressed(message.metadata.to_pybytes()):
                raise BadMessage("invalid", "only uncompressed record batches are read")
        batches = [_checked(batch) for batch in reader]
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise BadMessage("undecodable", f"damaged Arrow IPC: {error}") from error
    count = sum(batch.num_rows for batch in batches)
    if count > MAX_MESSAGE_PINGS:
        raise BadMessage("oversized", f"{count} pings, and the limit is {MAX_MESSAGE_PINGS}")
    if count == 0:
        raise BadMessage("invalid", "the message holds no ping")
    batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    vessels = batch.column("vessel")
    if not vessels[1:].equals(vessels[:-1]):
        raise BadMessage("invalid", "a message holds the pings of one vessel only")
    return batch


def _check_schema(schema: pa.Schema) -> None:
    version = (schema.metadata or {}).get(_VERSION_KEY, b"missing").decode(errors="replace")
    if version != str(FORMAT_VERSION):
        raise BadMessage("invalid", f"format_version is {version}, not {FORMAT_VERSION}")
    if not schema.equals(PING_SCHEMA):
        wanted = ", ".join(f"{field.name}: {field.type}" for field in PING_SCHEMA)
        raise BadMessage("invalid", f"the columns must be {wanted}")


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)
    if any(array.null_count for array in batch.columns):
        raise BadMessage("invalid", "a column holds nulls; an unknown number is NaN")
    return batch.replace_schema_metadata()


def _is_compressed(header: bytes) -> bool:
    """Arrow inflates a buffer to any size that it claims, and cannot be asked beforehand.

    The header is a FlatBuffer: field 2 of its Message is the RecordBatch, whose field 3 is the
    compression.
    """

    def follow(at: int) -> int:
        return at + struct.unpack_from("<I", header, at)[0]

    def field_offset(table: int, index: int) -> int:
        fields = table - struct.unpack_from("<i", header, table)[0]
        (size,) = struct.unpack_from("<H", header, fields)
        slot = 4 + 2 * index
        return struct.unpack_from("<H", header, fields + slot)[0] if slot < size else 0

    message = follow(0)
    return field_offset(follow(message + field_offset(message, 2)), 3) != 0
