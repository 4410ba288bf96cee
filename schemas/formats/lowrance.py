"""Lowrance, Simrad and B&G logs (.sl2 and .sl3)."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..settings import Settings
from .echoes import OTHER_CHANNEL, PORT, STARBOARD, echoes, held, in_order, tally
from .framed import FramedRecording, State
from .framing import Framing, Records, layout
from .storage import Opener, read_at
from .undated import undated_start_us
from .writing import filled, joined, runs

_RADIUS_M = 6_356_752.3142
_FOOT_M = 0.3048
_YEAR_2000_S = 946_684_800
_LEFT, _RIGHT, _BOTH = 3, 4, 5  # lower channels look down
_SHORT_HEADER = 128  # all that any frame is sure to have
_LAST_CHANNEL = 31
_MAX_PADDING = 64
_KHZ_800 = 4  # the code of the only side-scan frequency that is not 455 kHz
_VALID_POSITION, _VALID_HEADING = 0x10, 0x100

# Name: type, offset in SL2, offset in SL3.
_FIELDS = {
    "offset": ("<u4", 0, 0),
    "length": ("<u2", 28, 8),
    "channel": ("<u2", 32, 12),
    "count": ("<u2", 34, 44),
    "index": ("<u4", 36, 16),
    "near_ft": ("<f4", 40, 20),
    "far_ft": ("<f4", 44, 24),
    "frequency": ("u1", 53, 52),
    "start_s": ("<i4", 60, 40),
    "depth_ft": ("<f4", 64, 48),
    "x": ("<i4", 108, 92),
    "y": ("<i4", 112, 96),
    "heading_rad": ("<f4", 128, 112),
    "flags": ("<u2", 132, 116),
    "ms": ("<i4", 140, 124),
}
_HEADER_BYTES = {2: 144, 3: 168}


def _frame(version: int, size: int) -> np.dtype:
    return layout(size, **{k: (at[version - 2], kind) for k, (kind, *at) in _FIELDS.items()})


def _framing(version: int) -> Framing:
    """Frames have no magic number, but their length is their header plus their samples.

    Each also states its own offset, which is of no use once a file has lost bytes.
    """
    at = [int(_FIELDS[name][version - 1]) for name in ("length", "channel", "count")]
    unpack = struct.Struct(f"<{at[0]}xH{at[1] - at[0] - 2}xH{at[2] - at[1] - 2}xH").unpack_from
    size = _HEADER_BYTES[version]
    least = size if version == 2 else _SHORT_HEADER

    def measure(data: bytes, position: int) -> int:
        length, channel, count = unpack(data, position)
        if channel <= _BOTH:
            return length if 0 <= length - count - size <= _MAX_PADDING else 0
        return length if channel <= _LAST_CHANNEL and length >= least else 0

    def candidates(data: bytes) -> np.ndarray:
        places = max(len(data) - least + 1, 0)
        if not places:
            return np.zeros(0, np.int64)
        length, channel, count = (np.ndarray(places, "<u2", data, offset, 1) for offset in at)
        return np.flatnonzero((length - count == size) & (channel <= _BOTH))

    return Framing(least, measure, candidates)


class LowranceRecording(FramedRecording):
    first_byte = 8

    @staticmethod
    def recognises(head: bytes) -> bool:
        if len(head) < 8:
            return False
        version, revision, block = struct.unpack_from("<3H", head)
        return version in _HEADER_BYTES and revision < 8 and 256 <= block < 16_384

    def __init__(self, path: str, settings: Settings, opener: Opener) -> None:
        super().__init__(path, settings, opener)
        version = 3 if read_at(path, opener, 0, 1) == b"\x03" else 2
        self.format, self.device = f"sl{version}", "Lowrance, Simrad or B&G"
        self.framing, self._header_bytes = _framing(version), _HEADER_BYTES[version]
        self._frame = _frame(version, self.framing.header_bytes)

    def begin(self) -> State:
        records = self.load(0, self.first_byte, 1 << 18, True)
        frames = records.fields(self._frame)
        state = {"composite": bool((frames["channel"] == _BOTH).any())}
        # Only the first frames hold the date. Later ones, and undated logs, repeat the clock.
        start_s, ms = (int(frames[name][0]) if len(frames) else 0 for name in ("start_s", "ms"))
        if start_s > _YEAR_2000_S and start_s != ms:
            origin_ms = ms if abs(ms) > 10_000 else 0  # some clocks run from power-up
            return state | {"start_us": start_s * 1_000_000 - origin_ms * 1000}
        self.note("The log has no date, so the times are only relative.")
        return state | {"start_us": undated_start_us(records.data[:4096])}

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        (records,) = streams
        frames = records.fields(self._frame)
        channel = frames["channel"]
        state["composite"] = state["composite"] or bool((channel == _BOTH).any())
        wanted = (
            channel == _BOTH if state["composite"] else (channel == _LEFT) | (channel == _RIGHT)
        )
        tally(skipped, OTHER_CHANNEL, (~wanted).sum())
        which = np.flatnonzero(wanted)
        sounded = np.flatnonzero((channel <= _BOTH) & (frames["depth_ft"] > 0))
        depth_ft = held(sounded, frames["depth_ft"][sounded], which, state, "depth_ft")
        frames = frames.take(which)
        table = echoes(
            len(which),
            record=which,
            at=records.starts[which] + self._header_bytes,
            count=frames["count"],
            side=frames["channel"] == _RIGHT,
            time_us=state["start_us"] + frames["ms"].astype(np.int64) * 1000,
            number=frames["index"],
            pulse=frames["index"],
            frequency_khz=np.where(frames["frequency"] == _KHZ_800, 800, 455),
            latitude=np.degrees(np.arctan(np.sinh(frames["y"] / _RADIUS_M))),
            longitude=np.degrees(frames["x"] / _RADIUS_M),
            heading_deg=np.degrees(frames["heading_rad"]),
            altitude_m=depth_ft * _FOOT_M,
        )
        return _split(
            table,
            frames["near_ft"] * _FOOT_M,
            frames["far_ft"] * _FOOT_M,
            frames["channel"] == _BOTH,
        )


def _split(
    table: np.ndarray, begin_m: np.ndarray, end_m: np.ndarray, both: np.ndarray
) -> np.ndarray:
    """A row runs from `begin_m` to `end_m`, where negative ranges are to port."""
    begin_m = np.where(both & (begin_m >= 0), -end_m, begin_m)
    count = table["count"]
    nadir = np.nan_to_num(np.round(count * np.clip(begin_m / (begin_m - end_m), 0, 1)))
    port, rest = table.copy(), table
    port["side"], port["backward"], port["count"] = PORT, True, nadir
    port["start_m"], port["range_m"] = np.maximum(-end_m, 0), -begin_m
    rest["at"] += port["count"]
    rest["count"] -= port["count"]
    rest["side"][begin_m < 0] = STARBOARD
    rest["start_m"], rest["range_m"] = np.maximum(begin_m, 0), end_m
    return in_order([port.compress(nadir > 0), rest.compress((rest["count"] > 0) | (nadir == 0))])


def write_lowrance(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """SL3 if the name ends so, and else SL2. Both keep eight bits and whole-metre positions."""
    version = 3 if Path(path).suffix.lower() == ".sl3" else 2
    kind, start_s = _frame(version, _HEADER_BYTES[version]), None
    with Path(path).open("wb") as file:
        file.write(struct.pack("<4H", version, version - 1, 3200, 0))
        for run in runs(batches):
            start_s = int(run["time_us"][0] // 1_000_000) if start_s is None else start_s
            samples = joined(run.as_bytes(PORT)[:, ::-1], run.as_bytes(STARBOARD))
            length = kind.itemsize + samples.shape[1]
            if length > 0xFFFF:
                raise ValueError("too many samples for one Lowrance frame")
            offsets = file.tell() + length * np.arange(len(run))
            ms = (run["time_us"] + 500) // 1000 - start_s * 1000
            head = filled(
                kind,
                len(run),
                offset=offsets,
                length=length,
                channel=_BOTH if run.samples[PORT].size else _RIGHT,
                count=samples.shape[1],
                index=run["number"],
                near_ft=-run.known("port_range_m") / _FOOT_M,
                far_ft=run.known("starboard_range_m") / _FOOT_M,
                frequency=np.where(run["frequency_khz"] > 630, _KHZ_800, 3),
                start_s=np.where(offsets == LowranceRecording.first_byte, start_s, ms),
                depth_ft=run.known("altitude_m") / _FOOT_M,
                x=np.round(np.radians(run.known("longitude")) * _RADIUS_M),
                y=np.round(np.arcsinh(np.tan(np.radians(run.known("latitude")))) * _RADIUS_M),
                heading_rad=np.radians(run.heading_deg()),
                flags=_VALID_POSITION | _VALID_HEADING,
                ms=ms,
            )
            file.write(joined(head, samples).data)
