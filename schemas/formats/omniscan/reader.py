"""Decodes Omniscan packets, from a file or from a socket."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from math import nan

import msgspec
import numpy as np
import pyarrow as pa

from ...settings import Settings
from ..echoes import MALFORMED, UNKNOWN, echoes, tally
from ..framed import FramedRecording, State
from ..framing import Records, walk
from ..nmea import NmeaParser
from ..samples import Coding
from ..storage import LOCAL, read_at
from ..undated import undated_start_us
from . import packets

_RESTART_MS = 5_000  # a clock that goes back further has restarted; less is only disorder
_SHARED_MS = 1_000  # two devices whose clocks agree this well are taken to share one
_PAUSE_US = 10_000_000  # left after a restart of unknown length, so that it reads as a gap


class _Session(msgspec.Struct):
    timestamp: str = ""


class _Position(msgspec.Struct):
    type: str = "GLOBAL_POSITION_INT"
    lat: float = nan
    lon: float = nan
    hdg: float = nan  # hundredths of a degree; 65535 is unknown


class _Mavlink(msgspec.Struct):
    message: _Position


_decode_session = msgspec.json.Decoder(_Session).decode
_decode_mavlink = msgspec.json.Decoder(_Mavlink).decode


class OmniscanRecording(FramedRecording):
    format, device = "svlog", "Cerulean Omniscan"
    framing = packets.FRAMING

    @staticmethod
    def recognises(head: bytes) -> bool:
        return len(head) >= 10 and packets.FRAMING.measure(head, 0) > 0

    def begin(self) -> State:
        head = read_at(self.path, self.opener, 0, 4096)
        if head[4:6] != packets.SESSION.to_bytes(2, "little"):
            self.note("The log has no session header, so the times are only relative.")
        return {"now_us": undated_start_us(head)}

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        (records,) = streams
        sound = packets.sound_packets(records)
        kinds = np.where(sound, records.fields(packets.HEADER)["id"], 0)
        least = packets.PROFILE_HEADER.itemsize + packets.CHECKSUM_BYTES
        which = np.flatnonzero((kinds == packets.PROFILE) & (records.lengths >= least))
        texts = np.flatnonzero(np.isin(kinds, (packets.SESSION, packets.NMEA, packets.MAVLINK)))
        tally(skipped, "records with a wrong checksum", (~sound).sum())
        tally(skipped, UNKNOWN, sound.sum() - len(which) - len(texts))

        pings = records.fields(packets.PROFILE_HEADER, which)
        # The look angle comes first: lone devices all call themselves channel 0 or 255.
        abeam = np.sin(np.radians(pings["facing_deg"]))
        side = np.where(np.abs(abeam) > 0.5, abeam > 0, pings["channel"] == 1).astype(np.uint8)
        fixes, sessions = _read_texts(records, texts, kinds[texts], state, skipped)
        latitude, longitude, heading = fixes[np.searchsorted(texts, which)].T
        time_us = _clock(which, side, pings["ms"], sessions, state)
        if "khz" not in state and len(pings):
            state["khz"] = round(int(pings["hertz"][0]) / 1000)
        span_db = pings["max_db"] - pings["min_db"]
        table = echoes(
            len(which),
            record=which,
            at=records.starts[which] + packets.PROFILE_HEADER.itemsize,
            count=pings["count"],
            coding=Coding.EXPONENT,
            scale=span_db * (packets.NEPERS_PER_DB / 65_535),
            gain=np.exp(pings["min_db"] * packets.NEPERS_PER_DB),
            side=side,
            time_us=time_us,
            pulse=time_us,
            number=pings["number"],
            frequency_khz=state.get("khz", 0),
            start_m=pings["start_mm"] / 1000,
            range_m=pings["start_mm"] / 1000 + pings["length_mm"] / 1000,
            latitude=latitude,
            longitude=longitude,
            heading_deg=np.where(np.isnan(heading), pings["heading_deg"], heading),
        )
        fits = least + 2 * table["count"] <= records.lengths[which]
        fits &= (span_db >= 0) & (span_db < 400)
        tally(skipped, MALFORMED, (~fits).sum())
        return table.compress(fits)


def _read_texts(
    records: Records, which: np.ndarray, kinds: np.ndarray, state: State, skipped: Counter[str]
) -> tuple[np.ndarray, dict[int, int]]:
    """Position and heading before any of these packets and after each; and sessions' starts."""
    fix = tuple(state.get("fix", (nan, nan, nan)))
    fixes, sessions, nmea = [fix], {}, NmeaParser()
    nmea.variation_deg = state.get("variation_deg", nan)
    for index, kind in zip(which.tolist(), kinds.tolist(), strict=True):
        text = records.body(index, packets.HEADER.itemsize, packets.CHECKSUM_BYTES).rstrip(b"\0")
        try:
            if kind == packets.SESSION:
                start = datetime.fromisoformat(_decode_session(text).timestamp)
                start = start.replace(tzinfo=start.tzinfo or UTC)
                sessions[index], fix = round(start.timestamp() * 1e6), (nan, nan, nan)
            elif kind == packets.NMEA:
                place = nmea.latest[2:4] if nmea.parse(text) else fix[:2]
                heading = nmea.latest.heading_deg
                fix = (*place, fix[2] if np.isnan(heading) else heading or 360.0)
            elif b'"lat"' in text:
                fix = _autopilot_fix(_decode_mavlink(text).message, fix, state)
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
            skipped["damaged JSON packets"] += 1
        fixes.append(fix)
    state["fix"], state["variation_deg"] = fix, nmea.variation_deg
    skipped += nmea.skipped
    return np.array(fixes), sessions


