"""Turns the files, folders and patterns that a user names into a list of recordings."""

import glob
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from ..errors import UserError
from .humminbird.files import main_file
from .opening import HEAD_BYTES, UNREAD_FORMATS, open_recording, recognise
from .storage import LOCAL, Opener, read_at, siblings, split_path
from .waterfall import NAVIGATION_KINDS

# In a folder, a file with one of these endings is reported if it cannot be read.
_RECORDINGS = ("xtf", "jsf", "sl2", "sl3", "svlog", "logdoc", "son", *UNREAD_FORMATS)
_IMAGES = ("png", "jpg", "jpeg", "tif", "tiff", "bmp", "pgm")
_MAX_DEPTH = 16


def find_recordings(inputs: Sequence[str], opener: Opener = LOCAL) -> list[str]:
    """Each recording once. A file that is named outright is kept, whatever it holds."""
    found: dict[str, str] = {}
    opener = _Remembering(opener)
    for given in map(str, inputs):
        paths = list(_expand(given, opener))
        if not paths:
            raise UserError(
                f"{given} holds no sonar recordings. Give a folder with XTF, JSF, Humminbird, "
                "Lowrance, svlog or logdoc files in it."
            )
        for path in (main_file(path, opener) for path in paths):
            found.setdefault(path if "://" in path else str(Path(path).resolve()), path)
    return list(found.values())


def _expand(given: str, opener: Opener) -> Iterator[str]:
    if "://" in given:
        yield from _search(opener.list(given), opener) if opener.list(given) else [given]
    elif Path(given).is_dir():
        yield from _search(opener.list(given), opener)
    elif Path(given).exists():
        yield given
    elif matches := sorted(glob.glob(given, recursive=True)):  # noqa: PTH207
        images = [match for match in matches if split_path(match)[2] in _IMAGES]
        yield from images if images == matches else _search(matches, opener)
    else:
        raise UserError(f"{given}: no such file or folder. Check the path.")


def _search(entries: list[str], opener: Opener, depth: int = 0) -> Iterator[str]:
    for entry in entries:
        if split_path(entry)[1].startswith((".", "$", "__MACOSX")):
            continue
        if inside := opener.list(entry):
            if depth < _MAX_DEPTH:
                yield from _search(inside, opener, depth + 1)
        elif _is_recording(entry, opener):
            yield entry


def _is_recording(path: str, opener: Opener) -> bool:
    extension = split_path(path)[2]
    if extension in _RECORDINGS:
        return True
    if extension in _IMAGES:
        beside = siblings(path, opener).keys()
        return bool(beside & set(NAVIGATION_KINDS)) and not beside & {"dat", *_RECORDINGS}
    if "://" not in path and not Path(path).is_file():
        return False
    try:
        head = read_at(path, opener, 0, HEAD_BYTES)
    except UserError:
        return False
    if head.startswith(b"PAR1"):
        return _holds_pings(path, opener)
    kind = recognise(head)
    return kind is not None and kind.format != "waterfall"


def _holds_pings(path: str, opener: Opener) -> bool:
    try:
        next(open_recording(path, opener=opener).segments(growing=True), None)
    except UserError as error:
        return "not an archive" not in str(error)
    return True


class _Remembering:
    """Lists each folder once, since every file in it asks who its neighbours are."""

    def __init__(self, opener: Opener) -> None:
        self.open, self.list = opener.open, cache(opener.list)
