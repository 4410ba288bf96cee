"""EdgeTech JSF."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..pings import SIDES
from .echoes import MALFORMED, OTHER_CHANNEL, UNKNOWN, calendar_us, echoes, held, tally
from .framed import FramedRecording, State
from .framing import Framing, Records, layout, marked_by
from .nmea import NmeaParser
from .positions import to_degrees
from .samples import STORED_BYTES, Coding
from .writing import Run, filled, joined, runs

_MAGIC = 0x1601
_SONAR, _NMEA = 80, 2002
_SIDE_SCAN = (20, 21, 22)  # subsystems, from low frequency to very high
_CODINGS = {
    0: Coding.U16,
    1: Coding.COMPLEX,
    2: Coding.I16,
    3: Coding.I16,
    4: Coding.U16,
    9: Coding.COMPLEX,
}
_POSITION, _HEADING, _ALTITUDE = 1 << 0, 1 << 3, 1 << 6  # validity bits
_ARC_MINUTES, _PER_DEGREE = 2, 600_000
_UNITS_M = np.array([np.nan, 0.001, np.nan, 0.1, 0.01, np.nan])  # by code; 2 is not a length
_SOUND_MPS = 1500.0

_MESSAGE_FIELDS = {
    "magic": (0, "<u2"),
    "protocol": (2, "u1"),
    "type": (4, "<u2"),
    "subsystem": (7, "u1"),
    "channel": (8, "u1"),
    "size": (12, "<i4"),
}
_TRACE_FIELDS = {
    "seconds": (0, "<i4"),
    "first_sample": (4, "<u4"),
    "number": (8, "<u4"),
    "high_bits": (16, "<u2"),  # four each for the two frequencies and the sample count
    "interval_fraction": (18, "<u2"),  # its high byte is in 1/256 ns
    "validity": (30, "<u2"),
    "format": (34, "<i2"),
    "x": (80, "<i4"),
    "y": (84, "<i4"),
    "units": (88, "<i2"),
    "samples": (114, "<u2"),
    "interval_ns": (116, "<u4"),
    "start_dahz": (126, "<u2"),
    "end_dahz": (128, "<u2"),
    "altitude_mm": (144, "<i4"),
    "sound_mps": (148, "<f4"),
    "year": (156, "<i2"),
    "day": (158, "<i2"),
    "weight": (168, "<i2"),
    "heading": (172, "<u2"),  # hundredths of a degree
    "ms_today": (200, "<u4"),
    "layback_m": (228, "<f4"),
}
_MESSAGE = layout(16, **_MESSAGE_FIELDS)
_PING = layout(256, **_MESSAGE_FIELDS, **{k: (at + 16, t) for k, (at, t) in _TRACE_FIELDS.items()})
_unpack = struct.Struct("<H10xi").unpack_from


def _measure(data: bytes, position: int) -> int:
    magic, size = _unpack(data, position)
    return size + _MESSAGE.itemsize if magic == _MAGIC and size >= 0 else 0


class JsfRecording(FramedRecording):
    format, device = "jsf", "EdgeTech"
    framing = Framing(16, _measure, marked_by(b"\x01\x16"), signature=(0, 1, 12, 13, 14, 15))

    @staticmethod
    def recognises(head: bytes) -> bool:
        return len(head) >= 16 and _measure(head, 0) > 0

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        (records,) = streams
        head = records.fields(_MESSAGE)
        sonar = (head["type"] == _SONAR) & (records.lengths >= _PING.itemsize)
        subsystem = head["subsystem"]
        wanted = sonar & (subsystem >= _SIDE_SCAN[0]) & (subsystem < 30) & (head["channel"] < 2)
        tally(skipped, UNKNOWN, (~sonar & (head["type"] != _NMEA)).sum())
        tally(skipped, OTHER_CHANNEL, (sonar & ~wanted).sum())
        which = np.flatnonzero(wanted)
        pings = records.fields(_PING, which)

        coding = np.full(len(pings), -1)
        for code in set(pings["format"].tolist()):
            coding[pings["format"] == code] = _CODINGS.get(code, -1)
        count = pings["samples"] + ((pings["high_bits"].astype(np.int64) & 0xF00) << 8)
        fits = _PING.itemsize + count * STORED_BYTES[coding] <= records.lengths[which]
        tally(skipped, "pings in EdgeTech's compressed format, which is secret", (coding < 0).sum())
        tally(skipped, MALFORMED, (~fits & (coding >= 0)).sum())

        sound_mps = pings["sound_mps"]
        sound_mps = np.where((sound_mps > 1300) & (sound_mps < 1700), sound_mps, _SOUND_MPS)
        interval_ns = pings["interval_ns"] + (pings["interval_fraction"] >> 8) / 256
        sample_m = interval_ns * 1e-9 * sound_mps / 2
        # Old writers leave every validity bit clear.
        valid = np.where(pings["validity"] == 0, 0xFFFF, pings["validity"])
        layback_m = pings["layback_m"]
        table = echoes(
            len(which),
            record=which,
            at=records.starts[which] + _PING.itemsize,
            count=count,
            coding=np.maximum(coding, 0),
            side=pings["channel"],
            time_us=_times_us(pings),
            number=pings["number"],
            pulse=pings["number"],
            frequency_khz=_frequencies(pings, state),
            start_m=pings["first_sample"] * sample_m,
            range_m=(pings["first_sample"] + count) * sample_m,
            gain=np.ldexp(np.float32(1), -pings["weight"].astype(np.int32)),
            heading_deg=np.where(valid & _HEADING, pings["heading"] / 100, np.nan),
            altitude_m=np.where(valid & _ALTITUDE, pings["altitude_mm"] / 1000, np.nan),
            layback_m=np.where((layback_m > 0) & (layback_m < 10_000), layback_m, np.nan),
        )
        if self.settings.nav is None:
            placed = (valid & _POSITION > 0) & ((pings["x"] != 0) | (pings["y"] != 0))
            self._place(table, pings, placed)
            state["placed"] = state.get("placed", False) or bool(placed.any())
            if not state["placed"]:
                _place_from_nmea(table, records, np.flatnonzero(head["type"] == _NMEA), state)
        return table.compress(fits & (coding >= 0))

    def _place(self, table: np.ndarray, pings: np.ndarray, placed: np.ndarray) -> None:
        angular = placed & (pings["units"] == _ARC_MINUTES)
        y, x = (np.where(angular, pings[axis] / _PER_DEGREE, np.nan) for axis in "yx")
        unit_m = np.where(placed, _UNITS_M[np.clip(pings["units"], 0, len(_UNITS_M) - 1)], np.nan)
        if np.isfinite(unit_m).sum() > angular.sum():
            y, x = to_degrees(
                pings["x"] * unit_m, pings["y"] * unit_m, self.settings.crs, self.path
            )
        table["latitude"], table["longitude"] = y, x


def _times_us(pings: np.ndarray) -> np.ndarray:
    ms = pings["ms_today"].astype(np.int64)
    time_us = pings["seconds"].astype(np.int64) * 1_000_000 + ms % 1000 * 1000
    if (pings["seconds"] > 0).all():
        return time_us
    one = np.ones(len(pings), np.int64)
    dated = calendar_us(pings["year"], one, one, ms) + (pings["day"] - one) * 86_400_000_000
    return np.where(pings["seconds"] > 0, time_us, dated)


def _frequencies(pings: np.ndarray, state: State) -> np.ndarray:
    """Each subsystem is named, once, by the middle of its first chirp."""
    khz = np.zeros(len(pings), np.float32)
    for subsystem in sorted(set(pings["subsystem"].tolist())):
        rows, key = pings["subsystem"] == subsystem, f"khz {subsystem}"
        if key not in state:
            first = pings[rows.argmax()]
            high = int(first["high_bits"])
            start = int(first["start_dahz"]) + ((high & 0xF) << 16)
            end = int(first["end_dahz"]) + ((high & 0xF0) << 12)
            name = round((start + (end or start)) / 200)
            while name in [value for other, value in state.items() if other.startswith("khz")]:
                name += 1
            state[key] = name
        khz[rows] = state[key]
    return khz


def _place_from_nmea(table: np.ndarray, records: Records, which: np.ndarray, state: State) -> None:
    parser = NmeaParser()
    fixes = [(k, fix) for k in which.tolist() for fix in parser.parse(records.body(k, 28))]
    at = np.array([k for k, _ in fixes])
    for name in ("latitude", "longitude"):
        values = np.array([getattr(fix, name) for _, fix in fixes])
        table[name] = held(at, values, table["record"], state, name)


def write_jsf(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """Samples become a 15-bit envelope, and positions are kept to 0.2 m."""
    frequencies: dict[float, int] = {}
    with Path(path).open("wb") as file:
        for run in runs(batches):
            khz = run["frequency_khz"].tolist()
            subsystems = [_SIDE_SCAN[frequencies.setdefault(f, len(frequencies))] for f in khz]
            sides = [side for side, samples in enumerate(run.samples) if samples.size]
            file.write(joined(*(_messages(run, side, subsystems) for side in sides)).data)


def _messages(run: Run, side: int, subsystems: list[int]) -> np.ndarray:
    samples = run.samples[side]
    count, peak = samples.shape[1], samples.max(axis=1).clip(1e-9).astype(float)
    gain = run[f"{SIDES[side]}_gain"]
    weight = np.floor(np.log2(32_767 / (peak * gain)))
    envelope = np.round(samples * (gain * 2**weight)[:, None].astype(np.float32)).astype("<u2")
    sample_m = (run[f"{SIDES[side]}_range_m"] - run["start_m"]) / count
    ms, dahz = (run["time_us"] + 500) // 1000, (run["frequency_khz"] * 100).astype(np.int64)
    days = (ms // 86_400_000).astype("M8[D]")
    known = {_POSITION: "latitude", _HEADING: "heading_deg", _ALTITUDE: "altitude_m"}
    head = filled(
        _PING,
        len(run),
        magic=_MAGIC,
        protocol=16,
        type=_SONAR,
        subsystem=subsystems,
        channel=side,
        size=_PING.itemsize - _MESSAGE.itemsize + 2 * count,
        seconds=ms // 1000,
        first_sample=np.round(run["start_m"] / sample_m),
        number=run["number"],
        high_bits=(dahz >> 16) * 0x11 + (count >> 16 << 8),
        validity=sum(bit * np.isfinite(run[name]) for bit, name in known.items()) | 1 << 14,
        x=np.round(run.known("longitude") * _PER_DEGREE),
        y=np.round(run.known("latitude") * _PER_DEGREE),
        units=_ARC_MINUTES,
        samples=count & 0xFFFF,
        interval_ns=np.round(2e9 * sample_m / _SOUND_MPS),
        start_dahz=dahz & 0xFFFF,
        end_dahz=dahz & 0xFFFF,
        altitude_mm=np.round(run.known("altitude_m") * 1000),
        sound_mps=_SOUND_MPS,
        year=days.astype("M8[Y]").astype(np.int64) + 1970,
        day=(days - days.astype("M8[Y]")).astype(np.int64) + 1,
        weight=weight,
        heading=np.round(run.heading_deg(0.01) * 100),
        ms_today=ms % 86_400_000,
        layback_m=run.known("layback_m"),
    )
    return joined(head, envelope)