def _autopilot_fix(message: _Position, fix: tuple[float, ...], state: State) -> tuple[float, ...]:
    """The autopilot's own estimate if it gives one, and else its receiver's."""
    if message.type == "GLOBAL_POSITION_INT":
        state["estimated"] = True
    elif message.type != "GPS_RAW_INT" or "estimated" in state:
        return fix
    return message.lat / 1e7, message.lon / 1e7, message.hdg / 100 if message.hdg <= 36_000 else nan


def _clock(
    which: np.ndarray,
    sides: np.ndarray,
    uptimes: np.ndarray,
    sessions: dict[int, int],
    state: State,
) -> np.ndarray:
    """Times from each device's uptime, whose first ping is tied to the best time then known."""
    now_us, clocks = state["now_us"], list(state.get("clocks", (None, None)))  # (origin, uptime)
    starts = sorted(sessions, reverse=True)
    state["dated"] = state.get("dated", False) or bool(sessions)
    arrival_us = 0 if state["dated"] else state.get("arrival_us", 0)
    times = []
    for index, side, ms in zip(which.tolist(), sides.tolist(), uptimes.tolist(), strict=True):
        while starts and starts[-1] < index:
            now_us, clocks = sessions[starts.pop()], [None, None]
        own, other = clocks[side], clocks[1 - side]
        if own is not None and ms > own[1] - _RESTART_MS:
            origin_us = own[0]
        elif other is not None and abs(ms - other[1]) < _SHARED_MS:
            origin_us = other[0]
        else:
            pause_us = 0 if own is None or arrival_us else _PAUSE_US
            origin_us = max(now_us + pause_us, arrival_us) - ms * 1000
        clocks[side] = origin_us, ms
        times.append(origin_us + ms * 1000)
        now_us = max(now_us, times[-1])
    if starts:
        now_us, clocks = sessions[starts[0]], [None, None]
    state["now_us"], state["clocks"] = now_us, clocks
    return np.array(times, np.int64)


class OmniscanParser:
    """Turns a live feed, in pieces of any size, into pings."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self._decoder = OmniscanRecording("the Omniscan feed", Settings(), LOCAL)
        self._state: State = {}
        self._rest = b""

    @property
    def dated(self) -> bool:
        """Whether the feed has said what time it is."""
        return self._state.get("dated", False)

    def feed(self, data: bytes, now_us: int, final: bool = False) -> pa.RecordBatch:
        """The pings that are complete. A side may wait a few pings for its twin, until `final`.

        Without a session header, `now_us` dates the first ping and any after a restart.
        """
        self._rest += data
        records = walk(packets.FRAMING, self._rest, final)
        state = {"now_us": now_us} | self._state | {"arrival_us": now_us}
        decoded = self._decoder.settled([records], state, [final])
        self._state, self._rest = decoded.state, self._rest[decoded.streams[0].consumed :]
        self.skipped += decoded.skipped
        return decoded.batch()
