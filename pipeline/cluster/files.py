"""Files on any of Beam's file systems: local, gs://, s3://, azfs:// and hdfs://."""

import atexit
import logging
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from glob import escape
from pathlib import Path
from typing import BinaryIO

from apache_beam.io.filesystem import CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems

from ...schemas.errors import UserError
from .choice import is_url

DRAFT_SUFFIX = ".draft"


def absolute(place: str) -> str:
    """The name by which a worker, whose working folder is elsewhere, finds a place."""
    return place.rstrip("/") if is_url(place) else str(Path(place).absolute())


def open_file(path: str) -> BinaryIO:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def read_file(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


@contextmanager
def creating(path: str) -> Iterator[BinaryIO]:
    """A file of which a killed worker leaves nothing, and that two may write at once."""
    if is_url(path):  # an object appears when it is closed
        with FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file:
            yield file
        return
    # The leading dot hides a killed worker's draft from readers of a Parquet folder.
    draft = Path(path).with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: str, data: bytes) -> None:
    with creating(path) as file:
        file.write(data)


def exists(path: str) -> bool:
    return FileSystems.exists(path)


def match(pattern: str, limit: int | None = None) -> dict[str, FileMetadata]:
    """The files that a glob matches, in order of name."""
    (result,) = FileSystems.match([pattern], [limit])
    found = sorted(result.metadata_list, key=lambda file: file.path)
    return {file.path: file for file in found if not file.path.endswith(("/", DRAFT_SUFFIX))}


def files_under(folder: str, limit: int | None = None) -> dict[str, FileMetadata]:
    return match(f"{escape(folder)}/**", limit)


@cache
def local_copy(path: str) -> str:
    """A small file, such as a model, where code that knows no URLs can open it."""
    if not is_url(path):
        return path
    folder = tempfile.mkdtemp(prefix="swathmap-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, path.rpartition("/")[2])
    copy.write_bytes(read_file(path))
    return str(copy)


@contextmanager
def reaching(place: str) -> Iterator[None]:
    """For the launcher: a store that cannot be reached is the user's to mend, and at once."""
    retries = logging.getLogger("apache_beam.utils.retry")
    retries.addFilter(_give_up)
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each store's client has errors of its own
        causes = getattr(error, "exception_details", None) or {place: error}
        extras = " gs:// needs swathmap's gcp extra, and s3:// its aws extra." * is_url(place)
        raise UserError(
            f"{place} cannot be reached: {next(iter(causes.values()))}. Check the name and the "
            f"right to use it.{extras}"
        ) from error
    finally:
        retries.removeFilter(_give_up)


def _give_up(_: logging.LogRecord) -> bool:
    """Beam would retry missing credentials for hours. It has no setting, but it logs each try."""
    raise sys.exception() or OSError("no answer")
