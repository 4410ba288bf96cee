"""Writes pings as a Humminbird recording."""

import struct
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...pings import SIDES
from ..writing import Run, filled, joined, runs
from .records import (
    END_TAG,
    FLATTENING,
    MAGIC,
    PERIOD_US,
    PORT_BEAM,
    RADIUS_M,
    SAMPLE_M,
    header_layout,
)

_TAGS = {  # by the length of the header
    67: "80818283848587 505192535495 5657 a0",
    72: "8081828384858687 505192535495 5657 a0",
    152: "8081828384858687 88898a8b8c8d8e8f 505192535495 5657 98999a9b9c9d9e9f a0",
}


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
                files[side].write(records.data)
                files[side + 2].write(np.stack([ms, offsets], axis=1).astype(">u4").tobytes())
                count, last_ms = count + len(run), int(ms[-1])
    order, size, mark = ("<", 96, b"\xc3\1") if header_bytes == 152 else (">", 64, b"\xc1\0")
    dat = struct.pack(f"{order}2s18xI20xII", mark, start_s or 0, count, last_ms)
    Path(path).write_bytes(dat.ljust(size, b"\0"))


def _records(run: Run, side: int, ms: np.ndarray, tags: bytes) -> np.ndarray:
    import cv2

    kind, places = header_layout(tags)
    count = max(round(float(run[f"{SIDES[side]}_range_m"][0]) / SAMPLE_M), 1)
    stored = np.ascontiguousarray(run.as_bytes(side))
    method = cv2.INTER_AREA if count < stored.shape[1] else cv2.INTER_LINEAR
    slope = np.tan(np.radians(run.known("latitude"))) / FLATTENING
    head = filled(
        kind,
        len(run),
        number=2 * run["number"] + side,
        ms=ms,
        x=np.round(np.radians(run.known("longitude")) * RADIUS_M),
        y=np.round(np.arcsinh(slope) * RADIUS_M),
        heading=np.round(run.heading_deg(0.1) * 10),
        depth=np.round(run.known("altitude_m") * 10),
        beam=PORT_BEAM + side,
        hertz=run["frequency_khz"] * 1000,
        period_us=PERIOD_US,
        count=count,
    )
    head[:, : len(MAGIC)], head[:, places] = [*MAGIC], [*tags, END_TAG]
    return joined(head, cv2.resize(stored, (count, len(run)), interpolation=method))
