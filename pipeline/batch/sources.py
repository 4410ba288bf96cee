"""Indexes and hashes each recording, and works out which boat made it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...schemas.errors import UserError
from ...schemas.formats import LOCAL, Opener, Recording, Segment, open_recording
from ...schemas.formats.storage import opened
from ...schemas.inputs import Failure, Input
from ...schemas.pings import DEFAULT_VESSEL, by_vessel, column, with_vessel
from ...schemas.settings import Settings
from ...transforms.sonar.plane import Plane

_LONG_SEGMENT_US = 600_000_000
_SAME_BOAT_M = 5.0


class Source(msgspec.Struct, frozen=True):
    input: Input
    segments: list[Segment]


def index_recording(path: str, settings: Settings, opener: Opener = LOCAL) -> Source | Failure:
    try:
        recording = open_recording(path, settings, opener)
        with ThreadPoolExecutor(1) as beside:
            digest = beside.submit(hash_files, tuple(recording.files), opener)
            whole = list(recording.segments())
            segments = [part for segment in whole for part in _tighten(recording, segment)]
        sha256, size = digest.result()
    except UserError as error:
        return Failure(path, str(error))
    found = Input(
        path=path,
        format=recording.format,
        device=recording.device,
        bytes=size,
        sha256=sha256,
        pings=sum(segment.pings for segment in whole),
        first_us=min(segment.first_us for segment in segments),
        last_us=max(segment.last_us for segment in segments),
        skipped=dict(recording.skipped),
        notes=recording.notes,
    )
    return Source(found, segments)


def hash_files(paths: Iterable[str], opener: Opener = LOCAL) -> tuple[str, int]:
    """The SHA-256 and size of some files, one after the other."""
    digest, size = hashlib.sha256(), 0
    for path in paths:
        with opened(path, opener) as file:
            while chunk := file.read(1 << 18):  # small enough to stay in the cache
                digest.update(chunk)
                size += len(chunk)
    return digest.hexdigest(), size


def assign_vessels(
    sources: Iterable[Source],
    settings: Settings,
    opener: Opener = LOCAL,
    vessel: str | None = None,
    earlier: Sequence[Source] = (),
) -> list[Source]:
    """Each distinct recording with its boat. `earlier` sources keep the boats that they have.

    Recordings made at one time and place are one boat's (two frequencies, or a copy in another
    format) and so one pass. Those made at one time in different places are different boats'.
    """
    distinct = {source.input.sha256: source for source in reversed(list(sources))}
    assigned: list[Source] = []
    active = list(earlier)
    for source in sorted(distinct.values(), key=lambda s: (s.input.first_us, s.input.sha256)):
        active = [other for other in active if other.input.last_us >= source.input.first_us]
        if source.input.format != "parquet":  # an archive names its own boats
            name = _boat_of(source, active, vessel or DEFAULT_VESSEL, settings, opener)
            source = replace(source, input=replace(source.input, vessel=name))
        assigned.append(source)
        active.append(source)
    return assigned


def read_segment(
    recording: Recording, segment: Segment, vessel: str | None
) -> Iterator[tuple[str, pa.RecordBatch]]:
    """A segment's pings by boat: `vessel`, or else the boats that the pings name."""
    batch = recording.read(segment)
    time = column(batch, "time_us")
    inside = (time >= segment.first_us) & (time <= segment.last_us)
    batch = batch if inside.all() else batch.take(np.flatnonzero(inside))
    yield from [(vessel, with_vessel(batch, vessel))] if vessel else by_vessel(batch)


def _tighten(recording: Recording, segment: Segment) -> list[Segment]:
    """A segment with a clock jump in it, as one for each time that it really covers."""
    if segment.last_us - segment.first_us <= _LONG_SEGMENT_US:
        return [segment]
    time = np.sort(column(recording.read(segment), "time_us"))
    parts = np.split(time, np.flatnonzero(np.diff(time // _LONG_SEGMENT_US)) + 1)
    return [replace(segment, first_us=int(t[0]), last_us=int(t[-1]), pings=len(t)) for t in parts]


def _boat_of(
    source: Source, others: Iterable[Source], base: str, settings: Settings, opener: Opener
) -> str:
    elsewhere = set()
    for other in others:
        for name, metres in _separations(source, other, settings, opener):
            if metres <= _SAME_BOAT_M:
                return name
            elsewhere.add(name)
    names = (base, *(f"{base}-{number}" for number in range(2, len(elsewhere) + 2)))
    return next(name for name in names if name not in elsewhere)


def _separations(
    source: Source, other: Source, settings: Settings, opener: Opener
) -> Iterator[tuple[str, float]]:
    """How far each of the other's boats was from this one, at a time that they share."""
    pairs = (
        (mine, theirs)
        for mine in source.segments
        if mine.fixes
        and mine.first_us < other.input.last_us
        and mine.last_us > other.input.first_us
        for theirs in other.segments
        if theirs.fixes and mine.first_us < theirs.last_us and theirs.first_us < mine.last_us
    )
    for mine, theirs in pairs:
        own = _fixes(open_recording(source.input.path, settings, opener).read(mine))
        recording = open_recording(other.input.path, settings, opener)
        compared = False
        for name, batch in read_segment(recording, theirs, other.input.vessel):
            time, latitude, longitude = _fixes(batch)
            shared = (time >= own[0].min(initial=2**62)) & (time <= own[0].max(initial=0))
            if shared.any():
                plane = Plane(own[1][0], own[2][0])
                here = np.interp(time[shared], own[0], plane.points(own[1], own[2]))
                there = plane.points(latitude[shared], longitude[shared])
                compared = True
                yield name, float(np.median(np.abs(here - there)))
        if compared:
            return


def _fixes(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, latitude, longitude = (column(batch, n) for n in ("time_us", "latitude", "longitude"))
    order = np.argsort(time)
    order = order[np.isfinite(latitude + longitude)[order]]
    return time[order], latitude[order], longitude[order]
