"""Pings in Parquet, exactly as they travel: the archive of a live survey."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import UserError
from ..pings import (
    NUMERIC_COLUMNS,
    PING_SCHEMA,
    SIDES,
    column,
    ping_batch,
)
from ..validity import drop_invalid
from .echoes import tally
from .framed import SEGMENT_BYTES
from .recording import Recording, Segment, segment_of
from .storage import opened

MAX_GROUP_BYTES = 256 << 20


def write_archive(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """Each row group is one segment. Speckle does not compress, so samples are stored plain."""
    import pyarrow.parquet as pq

    numbers = list(NUMERIC_COLUMNS)
    with pq.ParquetWriter(
        str(path),
        PING_SCHEMA,
        compression=dict.fromkeys(numbers, "zstd") | dict.fromkeys(("vessel", *SIDES), "none"),
        use_dictionary=["vessel"],
        write_statistics=["time_us"],
        write_page_checksum=True,
    ) as writer:
        for group in _groups(batches):
            writer.write_table(pa.Table.from_batches(group))


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, size = [], 0
    for batch in filter(len, batches):
        step = max(len(batch) * SEGMENT_BYTES // batch.nbytes, 1)
        for start in range(0, len(batch), step):
            group.append(batch.slice(start, step))
            size += group[-1].nbytes
            if 2 * size >= SEGMENT_BYTES:
                yield group
                group, size = [], 0
    if group:
        yield group


class ArchiveRecording(Recording):
    format, device = "parquet", "swathmap ping archive"
    needs_positions = False  # one file is only a slice of a survey
    _metadata: Any = None
    _latest: tuple[Segment, pa.RecordBatch] | None = None

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(b"PAR1")

    def index(self, after: Segment | None, growing: bool) -> Iterator[Segment]:
        with self._parquet() as parquet:
            groups = parquet.num_row_groups
        for group in range(0 if after is None else after.locator + 1, groups):
            if len(batch := self._group(group, self.skipped)):
                segment = segment_of(column(batch, "time_us"), column(batch, "latitude"), group)
                self._latest = segment, batch
                yield segment

    def read(self, segment: Segment) -> pa.RecordBatch:
        if self._latest is not None and self._latest[0] is segment:
            return self._latest[1]
        return self._group(segment.locator, Counter())

    @contextmanager
    def _parquet(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with opened(self.path, self.opener) as file:
            try:
                parquet = pq.ParquetFile(
                    file, metadata=self._metadata, page_checksum_verification=True
                )
                is_pings = parquet.schema_arrow.equals(PING_SCHEMA)
            except (pa.ArrowException, OSError, ValueError) as error:
                raise UserError(
                    f"{self.path} is a cut-off or damaged Parquet file. Copy it again."
                ) from error
            if not is_pings:
                raise UserError(f"{self.path} is a Parquet table, but not an archive of pings.")
            self._metadata = parquet.metadata
            yield parquet

    def _bounded(self, parquet: Any, group: int) -> list[pa.RecordBatch]:
        """A row group in steps, since one stored value may stand for any number of rows."""
        about = parquet.metadata.row_group(group)
        # Asking for a column's own size would abort the process if the footer is damaged.
        step = int(np.clip(MAX_GROUP_BYTES // max(about.total_byte_size, 1), 1, 1 << 16))
        batches, size = [], 0
        if about.total_byte_size <= MAX_GROUP_BYTES:
            for batch in parquet.iter_batches(step, row_groups=[group], use_threads=False):
                batches.append(batch)
                if (size := size + batch.nbytes) > MAX_GROUP_BYTES:
                    break
            else:
                return batches
        raise UserError(
            f"{self.path} has a row group over the limit of {MAX_GROUP_BYTES >> 20} MB. "
            "Write it again with smaller row groups."
        )

    def _group(self, group: int, skipped: Counter[str]) -> pa.RecordBatch:
        with self._parquet() as parquet:
            about = parquet.metadata.row_group(group)
            try:
                batch = pa.concat_batches(self._bounded(parquet, group))
                batch.validate(full=True)
            except (pa.ArrowException, OSError):
                tally(skipped, "pings in damaged row groups", max(about.num_rows, 0))
                return ping_batch(time_us=np.zeros(0, np.int64))
        if any(array.null_count for array in batch.columns):
            raise UserError(f"{self.path} has null values. Write NaN for an unknown number.")
        batch, dropped = drop_invalid(batch)
        skipped.update(dropped)
        for name, values in self.steered(column(batch, "time_us"), {}).items():
            place = PING_SCHEMA.get_field_index(name)
            batch = batch.set_column(place, name, pa.array(values, PING_SCHEMA.field(name).type))
        return batch
