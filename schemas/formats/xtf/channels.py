"""What an XTF header says of its channels."""

import numpy as np

from ..echoes import PORT, STARBOARD
from ..samples import Coding
from . import layout as xtf

NOT_SIDE_SCAN = 2
CHANNEL = np.dtype(
    [
        ("side", "u1"),
        ("coding", "u1"),
        ("ground_range", "?"),
        ("frequency_khz", "f4"),
        ("sample_bytes", "i8"),  # 0 where there is no such channel
        ("legacy_count", "i8"),
    ]
)


def describe_channels(info: np.ndarray) -> np.ndarray:
    """A row for each slot of the header, and a last one for channels that it does not list."""
    channels = np.zeros(len(info) + 1, CHANNEL)
    channels["side"] = NOT_SIDE_SCAN
    for slot, block in enumerate(info):
        width = int(block["sample_bytes"])
        if block["type"] != xtf.BATHYMETRY_CHANNEL and width in (1, 2, 4):
            ground_range = block["correction"] == xtf.GROUND_RANGE
            coding = _coding(width, block["sample_format"])
            channels[slot] = (_side(block), coding, ground_range, 0, width, block["legacy_count"])
    _name_frequencies(channels, info["frequency"])
    return channels


def _side(block: np.void) -> int:
    if block["type"] in (xtf.PORT_CHANNEL, xtf.STARBOARD_CHANNEL):
        return int(block["type"]) - 1
    name = block["name"].lower()
    if b"port" in name:
        return PORT
    return STARBOARD if b"stbd" in name or b"starb" in name else NOT_SIDE_SCAN


def _coding(width: int, sample_format: int) -> Coding:
    if width == 4:
        return {1: Coding.IBM, 5: Coding.F32}.get(sample_format, Coding.U32)
    return Coding.U8 if width == 1 else Coding.U16


def _name_frequencies(channels: np.ndarray, stated: np.ndarray) -> None:
    """Gives each port channel and its starboard twin one frequency that no other pair has."""
    stated = np.where((stated > 0) & (stated < 1e7), stated, 0)
    khz = np.round(np.where(stated > 10_000, stated / 1000, stated))  # some write hertz
    sides = [np.flatnonzero(channels["side"] == side) for side in (PORT, STARBOARD)]
    sides = [slots[np.argsort(khz[slots], kind="stable")] for slots in sides]
    name = -1.0
    for rank in range(max(map(len, sides))):
        twins = [slots[rank] for slots in sides if rank < len(slots)]
        name = max(float(khz[twins].max()), name + 1)
        channels["frequency_khz"][twins] = name
