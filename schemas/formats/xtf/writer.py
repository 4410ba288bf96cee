"""Writes pings as XTF."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...pings import SIDES
from ..writing import Run, calendar, filled, joined, runs
from . import layout as xtf

_ONE_WAY_MPS = 750.0
_FREQUENCIES = 3  # two channels each fill a header of 1024 bytes
_FORMATS = {1: 8, 2: 3, 4: 5}  # by bytes a sample


def write_xtf(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """XTF keeps time to a hundredth of a second, and gain to a power of two."""
    channels: dict[tuple[float, int, bool], int] = {}
    with Path(path).open("wb") as file:
        file.write(_header(channels))
        for run in runs(batches):
            kinds = zip(
                *(run[name].tolist() for name in ("frequency_khz", "sample_bytes", "ground_range")),
                strict=True,
            )
            pairs = np.array([channels.setdefault(kind, len(channels)) for kind in kinds])
            if len(channels) > _FREQUENCIES:
                raise ValueError(f"at most {_FREQUENCIES} kinds of channel fit in one file")
            file.write(_packets(run, pairs).data)
        file.seek(0)
        file.write(_header(channels))


def _header(channels: Iterable[tuple[float, int, bool]]) -> bytes:
    blocks = [
        filled(
            xtf.CHANNEL_INFO,
            2,
            type=[xtf.PORT_CHANNEL, xtf.STARBOARD_CHANNEL],
            correction=xtf.GROUND_RANGE if ground_range else 1,
            unipolar=1,
            sample_bytes=width,
            name=SIDES,
            frequency=frequency_khz,
            sample_format=_FORMATS[width],
        ).tobytes()
        for frequency_khz, width, ground_range in channels
    ]
    head = filled(
        xtf.FILE_HEADER,
        1,
        format=xtf.FILE_FORMAT,
        system=1,
        program="swathmap",
        version="223",
        nav_units=xtf.DEGREES,
        sonar_channels=2 * len(blocks),
    )
    return b"".join([head.tobytes(), *blocks]).ljust(1024, b"\0")


def _packets(run: Run, pairs: np.ndarray) -> np.ndarray:
    parts = []
    for index, (side, samples) in enumerate(zip(SIDES, run.samples, strict=True)):
        if samples.size:
            reach = run[f"{side}_range_m"]
            head = filled(
                xtf.PING_CHANNEL,
                len(run),
                number=2 * pairs + index,
                slant_m=reach,
                ground_m=np.where(run["ground_range"], reach, 0),
                delay_s=run["start_m"] / _ONE_WAY_MPS,
                duration_s=(reach - run["start_m"]) / _ONE_WAY_MPS,
                count=samples.shape[1],
                weight=-np.round(np.log2(run[f"{side}_gain"])),
            )
            parts += [head, samples[:, ::-1] if side == "port" else samples]
    size = xtf.PING.itemsize + sum(part[0].nbytes for part in parts)
    padding = np.zeros((len(run), -size % 64), np.uint8)
    hundredths = (run["time_us"] + 5_000) // 10_000
    head = filled(
        xtf.PING,
        len(run),
        magic=xtf.MAGIC,
        channels=len(parts) // 2,
        length=size + padding.shape[1],
        second=hundredths // 100 % 60,
        hundredths=hundredths % 100,
        number=run["number"],
        sound_mps=_ONE_WAY_MPS,
        y=run.known("latitude"),
        x=run.known("longitude"),
        layback_m=run.known("layback_m"),
        altitude_m=run.known("altitude_m"),
        heading_deg=run.heading_deg(),
        **calendar(hundredths * 10_000),
    )
    return joined(head, *parts, padding)
