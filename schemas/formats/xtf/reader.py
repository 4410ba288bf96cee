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
    UNKNOWN,
    echoes,
    held,
    in_order,
    tally,
    within_limits,
)
from ..framed import FramedRecording, State
from ..framing import Framing, Records, gather, marked_by
from ..positions import beyond_degrees, to_degrees
from ..storage import Opener, file_size, read_at
from . import layout as xtf
from .channels import NOT_SIDE_SCAN, describe_channels
from .pings import describe_sides, one_way, ping_columns
from .probing import order_votes, recoded, sample_types

_MAX_CHANNELS = 64
_PROBES, _PROBE_BYTES, _BYTES_A_PROBE = 5, 256 << 10, 8 << 20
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
        count = min(body // _BYTES_A_PROBE + 1, _PROBES)
        offsets = [(2 * k + 1) * max(body - _PROBE_BYTES, 0) // (2 * count) for k in range(count)]
        probes = [self.load(0, self.first_byte + at, _PROBE_BYTES, True) for at in offsets]
        state = {"numbering": "slot", "outward": False, "signed": False, "floats": False}
        with np.errstate(all="ignore"):
            state["numbering"], sides = self._numbering(probes, state)
            pairs = zip(probes, sides, strict=True)
            tables = [(probe.data, within_limits(table, Counter())) for probe, table in pairs]
            state |= sample_types(tables)
            state["projected"] = self._projected(
                in_order([table for _, table in tables], "time_us")
            )
            tables = [(data, recoded(table, state)) for data, table in tables]
            evidence = [vote for data, table in tables for vote in order_votes(data, table)]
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
        projected = self._projected(table) if state["projected"] is None else state["projected"]
        if projected and self.settings.nav is None:
            x[(x == 0) & (y == 0)] = np.nan
            y[:], x[:] = to_degrees(x.copy(), y.copy(), self.settings.crs, self.path)
        return table

    def _projected(self, table: np.ndarray) -> bool | None:
        """The header's unit is often left at its default, so the numbers decide if they can."""
        points = table["longitude"] + 1j * table["latitude"]
        points = points[np.isfinite(points) & (points != 0)]
        points = points[np.diff(points, prepend=np.nan) != 0]
        if not len(points) or (self._says_degrees and len(points) == 1):
            return None
        if beyond_degrees(points.real, points.imag):
            return True
        metre_steps = len(points) > 3 and np.median(np.abs(np.diff(points))) > 0.002
        return bool(metre_steps and not self._says_degrees)

    def _numbering(self, probes: list[Records], state: State) -> tuple[str, list[np.ndarray]]:
        """The way of counting channels under which most pings make sense, and their echoes."""
        tried = []
        for numbering in _NUMBERINGS:
            skipped: Counter[str] = Counter()
            tables = [self._sides(p, state | {"numbering": numbering}, skipped) for p in probes]
            twice = 0
            for table in tables:
                same = [np.diff(table[name]) == 0 for name in ("record", "side", "frequency_khz")]
                twice += np.all(same, axis=0).sum()
            tried.append((skipped[MALFORMED] + twice, numbering, tables))
            if tried[-1][0] <= sum(map(len, tables)) // 10:
                return numbering, tables
        return min(tried, key=lambda attempt: attempt[0])[1:]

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
        shared = ping_columns(pings)
        shared["record"] = which
        one_way_mps = one_way(pings["sound_mps"])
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
            describe_sides(table, head, channel, one_way_mps[rows], self.settings.range_m)
            table["backward"] = (channel["side"] == PORT) & (not state["outward"])
            tables.append(table if wanted.all() else table.compress(wanted))
            rows = rows[fits]
        return recoded(in_order(tables), state)
