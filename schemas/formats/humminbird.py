"""Humminbird: a NAME.DAT file beside a folder NAME with a .SON file for each beam."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..errors import UserError
from ..pings import SIDES
from ..settings import Settings
from .echoes import OTHER_CHANNEL, echoes, in_order, tally
from .framed import Decoded, FramedRecording, State
from .framing import Framing, Records, layout, marked_by
from .storage import Opener, read_at, siblings, split_path
from .undated import undated_start_us
from .writing import Run, filled, joined, runs

MAGIC = b"\xc0\xde\xab\x21"

# No range is stored. Tag 0x95 is taken for the microseconds between samples: its 26, at the
# units' speed of sound, gives the 1052 and 2103 samples that users report at 20 and 40 m.
_PERIOD_US = 26
_FRESH_MPS, _SALT_MPS = 1463.0, 1500.0
SAMPLE_M = _PERIOD_US * 1e-6 * _FRESH_MPS / 2

_RADIUS_M, _FLATTENING = 6_378_388.0, 1.0067642927
_PORT_BEAM, _STARBOARD_BEAM = 2, 3
_COUNT_TAG, _END_TAG = 0xA0, 0x21
_MAX_HEADER_BYTES = 256
# Name: tag, offset inside its value, type.
_FIELDS = {
    "number": (0x80, 0, ">u4"),
    "ms": (0x81, 0, ">u4"),
    "x": (0x82, 0, ">i4"),
    "y": (0x83, 0, ">i4"),
    "heading": (0x84, 2, ">u2"),  # tenths of a degree
    "depth": (0x87, 0, ">u4"),  # tenths of a metre
    "beam": (0x50, 0, "u1"),
    "hertz": (0x92, 0, ">u4"),
    "period_us": (0x95, 0, ">u4"),
    "count": (_COUNT_TAG, 0, ">u4"),
}
_TAGS = {  # by the length of the header
    67: "80818283848587 505192535495 5657 a0",
    72: "8081828384858687 505192535495 5657 a0",
    152: "8081828384858687 88898a8b8c8d8e8f 505192535495 5657 98999a9b9c9d9e9f a0",
}
_unpack_count = struct.Struct(">BIB").unpack_from


def _tags(data: bytes, position: int) -> bytes:
    """A record's tags, which end in the sample count; empty if there is no whole header."""
    tags, at = bytearray(), position + len(MAGIC)
    while at < min(len(data), position + _MAX_HEADER_BYTES):
        if data[at] == _END_TAG:
            return bytes(tags) if tags and tags[-1] == _COUNT_TAG else b""
        tags.append(data[at])
        at += 5 if data[at] & 0x80 else 2
    return b""


@lru_cache(maxsize=8)
def _header(tags: bytes) -> tuple[np.dtype, np.ndarray]:
    """The fields of a header with these tags, and where each tag lies."""
    places = np.cumsum([len(MAGIC), *(5 if tag & 0x80 else 2 for tag in tags)])
    values = dict(zip(tags, (places + 1).tolist(), strict=False))
    fields = {
        k: (values[tag] + at, kind) for k, (tag, at, kind) in _FIELDS.items() if tag in values
    }
    return layout(int(places[-1]) + 1, **fields), places


def _framing(size: int) -> Framing:
    def measure(data: bytes, position: int) -> int:
        tag, count, end = _unpack_count(data, position + size - 6)
        marked = tag == _COUNT_TAG and end == _END_TAG and data.startswith(MAGIC, position)
        return size + count if marked else 0

    signature = (*range(len(MAGIC)), *range(size - 6, size))
    return Framing(size, measure, marked_by(MAGIC), signature, distinct=True)


def beam_files(path: str, opener: Opener) -> list[str]:
    """The .SON files of the recording that a .DAT, a .SON or their folder belongs to."""
    folder, stem, extension = split_path(path)
    named = [e for e in opener.list(folder) if _name(e) == stem.lower() and e != path]
    places = [path, *named, folder] if extension != "son" else [folder]
    for place in places:
        entries = [e for e in opener.list(place) if not _name(e).startswith(".")]
        if found := [entry for entry in entries if split_path(entry)[2] == "son"]:
            return found
    return [path] if extension == "son" else []


def dat_file(beam_file: str, opener: Opener) -> str | None:
    """The .DAT beside a .SON's folder, or else the only one inside it."""
    folder = split_path(beam_file)[0]
    folder = str(Path.cwd()) if folder in (".", "./") else folder
    inside = [entry for entry in opener.list(folder) if split_path(entry)[2] == "dat"]
    beside = siblings(folder.rstrip("/\\") + ".dat", opener).get("dat")
    return beside or (inside[0] if len(inside) == 1 else None)


