"""Gives the readers Beam's file systems, where each listing and each opening is a request."""

import io
import threading
from collections import OrderedDict, defaultdict
from glob import escape, has_magic
from typing import Any, BinaryIO, Self, cast

from apache_beam.io.filesystem import FileMetadata

from ...schemas.formats import LOCAL
from .choice import is_url
from .files import files_under, match, open_file

_OPEN_FILES = 8
_BUFFER_BYTES = 2**20  # Beam's own 16 MB would be fetched for every look at a header


class BeamOpener:
    """An `Opener` for one task. It remembers listings, and keeps files open for each thread."""

    def __init__(self) -> None:
        self._entries: dict[str, set[str]] = {}
        self._files: dict[str, FileMetadata] = {}
        self._open: dict[int, OrderedDict[str, BinaryIO]] = defaultdict(OrderedDict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            for file in self._open.popitem()[1].values():
                file.close()

    def open(self, path: str) -> BinaryIO:
        if not is_url(path):
            return LOCAL.open(path)
        return cast(BinaryIO, io.BufferedReader(_Cursor(self, path)))

    def shared_file(self, path: str) -> BinaryIO:
        held = self._open[threading.get_ident()]
        if path not in held:
            file = open_file(path)
            if isinstance(file, io.BufferedReader):
                file = io.BufferedReader(file.detach(), _BUFFER_BYTES)
            held[path] = file
            if len(held) > _OPEN_FILES:
                held.popitem(last=False)[1].close()
        held.move_to_end(path)
        return held[path]

    def describe(self, path: str) -> FileMetadata | None:
        if path not in self._files:
            self._files |= match(escape(path))
        return self._files.get(path)

    def list(self, folder: str) -> list[str]:
        """A folder's entries or, for a URL with wildcards, the files that it matches."""
        if not is_url(folder):
            return LOCAL.list(folder)
        folder = folder.rstrip("/")
        if folder not in self._entries and folder not in self._files:
            self._learn(folder)
        return sorted(self._entries.get(folder, ()))

    def _learn(self, folder: str) -> None:
        """Object stores list a whole tree at once, which answers for every folder in it."""
        found = files_under(folder)
        self._entries[folder] = set()
        for path in found:
            while path != folder:
                parent = path.rpartition("/")[0]
                self._entries.setdefault(parent, set()).add(path)
                path = parent
        if not found and has_magic(folder) and not self.describe(folder):
            found = match(folder)
            self._entries[folder] = set(found)
        self._files |= found


class _Cursor(io.RawIOBase):
    """A reader's own position in a file that stays open when the reader has finished."""

    def __init__(self, opener: BeamOpener, path: str) -> None:
        self._opener, self._path, self._position = opener, path, 0
        opener.shared_file(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._opener.shared_file(self._path).seek(0, io.SEEK_END)
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        file = self._opener.shared_file(self._path)
        file.seek(self._position)
        data = file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
