"""Recognises a recording by its content and opens it."""

from collections.abc import Iterator

import pyarrow as pa

from ..errors import UserError
from ..settings import Settings
from .archive import ArchiveRecording
from .framing import walk
from .humminbird import HumminbirdRecording
from .humminbird.files import beam_files
from .jsf import JsfRecording
from .lowrance import LowranceRecording
from .omniscan import OmniscanRecording
from .recording import Recording
from .starfish import StarfishRecording
from .storage import LOCAL, Opener, read_at, split_path
from .waterfall import WaterfallRecording
from .xtf import XtfRecording

FORMATS: tuple[type[Recording], ...] = (
    XtfRecording,
    HumminbirdRecording,
    LowranceRecording,
    JsfRecording,
    StarfishRecording,
    OmniscanRecording,
    ArchiveRecording,
    WaterfallRecording,
)
UNREAD_FORMATS = {"rsd": "a Garmin log", "sdf": "a Klein log", "slg": "an old Lowrance log"}
HEAD_BYTES = 4096

_DEFAULTS = Settings()
_OTHER_FILES = {
    b"PK\x03\x04": "a ZIP archive or an Office document",
    b"\xd0\xcf\x11\xe0": "a Word or other Office document",
    b"%PDF": "a PDF document",
    b"\x1f\x8b": "a gzip archive",
    b"version https://git-lfs": "a Git LFS pointer to a file that was not downloaded",
}


def open_recording(path: str, settings: Settings = _DEFAULTS, opener: Opener = LOCAL) -> Recording:
    """Opens a file, or the folder of one recording, reading only its header."""
    path = str(path)
    try:
        head = read_at(path, opener, 0, HEAD_BYTES)
    except UserError:
        if not opener.list(path):
            raise
        return _open_folder(path, settings, opener)
    extension = split_path(path)[2]
    if extension in ("dat", "son", "idx") and not recognise(head) and beam_files(path, opener):
        return HumminbirdRecording(path, settings, opener)
    if kind := recognise(head) or _recognise_midway(read_at(path, opener, 0, 1 << 18)):
        return kind(path, settings, opener)
    if not head:
        raise UserError(f"{path} is empty. Copy it from the sonar again.")
    if extension in UNREAD_FORMATS:
        raise UserError(
            f"{path} is {UNREAD_FORMATS[extension]}, which cannot be read. Export it as XTF."
        )
    raise UserError(
        f"{path} is {_what_else(head)}. Give a side-scan recording: XTF, JSF, Humminbird DAT, "
        "Lowrance SL2 or SL3, svlog, logdoc, or a waterfall image with its navigation."
    )


def read_pings(recording: Recording) -> Iterator[pa.RecordBatch]:
    """Every ping in stored order, a few megabytes at a time."""
    for segment in recording.segments():
        yield recording.read(segment)


def recognise(head: bytes) -> type[Recording] | None:
    return next((kind for kind in FORMATS if head and kind.recognises(head)), None)


def _recognise_midway(data: bytes) -> type[Recording] | None:
    """Formats with no file header can be read even if they begin in mid-record."""
    for kind in (JsfRecording, OmniscanRecording):
        records = walk(kind.framing, data, final=True)
        if len(records) > 4 and 2 * records.damaged_bytes < len(data):
            return kind
    return None


def _open_folder(path: str, settings: Settings, opener: Opener) -> Recording:
    from .finding import find_recordings

    first, *others = find_recordings([path], opener)
    if others:
        raise UserError(f"{path} holds {len(others) + 1} recordings. Name one, such as {first}.")
    return open_recording(first, settings, opener)


def _what_else(head: bytes) -> str:
    for magic, name in _OTHER_FILES.items():
        if head.startswith(magic):
            return name
    if b"\0" in head:
        return "not in a format that swathmap knows"
    if b"GGA," in head or b"RMC," in head:
        return "an NMEA log, which has no sonar data but can be given with --nav"
    return "a text file"
