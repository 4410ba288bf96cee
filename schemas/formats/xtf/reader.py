"""Reads the side-scan channels of an XTF file."""

import struct
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...errors import UserError
from ...settings import Settings
from ..echoes import (
    MALFORMED,
    OTHER_CHANNEL,
    PORT,
    STARBOARD,
    UNKNOWN,
    calendar_us,
    echoes,
    held,
    in_order,
    tally,
    within_limits,
)
from ..framed import FramedRecording, State
from ..framing import Framing, Records, gather, marked_by
from ..positions import beyond_degrees, to_degrees
from ..samples import Coding, decode_run
from ..storage import Opener, file_size, read_at
from . import layout as xtf
from .channels import (
    NOT_SIDE_SCAN,
    PROFILE_BINS,
    describe_channels,
    port_runs_outward,
    range_profile,
)

_MAX_CHANNELS = 64
_PROBES, _PROBE_BYTES = 5, 256 << 10
_CLEAR = 0.25  # the mean evidence needed to overrule the usual order of port samples
_NUMBERINGS = ("slot", "sonar", "from one", "position")  # what a ping's channel numbers count
_unpack = struct.Struct("<H8xI").unpack_from


def _measure(data: bytes, position: int) -> int:
    magic, length = _unpack(data, position)
    return length if magic == xtf.MAGIC and length >= xtf.PACKET.itemsize else 0


