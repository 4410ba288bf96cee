"""Tritech StarFish Scanline logs (.logdoc)."""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..pings import SIDES
from ..settings import Settings
from .echoes import MALFORMED, UNKNOWN, calendar_us, echoes, held, in_order, tally
from .framed import FramedRecording, State
from .framing import Framing, Records, gather, layout, marked_by
from .positions import to_degrees, utm_crs
from .storage import Opener, read_at
from .writing import Run, calendar, filled, joined, runs

_TITLE = b"StarfishScanlineLog"
_MAGIC = b"\xff\xff\xff\xff\x01"
_HEADING, _POSITION, _SPEED, _DEPTH, _PING, _ALTITUDE = 0x20, 0x21, 0x22, 0x24, 0x26, 0x29
_BANDS = b"CDEFGHJKLMNPQRSTUVWX"  # UTM's, eight degrees each from 80 south

_RECORD = layout(
    20,
    magic=(0, "S5"),
    type=(5, "u1"),
    year=(6, "<u2"),
    month=(8, "u1"),
    day=(9, "u1"),
    hour=(10, "u1"),
    minute=(11, "u1"),
    ms=(12, "<u2"),
    length=(16, "<u4"),
)
_FIX = layout(26, band=(0, "u1"), zone=(1, "u1"), y=(2, "<f8"), x=(10, "<f8"))
_SIDE = layout(20, range_m=(12, "<f4"), count=(16, "<u4"))
_AROUND = _RECORD.itemsize + 1  # the header and the check byte
_unpack = struct.Struct("<5s3xB7xI").unpack_from


def _measure(data: bytes, position: int) -> int:
    magic, month, length = _unpack(data, position)
    return length + _AROUND if magic == _MAGIC and 1 <= month <= 12 else 0


class StarfishRecording(FramedRecording):
    format = "starfish-logdoc"
    framing = Framing(_RECORD.itemsize, _measure, marked_by(_MAGIC))
    first_byte = 65_664

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(_TITLE)

    def __init__(self, path: str, settings: Settings, opener: Opener) -> None:
        super().__init__(path, settings, opener)
        model = re.search(
            rb"DeviceStarfish(\d+)", read_at(path, opener, 0, 1 << 16).replace(b"\0", b"")
        )
        self.device = f"StarFish {model[1][:8].decode()}" if model else "StarFish"
        self.note("Times are the logging computer's clock, which may not be UTC.")

    def decode(self, streams: Sequence[Records], state: State, skipped: Counter[str]) -> np.ndarray:
        (records,) = streams
        head = records.fields(_RECORD)
        sound = sound_records(records)
        tally(skipped, "records with a wrong checksum", (~sound).sum())
        known = np.isin(head["type"], (_HEADING, _POSITION, _SPEED, _DEPTH, _PING, _ALTITUDE))
        tally(skipped, UNKNOWN, (sound & ~known).sum())

        def of_type(kind: int, size: int) -> np.ndarray:
            return np.flatnonzero(sound & (head["type"] == kind) & (head["length"] >= size))

        pings, fixes = of_type(_PING, 0), of_type(_POSITION, _FIX.itemsize)
        columns = dict(zip(("latitude", "longitude"), self._degrees(records, fixes), strict=True))
        shared = {name: held(fixes, values, pings, state, name) for name, values in columns.items()}
        for name, kind in (("heading_deg", _HEADING), ("altitude_m", _ALTITUDE)):
            which = of_type(kind, 8)
            values = gather(records.data, records.starts[which] + _RECORD.itemsize, "<f8")
            shared[name] = held(which, values, pings, state, name)
        stamp = head.take(pings)
        ms = (stamp["hour"].astype(np.int64) * 60 + stamp["minute"]) * 60_000 + stamp["ms"]
        shared["time_us"] = calendar_us(stamp["year"], stamp["month"], stamp["day"], ms)
        shared["number"] = shared["pulse"] = state.get("pings", 0) + np.arange(len(pings))
        state["pings"] = state.get("pings", 0) + len(pings)
        frequency_khz = 1000 if self.device.startswith("StarFish 99") else 450

        at = records.starts[pings] + _RECORD.itemsize
        end = at + stamp["length"]
        tables = []
        for side in range(len(SIDES)):
            fits = at + _SIDE.itemsize <= end
            about = gather(records.data, np.where(fits, at, 0), _SIDE)
            begin = at + _SIDE.itemsize
            at = begin + about["count"]
            table = echoes(
                len(pings), record=pings, side=side, at=begin, count=about["count"], **shared
            )
            table["range_m"], table["frequency_khz"] = about["range_m"], frequency_khz
            tally(skipped, MALFORMED, (at > end).sum())
            tables.append(table.compress(at <= end))
        return in_order(tables)

    def _degrees(self, records: Records, which: np.ndarray) -> np.ndarray:
        fixes = gather(records.data, records.starts[which] + _RECORD.itemsize, _FIX)
        zones = np.where((fixes["band"] & 0xDF) >= ord("N"), 1, -1) * fixes["zone"]
        zones[(np.abs(zones) > 60) | ~(fixes["x"] > 0)] = 0
        degrees = np.full((2, len(fixes)), np.nan)
        for zone in set(zones.tolist()) - {0}:
            rows = zones == zone
            crs = utm_crs(abs(zone), zone > 0)
            degrees[:, rows] = to_degrees(fixes["x"][rows], fixes["y"][rows], crs, self.path)
        return degrees


