"""Where recordings are kept. Readers touch bytes only through an `Opener`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from ..errors import UserError


class Opener(Protocol):
    def open(self, path: str) -> BinaryIO:
        """A seekable binary file. Raises OSError where there is none."""

    def list(self, folder: str) -> list[str]:
        """The full paths of a folder's entries, or nothing if it is not a folder."""


class LocalFiles:
    def open(self, path: str) -> BinaryIO:
        return Path(path).open("rb")

    def list(self, folder: str) -> list[str]:
        found = Path(folder)
        return sorted(map(str, found.iterdir())) if found.is_dir() else []


LOCAL = LocalFiles()


@contextmanager
def opened(path: str, opener: Opener) -> Iterator[BinaryIO]:
    try:
        with opener.open(path) as file:
            yield file
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"{path} cannot be read: {cause}. Check the path.") from error


def read_at(path: str, opener: Opener, offset: int, size: int) -> bytes:
    with opened(path, opener) as file:
        file.seek(offset)
        return file.read(size)


def file_size(path: str, opener: Opener) -> int:
    with opened(path, opener) as file:
        file.seek(0, os.SEEK_END)
        return file.tell()


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def split_path(path: str) -> tuple[str, str, str]:
    """Folder, stem and lower-case extension. Unlike `Path`, this keeps the `//` of a URL."""
    name = file_name(path)
    folder = path.rstrip("/\\").removesuffix(name)
    stem, dot, extension = name.rpartition(".")
    return (folder or ".", stem, extension.lower()) if dot and stem else (folder or ".", name, "")


def siblings(path: str, opener: Opener) -> dict[str, str]:
    """Entries beside a file or folder that share its stem in any letter case, by extension."""
    folder, stem, _ = split_path(path)
    likely = [entry for entry in opener.list(folder) if stem.lower() in entry.lower()]
    parts = ((entry, *split_path(entry)[1:]) for entry in likely)
    return {extension: entry for entry, name, extension in parts if name.lower() == stem.lower()}
