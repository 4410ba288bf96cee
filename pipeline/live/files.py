"""Pings from recordings, read on from wherever an earlier run stopped."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa

from ...schemas.errors import UserError
from ...schemas.formats import Recording, Segment, find_recordings, open_recording
from ...schemas.inputs import Failure
from ...schemas.pings import DEFAULT_VESSEL, SIDES, with_vessel
from ...schemas.settings import Settings
from ..batch.sources import assign_vessels, index_recording
from .notices import say
from .sources import STEP_S, Delivery, Source, delivered, paced

_FRESH_S = 2.0  # a file saved this recently may be unfinished
QUIET_S = 10.0  # a file that has stopped growing for this long is read to its end


class _Place(msgspec.Struct):
    segment: Segment | None = None  # the last one delivered
    ended_at_bytes: int | None = None


class File:
    """A recording, and how far it has been read."""

    def __init__(self, path: str, settings: Settings) -> None:
        self.path = path
        self.recording: Recording = open_recording(path, settings)
        self.size_bytes, self.changed_at = self._size(), time.monotonic()
        self._inode = Path(path).stat().st_ino
        self.vessel: str | None = None
        self.place = _Place()
        self._counted = Counter[str]()
        first = next(self.recording.segments(growing=True), None) or next(self.recording.segments())
        self.first_us = first.first_us
        self.mark = _mark(self.recording.read(first))
        self.recording = open_recording(path, settings)  # lets go of what was decoded
        self.key = f"{Path(path).resolve()} {self.mark}"

    @property
    def name(self) -> str:
        """For a boat that was given none: the same for every copy of this file, and no other."""
        stem = "".join(filter(str.isprintable, Path(self.path).stem))
        return f"{stem[:40]}-{self.mark[:6]}"

    def resume(self, places: Mapping[str, bytes]) -> None:
        if saved := places.get(f"{self.key} {self.vessel}"):
            self.place = msgspec.msgpack.decode(saved, type=_Place)

    def age_s(self) -> float:
        return abs(time.time() - max(Path(file).stat().st_mtime for file in self.recording.files))

    def is_quiet(self) -> bool:
        return time.monotonic() - self.changed_at > QUIET_S

    def has_grown(self) -> bool:
        before, self.size_bytes = self.size_bytes, self._size()
        if self.size_bytes < before or Path(self.path).stat().st_ino != self._inode:
            raise UserError(f"{self.path} was replaced while it was read. Run the command again.")
        if self.size_bytes > before:
            self.changed_at = time.monotonic()
        return self.size_bytes > before

    def read_on(self) -> Iterator[Delivery]:
        """The whole records that have not been delivered yet."""
        for segment in self.recording.segments(self.place.segment, growing=True):
            self.place = _Place(segment)
            yield self._deliver(segment)

    def read_end(self) -> Iterator[Delivery]:
        """What is left once the file is taken to be whole. If it grows, this is read again."""
        if self.place.ended_at_bytes != self.size_bytes:
            for segment in self.recording.segments(self.place.segment):
                yield self._deliver(segment)
            self.place.ended_at_bytes = self.size_bytes
            yield self._deliver(None)

    def _deliver(self, segment: Segment | None) -> Delivery:
        batches = []
        if segment:
            batch = self.recording.read(segment)
            batches = delivered(with_vessel(batch, self.vessel) if self.vessel else batch).batches
        skipped = self.recording.skipped - self._counted
        self._counted += skipped
        place = {f"{self.key} {self.vessel}": msgspec.msgpack.encode(self.place)}
        return Delivery(batches, place, skipped)

    def _size(self) -> int:
        return sum(Path(file).stat().st_size for file in self.recording.files)


def recordings(
    inputs: Sequence[str], settings: Settings, vessel: str | None, speed: float | None
) -> Source:
    """Each recording to its end, oldest first. They are opened now, so a mistake shows at once."""
    paths = find_recordings(inputs)
    boats = _assign_boats(paths, settings) if len(paths) > 1 else {paths[0]: DEFAULT_VESSEL}
    files = [File(path, settings) for path in boats]
    if len(paths) == 1 and not any(segment.fixes for segment in files[0].recording.segments()):
        raise UserError(f"{paths[0]} has no positions. Give the boat's track with --nav FILE.")
    names: dict[str | None, str] = {}
    for file in files:
        boat = boats[file.path]
        if file.recording.format == "parquet":
            file.vessel = vessel
        elif vessel and boat:
            file.vessel = vessel + boat.removeprefix(DEFAULT_VESSEL)
        else:
            file.vessel = names.setdefault(boat, file.name)

    def read(places: Mapping[str, bytes]) -> Iterator[Delivery]:
        while files:
            file = files.pop(0)
            file.resume(places)
            try:
                yield from _to_its_end(file)
            except OSError as error:
                raise UserError(f"{file.path}: {error.strerror}. Was it moved?") from error

    return lambda places: paced(read(places), speed)


def _assign_boats(paths: list[str], settings: Settings) -> dict[str, str | None]:
    """The readable recordings in time order, shared among boats just as `process` does it."""
    indexed = []
    for found in (index_recording(path, settings) for path in paths):
        if isinstance(found, Failure):
            say(f"Skipped {found.message}")
        else:
            indexed.append(found)
    if not indexed:
        raise UserError(f"None of the {len(paths)} recordings can be read.")
    return {each.input.path: each.input.vessel for each in assign_vessels(indexed, settings)}


def _to_its_end(file: File) -> Iterator[Delivery]:
    yield from file.read_on()
    growing = False
    while True:
        if file.has_grown():
            if not growing:
                say(f"{file.path} is still being written, and is followed until it stops.")
            growing = True
            yield from file.read_on()
        elif file.is_quiet() or not (growing or file.age_s() < _FRESH_S):
            break
        time.sleep(STEP_S)
        yield Delivery(unread=1)
    yield from file.read_end()
    for note in file.recording.notes:
        say(f"{file.path}: {note}")


def _mark(batch: pa.RecordBatch) -> str:
    """A digest of a recording's first ping."""
    digest = hashlib.sha256(str(batch.column("time_us")[0].as_py()).encode())
    digest.update(next(filter(None, (batch.column(side)[0].as_py() for side in SIDES)), b""))
    return digest.hexdigest()[:16]