def sound_records(records: Records) -> np.ndarray:
    """Which records match their check bytes. The four 0xFF that these leave out cancel anyway."""
    edges = np.stack([records.starts, records.starts + records.lengths - 1], axis=1).ravel()
    values = np.frombuffer(records.data, np.uint8)
    return np.bitwise_xor.reduceat(values, edges)[::2] == values[edges[1::2]]


def write_logdoc(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """The format keeps eight-bit samples from range zero, and no layback."""
    with Path(path).open("wb") as file:
        file.write(_TITLE.ljust(StarfishRecording.first_byte, b"\0"))
        for run in runs(batches):
            sides = [
                part
                for index, side in enumerate(SIDES)
                for part in (
                    filled(
                        _SIDE,
                        len(run),
                        range_m=run.known(f"{side}_range_m"),
                        count=run.samples[index].shape[1],
                    ),
                    run.as_bytes(index),
                )
            ]
            payloads = {
                _POSITION: _fixes(run),
                _HEADING: run.heading_deg().astype("<f8")[:, None],
                _ALTITUDE: run.known("altitude_m").astype("<f8")[:, None],
                _PING: joined(*sides),
            }
            file.write(joined(*(_records(run, *item) for item in payloads.items())).data)


def _fixes(run: Run) -> np.ndarray:
    import pyproj

    latitude, longitude = run.known("latitude"), run.known("longitude")
    zones = np.where(np.isnan(run["latitude"]), 0, (longitude + 180) // 6 % 60 + 1).astype(int)
    x, y = np.zeros((2, len(run)))
    for zone in set(zones.tolist()) - {0}:
        rows = zones == zone
        x[rows], y[rows] = pyproj.Proj(proj="utm", zone=zone)(longitude[rows], latitude[rows])
    band = np.frombuffer(_BANDS, np.uint8)[np.clip((latitude + 80) // 8, 0, 19).astype(int)]
    return filled(_FIX, len(run), band=band, zone=zones, x=x, y=y + 1e7 * (latitude < 0))


def _records(run: Run, kind: int, payload: np.ndarray) -> np.ndarray:
    ms = (run["time_us"] + 500) // 1000
    stamp = calendar(ms * 1000) | {"ms": ms % 60_000}
    head = filled(_RECORD, len(run), magic=_MAGIC, type=kind, length=payload[0].nbytes, **stamp)
    record = joined(head, payload)
    return joined(record, np.bitwise_xor.reduce(record, axis=1, keepdims=True))
