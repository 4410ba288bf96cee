"""Packets of the Ping protocol."""

import struct

import numpy as np

from ..framing import Framing, Records, gather, layout, marked_by

MAGIC = b"BR"
SESSION, NMEA, MAVLINK, PROFILE = 10, 109, 150, 2198
NEPERS_PER_DB = np.log(10) / 20

_HEAD = {"magic": (0, "S2"), "size": (2, "<u2"), "id": (4, "<u2"), "source": (6, "u1")}
HEADER = layout(8, **_HEAD)
PROFILE_HEADER = layout(
    60,
    **_HEAD,
    number=(8, "<u4"),
    start_mm=(12, "<u4"),
    length_mm=(16, "<u4"),
    ms=(20, "<u4"),
    hertz=(24, "<u4"),
    count=(30, "<u2"),
    sound_dmps=(32, "<u2"),
    channel=(34, "u1"),
    max_db=(44, "<f4"),
    min_db=(48, "<f4"),
    facing_deg=(52, "<f4"),
    heading_deg=(56, "<f4"),
)
CHECKSUM_BYTES = 2
_unpack = struct.Struct("<2sHH").unpack_from


def _measure(data: bytes, position: int) -> int:
    magic, size, kind = _unpack(data, position)
    return size + HEADER.itemsize + CHECKSUM_BYTES if magic == MAGIC and kind < 8192 else 0


FRAMING = Framing(HEADER.itemsize, _measure, marked_by(MAGIC), signature=(0, 1, 2, 3, 5))


def sound_packets(records: Records) -> np.ndarray:
    """Which packets add up to their checksums."""
    ends = records.starts + records.lengths - CHECKSUM_BYTES
    edges = np.stack([records.starts, ends], axis=1).ravel()
    sums = np.add.reduceat(np.frombuffer(records.data, np.uint8), edges, dtype=np.uint16)[::2]
    return sums == gather(records.data, ends, "<u2")


def packet(kind: int, payload: bytes) -> bytes:
    body = MAGIC + struct.pack("<HH2x", len(payload), kind) + payload
    return body + struct.pack("<H", sum(body) & 0xFFFF)
