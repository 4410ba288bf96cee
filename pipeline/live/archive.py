"""The survey's raw pings as Parquet files, a folder for each vessel."""

import hashlib
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from ...schemas.formats.archive import write_archive
from ...transforms.sonar.windows import BLOCK_US, split_blocks

FOLDER = "pings"


def archive_name(vessel: str, block: int, serial: int) -> str:
    """A path within the survey folder. A vessel's name comes off the wire, so it is tamed."""
    plain = re.sub(r"[^a-z0-9]+", "-", vessel.lower()).strip("-")[:32]
    mark = hashlib.sha256(vessel.encode()).hexdigest()[:8]
    start = datetime.fromtimestamp(block * BLOCK_US // 1_000_000, UTC)
    return f"{FOLDER}/{plain or 'vessel'}-{mark}/{start:%Y%m%dT%H%M%SZ}-{serial}.parquet"


def write_durably(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    """The file appears whole or not at all, and outlasts a power cut once this returns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    try:
        write_archive(draft, batches)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for folder in path.parents[:3]:
        sync_folder(folder)


def read_block(path: Path, block: int) -> list[pa.RecordBatch]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        where = file.schema_arrow.get_field_index("time_us")
        spans = (
            file.metadata.row_group(group).column(where).statistics
            for group in range(file.num_row_groups)
        )
        groups = [k for k, s in enumerate(spans) if s.min // BLOCK_US <= block <= s.max // BLOCK_US]
        batches = file.read_row_groups(groups, use_threads=False).to_batches()
    return [part for batch in batches for index, part in split_blocks(batch) if index == block]


def sync_folder(folder: Path) -> None:
    """Makes new names durable. Windows does so itself, and cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