def _name(path: str) -> str:
    _, stem, extension = split_path(path)
    return f"{stem}.{extension}".rstrip(".").lower()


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
            if beam in (_PORT_BEAM, _STARBOARD_BEAM)
        }
        if not sides:
            raise UserError(
                f"{path} has no side-scan beam: B002.SON (port) and B003.SON (starboard) are "
                "missing or empty. Record with Side Imaging switched on."
            )
        self.files = sorted(sides)[:4]
        self._tags = sides[self.files[0]]
        size = _header(self._tags)[0].itemsize
        self.framing = _framing(size)
        series = {67: "900 series", 72: "1100 series, Helix or Onix", 152: "Solix or Apex"}
        self.device = f"Humminbird {series.get(size, f'with a {size}-byte header')}"
        self._dat = path if split_path(path)[2] == "dat" else dat_file(self.files[0], opener)
        if settings.sample_m is None:
            self.note("No range is stored, so it is inferred. The setting sample_m overrides it.")

    def _first_record(self, file: str) -> tuple[bytes, int] | None:
        """The tags and the beam of a file's first sound record."""
        needed = {_FIELDS[name][0] for name in ("ms", "x", "y", "beam", "count")}
        for size in (4096, 1 << 20):
            data = read_at(file, self.opener, 0, size)
            for position in marked_by(MAGIC)(data)[:100].tolist():
                if needed <= set(tags := _tags(data, position)):
                    return tags, int(np.frombuffer(data, _header(tags)[0], 1, position)["beam"][0])
        return None

    def begin(self) -> State:
        dat = read_at(self._dat, self.opener, 0, 1024) if self._dat else b""
        start_s = _start_s(dat)
        if start_s is None:
            self.note("No .DAT file gives the date, so the times are only relative.")
        head = read_at(self.files[0], self.opener, 0, 4096)
        start_us = undated_start_us(head) if start_s is None else start_s * 1_000_000
        salt = len(dat) == 64 and dat[1] in (1, 2)
        return {"start_us": start_us, "sound_mps": _SALT_MPS if salt else _FRESH_MPS}

    def settled(self, streams: Sequence[Records], state: State, finals: list[bool]) -> Decoded:
        """Takes from each file up to a time that all have reached."""
        times = [records.fields(_header(self._tags)[0])["ms"] for records in streams]
        reached = [ms[-1] for ms, final in zip(times, finals, strict=True) if len(ms) and not final]
        if reached:
            later = [np.flatnonzero(ms <= min(reached)) for ms in times]
            counts = [int(rows[-1]) + 1 if len(rows) else 0 for rows in later]
            streams = [records.first(n) for records, n in zip(streams, counts, strict=True)]
        return self.decoded(streams, state)

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        kind = _header(self._tags)[0]
        tables = []
        for stream, records in enumerate(streams):
            head = records.fields(kind)
            which = np.flatnonzero(head["beam"] >> 1 == _PORT_BEAM >> 1)
            tally(skipped, OTHER_CHANNEL, len(head) - len(which))
            head = head.take(which)
            stated = {name: head[name] if name in kind.fields else 0 for name in _FIELDS}
            period_us = stated["period_us"]
            period_us = np.where((period_us >= 4) & (period_us <= 250), period_us, _PERIOD_US)
            sample_m = period_us * 1e-6 * state["sound_mps"] / 2
            tables.append(
                echoes(
                    len(head),
                    stream=stream,
                    record=which,
                    at=records.starts[which] + kind.itemsize,
                    count=head["count"],
                    side=head["beam"] - _PORT_BEAM,
                    time_us=state["start_us"] + head["ms"].astype(np.int64) * 1000,
                    pulse=head["ms"].astype(np.int64) << 16 | _repeats(head["ms"]),
                    number=stated["number"],
                    frequency_khz=np.round(stated["hertz"] / 1000),
                    range_m=head["count"] * (self.settings.sample_m or sample_m),
                    latitude=np.degrees(np.arctan(_FLATTENING * np.sinh(head["y"] / _RADIUS_M))),
                    longitude=np.degrees(head["x"] / _RADIUS_M),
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


def write_humminbird(
    path: str | Path, batches: Iterable[pa.RecordBatch], header_bytes: int = 67
) -> None:
    """Writes NAME.DAT and its folder. Samples are respaced to eight bits at `SAMPLE_M`."""
    folder, tags = Path(path).with_suffix(""), bytes.fromhex(_TAGS[header_bytes])
    folder.mkdir(exist_ok=True)
    start_s, count, last_ms = None, 0, 0
    with ExitStack() as stack:
        names = (f"B00{beam}.{kind}" for kind in ("SON", "IDX") for beam in (2, 3))
        files = [stack.enter_context((folder / name).open("wb")) for name in names]
        for run in runs(batches):
            start_s = int(run["time_us"][0] // 1_000_000) if start_s is None else start_s
            ms = (run["time_us"] + 500) // 1000 - start_s * 1000
            for side in (side for side, samples in enumerate(run.samples) if samples.size):
                records = _records(run, side, ms, tags)
                offsets = files[side].tell() + records.shape[1] * np.arange(len(run))
                files[side].write(records)
                files[side + 2].write(np.stack([ms, offsets], axis=1).astype(">u4"))
                count, last_ms = count + len(run), int(ms[-1])
    order, size, mark = ("<", 96, 0xC3) if header_bytes == 152 else (">", 64, 0xC1)
    dat = struct.pack(f"{order}B19xI20xII", mark, start_s or 0, count, last_ms)
    Path(path).write_bytes(dat.ljust(size, b"\0"))


def _records(run: Run, side: int, ms: np.ndarray, tags: bytes) -> np.ndarray:
    import cv2

    kind, places = _header(tags)
    count = max(round(float(run[f"{SIDES[side]}_range_m"][0]) / SAMPLE_M), 1)
    stored = np.ascontiguousarray(run.as_bytes(side))
    method = cv2.INTER_AREA if count < stored.shape[1] else cv2.INTER_LINEAR
    slope = np.tan(np.radians(run.known("latitude"))) / _FLATTENING
    head = filled(
        kind,
        len(run),
        number=2 * run["number"] + side,
        ms=ms,
        x=np.round(np.radians(run.known("longitude")) * _RADIUS_M),
        y=np.round(np.arcsinh(slope) * _RADIUS_M),
        heading=np.round(run.heading_deg(0.1) * 10),
        depth=np.round(run.known("altitude_m") * 10),
        beam=_PORT_BEAM + side,
        hertz=run["frequency_khz"] * 1000,
        period_us=_PERIOD_US,
        count=count,
    )
    head[:, : len(MAGIC)], head[:, places] = [*MAGIC], [*tags, _END_TAG]
    return joined(head, cv2.resize(stored, (count, len(run)), interpolation=method))