class XtfRecording(FramedRecording):
    format = "xtf"
    framing = Framing(14, _measure, marked_by(b"\xce\xfa"), signature=(0, 1, 10, 11, 12, 13))

    @staticmethod
    def recognises(head: bytes) -> bool:
        # The first byte is also "{", so the channel counts must rule out text.
        return len(head) >= 256 and head[0] == xtf.FILE_FORMAT and head[167] == head[169] == 0

    def __init__(self, path: str, settings: Settings, opener: Opener) -> None:
        super().__init__(path, settings, opener)
        data = read_at(path, opener, 0, 1024 + 128 * _MAX_CHANNELS)
        header = np.frombuffer(data, xtf.FILE_HEADER, 1)[0]
        listed = int(header["sonar_channels"]) + int(header["bathymetry_channels"])
        if listed > _MAX_CHANNELS:
            raise UserError(f"{path} lists {listed} channels; the limit is {_MAX_CHANNELS}.")
        self.first_byte = -(-(256 + 128 * listed) // 1024) * 1024
        if len(data) < self.first_byte:
            raise UserError(f"{path} ends inside its XTF header. Copy the file again.")
        with np.errstate(all="ignore"):
            slots = np.frombuffer(data[256 : self.first_byte], xtf.CHANNEL_INFO)
            self._channels = describe_channels(slots)
        self._says_degrees = header["nav_units"] == xtf.DEGREES
        names = (header[name].split(b"\0")[0].decode("latin-1") for name in ("sonar", "program"))
        self.device = ", ".join(n.strip() for n in names if n.strip() and n.isprintable()) or "XTF"

    def begin(self) -> State:
        """Settles, from samples of the whole file, what writers disagree on."""
        body = max(file_size(self.path, self.opener) - self.first_byte, 0)
        offsets = range(0, body, max(body // _PROBES + 1, _PROBE_BYTES))
        probes = [self.load(0, self.first_byte + at, _PROBE_BYTES, True) for at in offsets]
        state = {"numbering": "slot", "outward": False, "signed": False, "floats": False}
        with np.errstate(all="ignore"):
            state["numbering"] = self._numbering(probes, state)
            tables = [(p.data, within_limits(self._sides(p, state), Counter())) for p in probes]
            state |= _sample_types(tables)
            tables = [(data, _recoded(table, state)) for data, table in tables]
            evidence = [vote for data, table in tables for vote in _order_votes(data, table)]
        if evidence and np.mean(evidence) > _CLEAR:
            state["outward"] = True
            self.note("The echoes show that port samples are stored near to far, which is unusual.")
        return state

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        (records,) = streams
        kinds = records.fields(xtf.PACKET)["type"]
        fixes = np.flatnonzero((kinds == xtf.NAVIGATION_PACKET) & (records.lengths >= 64))
        tally(skipped, UNKNOWN, (kinds != xtf.SONAR_PACKET).sum() - len(fixes))
        table = self._sides(records, state, skipped)
        y, x = table["latitude"], table["longitude"]
        if len(fixes) or "x" in state:
            fix, lost = records.fields(xtf.NAVIGATION, fixes), (x == 0) & (y == 0)
            for name, values in (("x", x), ("y", y)):
                np.copyto(values, held(fixes, fix[name], table["record"], state, name), where=lost)
        if self.settings.nav is None and self._projected(x, y):
            x[(x == 0) & (y == 0)] = np.nan
            y[:], x[:] = to_degrees(x.copy(), y.copy(), self.settings.crs, self.path)
        return table

    def _projected(self, x: np.ndarray, y: np.ndarray) -> bool:
        """The header's unit is often left at its default, so the numbers decide."""
        known = np.flatnonzero((x != 0) | (y != 0))
        if beyond_degrees(x[known], y[known]):
            return True
        if self._says_degrees:
            return False
        steps = np.hypot(np.diff(x[known]), np.diff(y[known]))
        steps = steps[steps > 0]
        return len(steps) > 2 and bool(np.median(steps) > 0.002)  # metres on a local grid

    def _numbering(self, probes: list[Records], state: State) -> str:
        """The way of counting channels under which most pings make sense."""
        faults = {}
        for numbering in _NUMBERINGS:
            skipped: Counter[str] = Counter()
            tables = [self._sides(p, state | {"numbering": numbering}, skipped) for p in probes]
            twice = 0
            for table in tables:
                same = [np.diff(table[name]) == 0 for name in ("record", "side", "frequency_khz")]
                twice += np.all(same, axis=0).sum()
            faults[numbering] = skipped[MALFORMED] + twice
            if faults[numbering] <= sum(map(len, tables)) // 10:
                return numbering
        return min(faults, key=lambda numbering: faults[numbering])

    def _slots(self, numbers: np.ndarray, position: int, numbering: str) -> np.ndarray:
        absent = len(self._channels) - 1
        if numbering == "slot":
            return np.minimum(numbers, absent)
        sonar = np.append(np.flatnonzero(self._channels["sample_bytes"]), absent)
        if numbering == "position":
            numbers = np.full_like(numbers, position)
        return sonar[np.minimum(numbers - (numbering == "from one"), len(sonar) - 1)]

    def _sides(
        self, records: Records, state: State, skipped: Counter[str] | None = None
    ) -> np.ndarray:
        """The echoes of the sonar packets, with positions as they are stored."""
        skipped = Counter() if skipped is None else skipped
        sonar = records.fields(xtf.PACKET)["type"] == xtf.SONAR_PACKET
        which = np.flatnonzero(sonar & (records.lengths >= xtf.PING.itemsize))
        tally(skipped, MALFORMED, sonar.sum() - len(which))
        pings = records.fields(xtf.PING, which)
        shared = _ping_columns(pings)
        shared["record"] = which
        one_way_mps = _one_way(pings["sound_mps"])
        at = records.starts[which] + xtf.PING.itemsize
        end = records.starts[which] + records.lengths[which]
        rows, tables = np.arange(len(which)), []
        for position in range(_MAX_CHANNELS):
            rows = rows[(pings["channels"][rows] > position) & (at[rows] + 64 <= end[rows])]
            if not len(rows):
                break
            head = gather(records.data, at[rows], xtf.PING_CHANNEL)
            channel = self._channels.take(self._slots(head["number"], position, state["numbering"]))
            begin, width = at[rows] + 64, channel["sample_bytes"]
            legacy = channel["legacy_count"]
            legacy = np.where(begin + legacy * width <= end[rows], legacy, 0)
            count = np.where(head["count"] > 0, head["count"], legacy)
            at[rows] = begin + count * width
            fits = (width > 0) & (at[rows] <= end[rows])
            wanted = fits & (channel["side"] != NOT_SIDE_SCAN)
            tally(skipped, MALFORMED, (~fits).sum())
            tally(skipped, OTHER_CHANNEL, (fits & ~wanted).sum())
            table = echoes(
                len(rows), at=begin, count=count, **{k: v[rows] for k, v in shared.items()}
            )
            self._describe(table, head, channel, one_way_mps[rows])
            table["backward"] = (channel["side"] == PORT) & (not state["outward"])
            tables.append(table if wanted.all() else table.compress(wanted))
            rows = rows[fits]
        return _recoded(in_order(tables), state)

    def _describe(
        self, table: np.ndarray, head: np.ndarray, channel: np.ndarray, one_way_mps: np.ndarray
    ) -> None:
        for name in ("side", "coding", "ground_range", "frequency_khz"):
            table[name] = channel[name]
        delay_m, span_m = head["delay_s"] * one_way_mps, head["duration_s"] * one_way_mps
        reach = np.where(head["slant_m"] > 0, head["slant_m"], delay_m + span_m)
        # With a delay, some writers give the range of the last sample and others the span.
        delayed = (delay_m > 0) & (span_m > 0)
        spans = delayed & (np.abs(reach - span_m) < np.abs(reach - span_m - delay_m))
        reach = np.where(spans, reach + delay_m, reach)
        table["start_m"] = np.where((delay_m > 0) & (delay_m < reach), delay_m, 0)
        reach = np.where(channel["ground_range"] & (head["ground_m"] > 0), head["ground_m"], reach)
        table["range_m"] = np.where(reach > 0, reach, self.settings.range_m or np.nan)
        weight = np.where(np.abs(head["weight"]) < 48, head["weight"], 0)
        table["gain"] = np.ldexp(np.float32(1), -weight)


def _one_way(sound_mps: np.ndarray) -> np.ndarray:
    halved = np.where(sound_mps > 1000, sound_mps / 2, sound_mps)
    return np.where((halved > 650) & (halved < 850), halved, 750)


def _ping_columns(pings: np.ndarray) -> dict[str, np.ndarray]:
    seconds = (pings["hour"].astype(np.int64) * 60 + pings["minute"]) * 60 + pings["second"]
    year = pings["year"]
    year = np.where(year < 200, year + np.where(year < 70, 2000, 1900), year)
    ms = seconds * 1000 + pings["hundredths"].astype(np.int64) * 10
    time_us = calendar_us(year, pings["month"], pings["day"], ms)
    own = (pings["x"] != 0) | (pings["y"] != 0)
    return {
        "time_us": time_us,
        "number": pings["number"],
        "pulse": time_us + pings["number"],
        "latitude": np.where(own, pings["y"], pings["ship_y"]),
        "longitude": np.where(own, pings["x"], pings["ship_x"]),
        "heading_deg": pings["heading_deg"],
        "altitude_m": pings["altitude_m"],
        "layback_m": _layback(pings, own),
    }


def _layback(pings: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The layback still to be applied: none where the fish is already placed behind the ship."""
    if not (pings["layback_m"].any() or pings["cable_m"].any()):
        return np.full(len(pings), np.nan)
    ship = (pings["ship_x"] != 0) | (pings["ship_y"] != 0)
    east, north = pings["x"] - pings["ship_x"], pings["y"] - pings["ship_y"]
    degrees = (np.abs(pings["x"]) <= 360) & (np.abs(pings["y"]) <= 90)
    arc = np.hypot(((east + 180) % 360 - 180) * np.cos(np.radians(pings["y"])), north)
    apart_m = np.where(ship & own, np.where(degrees, arc * 111_200, np.hypot(east, north)), 0)
    cable_m = np.sqrt(np.square(pings["cable_m"], dtype=float) - np.square(pings["depth_m"]))
    stated = np.abs(pings["layback_m"])
    layback = np.where(stated > 0, stated, np.where(ship, cable_m, np.nan))
    layback = np.where((layback > 0) & (layback < 10_000), layback, np.nan)
    return np.where(apart_m > layback / 2, 0, layback)


def _recoded(table: np.ndarray, state: State) -> np.ndarray:
    coding = table["coding"]
    if state["signed"]:
        coding[coding == Coding.U16] = Coding.I16
    if state["floats"]:
        coding[coding == Coding.U32] = Coding.F32
    return table


def _sample_types(tables: list[tuple[bytes, np.ndarray]]) -> State:
    """Headers often leave out that samples are signed or are floats, but the values show it."""

    def stored(coding: Coding, kind: str) -> np.ndarray:
        rows = [(data, row) for data, t in tables for row in t.compress(t["coding"] == coding)[:8]]
        parts = [np.frombuffer(data, kind, row["count"], row["at"]) for data, row in rows]
        values = np.concatenate([np.zeros(0, kind), *parts])
        return values[values > 0]

    short, long = stored(Coding.U16, "<u2") >> 12, stored(Coding.U32, "<u4") >> 24
    # A waveform is as often just below zero as just above, and seldom near its extremes.
    below, above, extreme = (np.isin(short, top).sum() for top in ([15], [0], range(5, 11)))
    return {
        "signed": bool(below > 0.7 * above and above > 0.7 * below and above > 10 * extreme),
        "floats": bool(((long >= 0x30) & (long < 0x50)).sum() > 0.95 * len(long)),
    }


def _order_votes(data: bytes, table: np.ndarray) -> list[float]:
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
