"""What XTF headers leave out or get wrong, settled from the samples themselves."""

import numpy as np

from ..echoes import PORT, STARBOARD
from ..framed import State
from ..samples import Coding, decode_run

PROFILE_BINS = 64


def recoded(table: np.ndarray, state: State) -> np.ndarray:
    coding = table["coding"]
    if state["signed"]:
        coding[coding == Coding.U16] = Coding.I16
    if state["floats"]:
        coding[coding == Coding.U32] = Coding.F32
    return table


def sample_types(tables: list[tuple[bytes, np.ndarray]]) -> State:
    """Headers often leave out that samples are signed or are floats, but the values show it."""

    def stored(coding: Coding, kind: str) -> np.ndarray:
        rows = [(data, row) for data, t in tables for row in t.compress(t["coding"] == coding)[:8]]
        parts = [np.frombuffer(data, kind, row["count"], row["at"]) for data, row in rows]
        values = np.concatenate([np.zeros(0, kind), *parts])
        return values[values > 0]

    short, long = stored(Coding.U16, "<u2") >> 12, stored(Coding.U32, "<u4") >> 24
    # A waveform is as often just below zero as just above, and seldom near its extremes.
    counts = np.bincount(short, minlength=16)
    below, above, extreme = counts[15], counts[0], counts[5:11].sum()
    return {
        "signed": bool(below > 0.7 * above and above > 0.7 * below and above > 10 * extreme),
        "floats": bool(((long >= 0x30) & (long < 0x50)).sum() > 0.95 * len(long)),
    }


def order_votes(data: bytes, table: np.ndarray) -> list[float]:
    votes = []
    for frequency in set(table["frequency_khz"].tolist()):
        port, starboard = (
            _profile(
                data,
                table.compress((table["frequency_khz"] == frequency) & (table["side"] == side)),
            )
            for side in (PORT, STARBOARD)
        )
        if port is not None:
            votes.append(port_runs_outward(port, starboard))
    return votes


def _profile(data: bytes, side: np.ndarray) -> np.ndarray | None:
    if not len(side) or side["count"][0] < PROFILE_BINS:
        return None
    run = side.compress((side["count"] == side["count"][0]) & (side["coding"] == side["coding"][0]))
    run["backward"] = False
    samples = np.empty((len(run), run["count"][0]), np.float32)
    decode_run(data, run, samples)
    return range_profile(samples)


def range_profile(samples: np.ndarray) -> np.ndarray:
    """Mean log brightness against stored position, for pings of one length."""
    mean = samples.mean(axis=0, dtype=np.float64)
    if len(heard := np.flatnonzero(mean)):  # padding must not pass for a water column
        mean = mean[np.clip(np.arange(len(mean)), heard[0], heard[-1])]
    edges = np.arange(PROFILE_BINS) * len(mean) // PROFILE_BINS
    binned = np.add.reduceat(mean, edges) / np.diff(edges, append=len(mean))
    return np.log(binned + 0.02 * binned.mean() + 1e-30)


def port_runs_outward(port: np.ndarray, starboard: np.ndarray | None) -> float:
    """Evidence from -1 to 1 that a port profile is stored near to far.

    Both sides cross the same water column and fade alike, so the port profile resembles the
    starboard one when they run the same way. A side alone has its near end told by the pulse
    dying away and the sharp rise of the first bottom return.
    """
    if np.ptp(port) < 0.2:
        return 0.0
    if starboard is None or np.ptp(starboard) < 0.2:
        outward, inward = _nearness(port), _nearness(port[::-1])
        return float((outward - inward) / (outward + inward + 0.2))
    alike = [
        _likeness(p, starboard) + _likeness(_steps(p), _steps(starboard))
        for p in (port, port[::-1])
    ]
    return float(np.clip((alike[0] - alike[1]) / 2, -1, 1))


def _nearness(profile: np.ndarray) -> float:
    pulse = max(profile[0] - profile[1:3].min(), 0)
    return float(2 * pulse + max(_steps(profile)[: PROFILE_BINS // 2].max(), 0))


def _steps(profile: np.ndarray) -> np.ndarray:
    return profile[2:] - profile[:-2]


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-12))
