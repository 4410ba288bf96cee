"""What an XTF header says of its channels, and what only the echoes can tell."""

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
PROFILE_BINS = 64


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


def range_profile(samples: np.ndarray) -> np.ndarray:
    """Mean log brightness against stored position, for pings of one length."""
    mean = samples.mean(axis=0, dtype=np.float64)
    edges = np.arange(PROFILE_BINS) * len(mean) // PROFILE_BINS
    binned = np.add.reduceat(mean, edges) / np.diff(edges, append=len(mean))
    return np.log(binned + 0.02 * binned.mean() + 1e-30)


def port_runs_outward(port: np.ndarray, starboard: np.ndarray | None) -> float:
    """Evidence from -1 to 1 that a port profile is stored near to far.

    Both sides cross the same water column and fade alike, so the port profile resembles the
    starboard one when they run the same way. A side alone has only its first bottom return: a
    sharp rise in the near half, where the far half fades gently.
    """
    if np.ptp(port) < 0.2:
        return 0.0
    if starboard is None or np.ptp(starboard) < 0.2:
        outward, inward = (max(_steps(p)[: PROFILE_BINS // 2].max(), 0) for p in (port, port[::-1]))
        return float((outward - inward) / (outward + inward + 0.2))
    alike = [
        _likeness(p, starboard) + _likeness(_steps(p), _steps(starboard))
        for p in (port, port[::-1])
    ]
    return float(np.clip((alike[0] - alike[1]) / 2, -1, 1))


def _steps(profile: np.ndarray) -> np.ndarray:
    return profile[2:] - profile[:-2]


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-12))
