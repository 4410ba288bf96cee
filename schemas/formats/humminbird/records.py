"""The tagged records of a .SON file."""

import struct
from functools import lru_cache

import numpy as np

from ..framing import Framing, layout, marked_by

MAGIC = b"\xc0\xde\xab\x21"

# No range is stored. Tag 0x95 is taken for the microseconds between samples: its 26, at the
# units' speed of sound, gives the 1052 and 2103 samples that users report at 20 and 40 m.
PERIOD_US = 26
FRESH_MPS, SALT_MPS = 1463.0, 1500.0
SAMPLE_M = PERIOD_US * 1e-6 * FRESH_MPS / 2

RADIUS_M, FLATTENING = 6_378_388.0, 1.0067642927
PORT_BEAM, STARBOARD_BEAM = 2, 3
_COUNT_TAG, END_TAG = 0xA0, 0x21
_MAX_HEADER_BYTES = 256
# Name: tag, offset inside its value, type.
FIELDS = {
    "number": (0x80, 0, ">u4"),
    "ms": (0x81, 0, ">u4"),
    "x": (0x82, 0, ">i4"),
    "y": (0x83, 0, ">i4"),
    "heading": (0x84, 2, ">u2"),  # tenths of a degree
    "depth": (0x87, 0, ">u4"),  # tenths of a metre
    "beam": (0x50, 0, "u1"),
    "hertz": (0x92, 0, ">u4"),
    "period_us": (0x95, 0, ">u4"),
    "count": (_COUNT_TAG, 0, ">u4"),
}
_unpack_count = struct.Struct(">BIB").unpack_from


def read_tags(data: bytes, position: int) -> bytes:
    """A record's tags, which end in the sample count; empty if there is no whole header."""
    tags, at = bytearray(), position + len(MAGIC)
    while at < min(len(data), position + _MAX_HEADER_BYTES):
        if data[at] == END_TAG:
            return bytes(tags) if tags and tags[-1] == _COUNT_TAG else b""
        tags.append(data[at])
        at += 5 if data[at] & 0x80 else 2
    return b""


@lru_cache(maxsize=8)
def header_layout(tags: bytes) -> tuple[np.dtype, np.ndarray]:
    """The fields of a header with these tags, and where each tag lies."""
    places = np.cumsum([len(MAGIC), *(5 if tag & 0x80 else 2 for tag in tags)])
    values = dict(zip(tags, (places + 1).tolist(), strict=False))
    fields = {k: (values[tag] + at, kind) for k, (tag, at, kind) in FIELDS.items() if tag in values}
    return layout(int(places[-1]) + 1, **fields), places


def framing_for(size: int) -> Framing:
    def measure(data: bytes, position: int) -> int:
        tag, count, end = _unpack_count(data, position + size - 6)
        marked = tag == _COUNT_TAG and end == END_TAG and data.startswith(MAGIC, position)
        return size + count if marked else 0

    signature = (*range(len(MAGIC)), *range(size - 6, size))
    return Framing(size, measure, marked_by(MAGIC), signature, distinct=True)
