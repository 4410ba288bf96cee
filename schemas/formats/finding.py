"""Turns the files, folders and patterns that a user names into a list of recordings."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import UserError
from .humminbird import beam_files, dat_file
from .opening import HEAD_BYTES, recognise
from .storage import LOCAL, Opener, read_at, siblings, split_path
from .waterfall import NAVIGATION_KINDS

# In a folder, a file with one of these endings is reported if it cannot be read.
_RECORDINGS = ("xtf", "jsf", "sl2", "sl3", "svlog", "logdoc", "son", "rsd")
_IMAGES = ("png", "jpg", "jpeg", "tif", "tiff", "bmp", "pgm")
_MAX_DEPTH = 16


def find_recordings(inputs: Sequence[str], opener: Opener = LOCAL) -> list[str]:
    """Each recording once. A file that is named outright is kept, whatever it holds."""
    found: dict[str, str] = {}
    for given in map(str, inputs):
        paths = list(_expand(given, opener))
        if not paths:
            raise UserError(
                f"{given} holds no sonar recordings. Give a folder with XTF, JSF, Humminbird, "
                "Lowrance, svlog or logdoc files in it."
            )
        for path in (_main_file(path, opener) for path in paths):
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
    from .opening import open_recording

    try:
        next(open_recording(path, opener=opener).segments(growing=True), None)
    except UserError as error:
        return "not an archive" not in str(error)
    return True


def _main_file(path: str, opener: Opener) -> str:
    """Any file of a Humminbird recording stands for its .DAT, or else for its first beam."""
    if split_path(path)[2] not in ("son", "idx") or not (beams := beam_files(path, opener)):
        return path
    return dat_file(beams[0], opener) or beams[0]
