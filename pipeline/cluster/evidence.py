"""A run's evidence, pictures included, written where it is made: evidence/SLOT/BOAT-REGION-HASH.

A file is named for its content, so a retry writes the same file again or one that repeats some of
its windows. Readers keep one version of each window.
"""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import apache_beam as beam
import h3
import msgspec

from ...schemas.errors import UserError
from ...schemas.evidence import Evidence
from . import files
from .coders import register_records
from .run import EVIDENCE_FOLDER, Job

_REGION_RESOLUTION = 5
_SLOT_WINDOWS = 150
_FILE_WINDOWS = 50  # the most work that a lost worker takes with it
_NOWHERE = "nowhere"
_READERS = 8

_log = logging.getLogger(__name__)

register_records(Evidence)


class Stored(msgspec.Struct, frozen=True, array_like=True):
    version: tuple[float, float]  # when a streaming job began, and made this; the later stands
    evidence: Evidence


class StoreEvidence(beam.DoFn):
    """Writes evidence, and passes it on without its pictures."""

    def __init__(self, job: Job, launched_s: float | None = None) -> None:
        self.job, self.launched_s = job, launched_s

    def start_bundle(self) -> None:
        self.waiting: list[Stored] = []

    def process(self, evidence: Evidence) -> Iterator[Evidence]:
        _log.debug("Observe ran for %r, on window %d", evidence.vessel, evidence.window)
        # Not event time: after going back to a checkpoint, a job may finish a window earlier.
        version = (self.launched_s, time.time()) if self.launched_s else (0.0, 0.0)
        self.waiting.append(Stored(version, evidence))
        if len(self.waiting) >= _FILE_WINDOWS:
            self.finish_bundle()
        yield evidence.split_images()[0]

    def finish_bundle(self) -> None:
        by_name = defaultdict(list)
        for stored in self.waiting:
            by_name[_prefix(stored.evidence)].append(stored)
        for prefix, some in by_name.items():
            data = msgspec.msgpack.encode(some)
            name = f"{prefix}-{_digest(data)}.msgpack"
            files.write_file(self.job.path(EVIDENCE_FOLDER, name), data)
        self.waiting = []


def stored_between(job: Job, first: int, stop: int, vessels: set[str | None]) -> Iterator[Evidence]:
    """What an earlier try left of some windows. A vessel of None stands for any."""
    boats = {_digest(vessel.encode()) for vessel in vessels if vessel}
    for slot in range(first // _SLOT_WINDOWS, (stop - 1) // _SLOT_WINDOWS + 1):
        found = files.files_under(job.path(EVIDENCE_FOLDER, str(slot)))
        wanted = [path for path in found if None in vessels or _name_parts(path)[0] in boats]
        yield from (s.evidence for s in read_stored(wanted) if first <= s.evidence.window < stop)


def evidence_files(job: Job, is_near: Callable[[float, float], bool] | None = None) -> list[str]:
    """All of them, or those whose region has its centre at a place that `is_near`."""
    found = {path: _name_parts(path)[1] for path in files.files_under(job.path(EVIDENCE_FOLDER))}
    if is_near is None:
        return list(found)
    regions = {cell for cell in {*found.values()} - {_NOWHERE} if is_near(*h3.cell_to_latlng(cell))}
    return [path for path, region in found.items() if region in regions]


def read_stored(paths: Sequence[str]) -> Iterator[Stored]:
    with ThreadPoolExecutor(_READERS) as readers:
        for start in range(0, len(paths), _READERS):
            for some in readers.map(_read, paths[start : start + _READERS]):
                yield from some


def without_older(stored: Iterable[Stored]) -> Iterator[Evidence]:
    """Leaves out a version that a later one has already come before.

    Versions that own different pings are told apart by the survey's store.
    """
    seen: dict[tuple[Any, ...], tuple[float, float]] = {}
    for found in stored:
        key = (found.evidence.vessel, version_name(found.evidence))
        if key not in seen or found.version > seen[key]:
            seen[key] = found.version
            yield found.evidence


def version_name(evidence: Evidence) -> str:
    """The same for versions of a window that own the same pings, and differ in those around."""
    return f"{evidence.window} {evidence.first_us} {evidence.last_us} {evidence.pings}"


def _read(path: str) -> list[Stored]:
    try:
        return msgspec.msgpack.decode(files.read_file(path), type=list[Stored])
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it, and run again.") from error


def _prefix(evidence: Evidence) -> str:
    path, region = evidence.path, _NOWHERE
    if path.latitude:
        region = h3.latlng_to_cell(path.latitude[0], path.longitude[0], _REGION_RESOLUTION)
    return f"{evidence.window // _SLOT_WINDOWS}/{_digest(evidence.vessel.encode())}-{region}"


def _name_parts(path: str) -> list[str]:
    return path.replace("\\", "/").rpartition("/")[2].split("-")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
