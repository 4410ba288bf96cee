"""Reads the two side beams of a Humminbird recording as one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...errors import UserError
from ...settings import Settings
from ..echoes import OTHER_CHANNEL, echoes, in_order, tally
from ..framed import Decoded, FramedRecording, State
from ..framing import Records, marked_by
from ..storage import Opener, read_at, split_path
from ..undated import undated_start_us
from .files import beam_files, dat_file
from .records import (
    FIELDS,
    FLATTENING,
    FRESH_MPS,
    MAGIC,
    PERIOD_US,
    PORT_BEAM,
    RADIUS_M,
    SALT_MPS,
    STARBOARD_BEAM,
    framing_for,
    header_layout,
    read_tags,
)

_PATIENCE_BYTES = 1 << 18  # how far one side runs ahead before the other is taken for dead


class HumminbirdRecording(FramedRecording):
    format = "humminbird"

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(MAGIC) or (len(head) in (64, 96, 100) and 0xC0 < head[0] < 0xC8)

    def __init__(self, path: str, settings: Settings, opener: Opener) -> None:
        super().__init__(path, settings, opener)
        found = beam_files(path, opener) or ([path] if self._first_record(path) else [])
        if not found:
            raise UserError(
                f"{path} holds no pings by itself. Copy the folder {split_path(path)[1]}, with "
                "its .SON files, from the card to the same place."
            )
        firsts = {file: first for file in found if (first := self._first_record(file))}
        sides = {
            file: tags
            for file, (tags, beam) in firsts.items()
            if beam in (PORT_BEAM, STARBOARD_BEAM)
        }
        if not sides:
            raise UserError(
                f"{path} has no side-scan beam: B002.SON (port) and B003.SON (starboard) are "
                "missing or empty. Record with Side Imaging switched on."
            )
        self.files = sorted(sides)[:2]
        self._tags = sides[self.files[0]]
        size = header_layout(self._tags)[0].itemsize
        self.framing = framing_for(size)
        series = {67: "900 series", 72: "1100 series, Helix or Onix", 152: "Solix or Apex"}
        self.device = f"Humminbird {series.get(size, f'with a {size}-byte header')}"
        self._dat = path if split_path(path)[2] == "dat" else dat_file(self.files[0], opener)
        if settings.sample_m is None:
            self.note("No range is stored, so it is inferred. The setting sample_m overrides it.")

    def _first_record(self, file: str) -> tuple[bytes, int] | None:
        """The tags and the beam of a file's first sound record."""
        needed = {FIELDS[name][0] for name in ("ms", "x", "y", "beam", "count")}
        for size in (4096, 1 << 20):
            data = read_at(file, self.opener, 0, size)
            for position in marked_by(MAGIC)(data)[:100].tolist():
                if needed <= set(tags := read_tags(data, position)):
                    return tags, int(
                        np.frombuffer(data, header_layout(tags)[0], 1, position)["beam"][0]
                    )
        return None

    def begin(self) -> State:
        dat = read_at(self._dat, self.opener, 0, 1024) if self._dat else b""
        start_s = _start_s(dat)
        if start_s is None:
            self.note("No .DAT file gives the date, so the times are only relative.")
        head = read_at(self.files[0], self.opener, 0, 4096)
        start_us = undated_start_us(head) if start_s is None else start_s * 1_000_000
        salt = len(dat) == 64 and dat[1] in (1, 2)
        return {"start_us": start_us, "sound_mps": SALT_MPS if salt else FRESH_MPS}

    def settled(self, streams: Sequence[Records], state: State, finals: list[bool]) -> Decoded:
        """Takes from each file up to a time that all have reached."""
        times = [records.fields(header_layout(self._tags)[0])["ms"] for records in streams]
        reached = [
            int(ms[-1]) for ms, final in zip(times, finals, strict=True) if len(ms) and not final
        ]
        silent = [r for r, final in zip(streams, finals, strict=True) if not len(r) and not final]
        backlog = max(records.consumed for records in streams)
        if silent and (backlog < _PATIENCE_BYTES or any(records.consumed for records in silent)):
            reached = [-1]  # one side is still being written, or is in a damaged stretch
        if reached:
            later = [np.flatnonzero(ms.astype(np.int64) <= min(reached)) for ms in times]
            counts = [int(rows[-1]) + 1 if len(rows) else 0 for rows in later]
            streams = [records.first(n) for records, n in zip(streams, counts, strict=True)]
        return self.decoded(streams, state)

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        kind = header_layout(self._tags)[0]
        tables = []
        for stream, records in enumerate(streams):
            head = records.fields(kind)
            which = np.flatnonzero(head["beam"] >> 1 == PORT_BEAM >> 1)
            tally(skipped, OTHER_CHANNEL, len(head) - len(which))
            head = head.take(which)
            stated = {name: head[name] if name in (kind.names or ()) else 0 for name in FIELDS}
            period_us = stated["period_us"]
            period_us = np.where((period_us >= 4) & (period_us <= 250), period_us, PERIOD_US)
            sample_m = period_us * 1e-6 * state["sound_mps"] / 2
            tables.append(
                echoes(
                    len(head),
                    stream=stream,
                    record=which,
                    at=records.starts[which] + kind.itemsize,
                    count=head["count"],
                    side=head["beam"] - PORT_BEAM,
                    time_us=state["start_us"] + head["ms"].astype(np.int64) * 1000,
                    pulse=head["ms"].astype(np.int64) << 16 | _repeats(head["ms"]),
                    number=stated["number"],
                    frequency_khz=np.round(stated["hertz"] / 1000),
                    range_m=head["count"] * (self.settings.sample_m or sample_m),
                    latitude=np.degrees(np.arctan(FLATTENING * np.sinh(head["y"] / RADIUS_M))),
                    longitude=np.degrees(head["x"] / RADIUS_M),
                    heading_deg=stated["heading"] / 10,
                    altitude_m=stated["depth"] / 10,
                )
            )
        return in_order(tables, by="time_us")


def _repeats(ms: np.ndarray) -> np.ndarray:
    """How many records just before each one have its time."""
    rows = np.arange(len(ms))
    return rows - np.maximum.accumulate(rows * (ms != np.roll(ms, 1)))


def _start_s(dat: bytes) -> int | None:
    if len(dat) < 24:
        return None
    start_s = int.from_bytes(dat[20:24], "big" if len(dat) == 64 else "little")
    return start_s if 946_684_800 < start_s < 4_102_444_800 else None  # an Onix has no date here
