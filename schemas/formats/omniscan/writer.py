"""Writes pings as Omniscan packets."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from ...pings import SIDES
from ..writing import Run, filled, joined, runs
from . import packets

_SPAN_DB = 90.0


def write_svlog(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """The format keeps neither altitude nor layback."""
    with Path(path).open("wb") as file:
        file.writelines(omniscan_packets(batches))


def omniscan_packets(batches: Iterable[pa.RecordBatch], logged: bool = True) -> Iterator[bytes]:
    """The packets of each ping. Unless `logged`, a bare device's: no session and no positions."""
    start_ms, last = None, None
    for run in runs(batches):
        ms = (run["time_us"] + 500) // 1000
        lead = b""
        if start_ms is None:
            start_ms = int(ms[0])
            lead = _session(start_ms)
        uptimes = ms - start_ms
        sides = [side for side, samples in enumerate(run.samples) if samples.size]
        profiles = joined(*(_profiles(run, side, uptimes) for side in sides))
        heading = np.where(np.isnan(run["heading_deg"]), 65_535, run.heading_deg(0.01) * 100)
        fixes = np.stack([run.known("latitude") * 1e7, run.known("longitude") * 1e7, heading], 1)
        for fix, uptime, row in zip(
            fixes.round().tolist(), uptimes.tolist(), profiles, strict=True
        ):
            if fix != last:
                lead, last = lead + _position(uptime, *map(int, fix)), fix
            yield lead * logged + row.tobytes()
            lead = b""


def _session(start_ms: int) -> bytes:
    start = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=start_ms)
    about = {"timestamp": start.isoformat(), "session_uptime": 0.0, "process_uptime": 0.0}
    return packets.packet(packets.SESSION, msgspec.json.encode(about))


def _position(uptime_ms: int, lat: int, lon: int, hdg: int) -> bytes:
    message = {"type": "GLOBAL_POSITION_INT", "time_boot_ms": uptime_ms}
    message |= {"lat": lat, "lon": lon, "hdg": hdg}
    header = {"system_id": 1, "component_id": 1, "sequence": 0}
    return packets.packet(
        packets.MAVLINK, msgspec.json.encode({"header": header, "message": message})
    )


def _profiles(run: Run, side: int, uptimes: np.ndarray) -> np.ndarray:
    echo = run.samples[side] * run[f"{SIDES[side]}_gain"][:, None]
    db = 20 * np.log10(np.maximum(echo, 1e-9))
    max_db = db.max(axis=1)
    levels = np.clip((db - max_db[:, None]) / _SPAN_DB + 1, 0, 1) * 65_535
    size = packets.PROFILE_HEADER.itemsize - packets.HEADER.itemsize + 2 * db.shape[1]
    if size > 0xFFFF:
        raise ValueError("too many samples for one Omniscan packet")
    head = filled(
        packets.PROFILE_HEADER,
        len(run),
        magic=packets.MAGIC,
        size=size,
        id=packets.PROFILE,
        source=side + 1,
        number=run["number"],
        start_mm=np.round(run["start_m"] * 1000),
        length_mm=np.round((run[f"{SIDES[side]}_range_m"] - run["start_m"]) * 1000),
        ms=uptimes,
        hertz=run["frequency_khz"] * 1000,
        count=db.shape[1],
        sound_dmps=15_000,
        channel=side,
        max_db=max_db,
        min_db=max_db - _SPAN_DB,
        facing_deg=90 if side else -90,
        heading_deg=run.heading_deg(),
    )
    body = joined(head, np.round(levels).astype("<u2"))
    return joined(body, body.sum(axis=1, dtype="<u2", keepdims=True))
