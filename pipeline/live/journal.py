"""Every ping that the station has taken in, and the checkpoint that says how far it got.

Pings are appended to files in journal/ and later rolled into the Parquet archive. The store holds
an index of both. Bytes reach the disk before the index names them, and leave it only after the
index has stopped naming them, so a power cut at any moment leaves the last checkpoint whole.
"""

import itertools
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import pyarrow as pa

from ...schemas.pings import PING_SCHEMA
from ...transforms.sonar.windows import merge_block
from ..survey.store import Store
from .archive import archive_name, read_block, sync_folder, write_durably
from .sources import Delivery

FOLDER = "journal"
SEGMENT_BYTES = 64 * 2**20
ROLL_BYTES = 32 * 2**20  # a vessel's pings go to the archive at this size
ROLL_AFTER_S = 300.0  # or at this age

_TABLES = """
CREATE TABLE IF NOT EXISTS journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT, vessel TEXT NOT NULL, block INTEGER NOT NULL,
    segment INTEGER NOT NULL, start INTEGER NOT NULL, size INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS journal_by_block ON journal (vessel, block);
CREATE TABLE IF NOT EXISTS archived (
    vessel TEXT, block INTEGER, file TEXT, PRIMARY KEY (vessel, block, file)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS open_windows (vessel TEXT NOT NULL, window INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS places (key TEXT PRIMARY KEY, place BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS rejections (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL, value BLOB NOT NULL
);
"""

Key = tuple[str, int]  # a vessel, and the index of a block or of a window


class _Part(NamedTuple):
    segment: int
    start: int
    size: int


class _Roll(NamedTuple):
    vessel: str
    last_id: int
    blocks: list[int]
    file: str
    written: Future[None]


class Journal:
    def __init__(self, store: Store) -> None:
        self._store, self._db = store, store.db
        self._db.executescript(_TABLES)
        self._db.execute("PRAGMA synchronous = FULL")
        self._folder = store.folder / FOLDER
        self._file: BinaryIO | None = None
        (self._segment,) = self._db.execute(
            "SELECT coalesce(max(segment), 0) FROM journal"
        ).fetchone()
        self._new: defaultdict[Key, list[_Part]] = defaultdict(list)
        self._notes = Delivery()
        self._open = set(self._db.execute("SELECT vessel, window FROM open_windows"))
        sizes = self._db.execute("SELECT vessel, sum(size) FROM journal GROUP BY vessel")
        self._held_bytes = Counter[str](dict(sizes))
        self._held_since = dict.fromkeys(self._held_bytes, time.monotonic())
        self._roller = ThreadPoolExecutor(1, "archive")
        self._roll: _Roll | None = None

    def places(self) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT key, place FROM places"))

    def open_windows(self) -> list[Key]:
        return sorted(self._open)

    def append(self, key: Key, part: pa.RecordBatch) -> None:
        file = self._file if self._file and self._file.tell() < SEGMENT_BYTES else self._next_file()
        data, start = part.serialize(), file.tell()
        file.write(data)
        self._new[key].append(_Part(self._segment, start, data.size))

    def note(self, delivery: Delivery) -> None:
        """Keeps all of a delivery but its pings for the next checkpoint."""
        self._notes.places |= delivery.places
        self._notes.skipped.update(delivery.skipped)
        self._notes.rejections += delivery.rejections

    def read(self, key: Key) -> list[pa.RecordBatch]:
        """All that is held of a block, in parts that may repeat pings."""
        where, found = "WHERE vessel = ? AND block = ?", []
        for (file,) in self._db.execute(f"SELECT file FROM archived {where}", key).fetchall():
            try:
                found += read_block(self._store.folder / file, key[1])
            except (OSError, pa.ArrowException):
                self._notes.skipped["archived blocks that could not be read back"] += 1
        rows = self._db.execute(f"SELECT segment, start, size FROM journal {where}", key).fetchall()
        if self._file:
            self._file.flush()
        return [*found, *_load(self._folder, [*map(_Part._make, rows), *self._new.get(key, ())])]

    def checkpoint(self, open_windows: set[Key]) -> None:
        """Commits the pings, the source's place and the windows still to be mapped, as one."""
        if not (self._new or open_windows != self._open or self._notes != Delivery()):
            return
        if self._new:
            self._sync()
        rows = [(*key, *part) for key, parts in self._new.items() for part in parts]
        many = self._db.executemany
        with self._store.transaction():
            many("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", sorted(rows, key=_position))
            self._db.execute("DELETE FROM open_windows")
            many("INSERT INTO open_windows VALUES (?, ?)", open_windows)
            many("INSERT OR REPLACE INTO places VALUES (?, ?)", self._notes.places.items())
            rejected = ((r.key, msgspec.json.encode(r)) for r in self._notes.rejections)
            many("INSERT INTO rejections VALUES (NULL, ?, ?)", rejected)
            self._store.count(self._notes.skipped)
        for vessel, *_, size in rows:
            self._held_bytes[vessel] += size
            self._held_since.setdefault(vessel, time.monotonic())
        self._new.clear()
        self._notes, self._open = Delivery(), open_windows

    def roll(self) -> None:
        """Moves one vessel's pings toward the archive if they are due, without waiting."""
        if self._roll and not self._roll.written.done():
            return
        self._finish_roll()
        stale = time.monotonic() - ROLL_AFTER_S
        for vessel, since in self._held_since.items():
            if self._held_bytes[vessel] >= ROLL_BYTES or since < stale:
                self._start_roll(vessel)
                return

    def roll_all(self) -> None:
        """After the last checkpoint, leaves every ping in the archive and no journal."""
        self._finish_roll()
        self._close_file()
        for vessel in list(self._held_since):
            self._start_roll(vessel)
            self._finish_roll()
        if self._folder.exists():
            self._drop_segments()
            if not any(self._folder.iterdir()):
                self._folder.rmdir()

    def close(self) -> None:
        self._roller.shutdown()
        self._close_file()

    def _start_roll(self, vessel: str) -> None:
        last_id, blocks, file = _held(self._store, vessel)
        merged = _merged(self._folder, blocks)
        written = self._roller.submit(write_durably, self._store.folder / file, merged)
        self._roll = _Roll(vessel, last_id, list(blocks), file, written)
        del self._held_bytes[vessel], self._held_since[vessel]

    def _finish_roll(self) -> None:
        if not (roll := self._roll):
            return
        roll.written.result()
        with self._store.transaction():
            rows = ((roll.vessel, block, roll.file) for block in roll.blocks)
            self._db.executemany("INSERT OR IGNORE INTO archived VALUES (?, ?, ?)", rows)
            self._db.execute("DELETE FROM journal WHERE vessel = ? AND id <= ?", roll[:2])
        self._roll = None
        self._drop_segments()

    def _drop_segments(self) -> None:
        needed = [
            *self._db.execute("SELECT segment FROM journal ORDER BY id LIMIT 1"),
            *(parts[0] for parts in self._new.values()),
            *([(self._segment,)] if self._file else []),
        ]
        oldest = min((row[0] for row in needed), default=None)
        for path in self._folder.glob("[0-9]*.arrows"):
            if oldest is None or int(path.stem) < oldest:
                path.unlink()

    def _next_file(self) -> BinaryIO:
        self._sync()
        self._close_file()
        self._segment += 1
        self._folder.mkdir(exist_ok=True)
        self._file = _segment_path(self._folder, self._segment).open("wb")
        sync_folder(self._folder)
        sync_folder(self._folder.parent)
        return self._file

    def _sync(self) -> None:
        if self._file:
            self._file.flush()
            os.fsync(self._file.fileno())

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def copy_unarchived(folder: Path, to: Path) -> bool:
    """Writes, as archives under `to`, what a running or killed station has not yet archived."""
    if not (folder / FOLDER).is_dir():
        return False
    with Store(folder) as store:
        store.db.execute("BEGIN")
        vessels = store.db.execute("SELECT DISTINCT vessel FROM journal").fetchall()
        for (vessel,) in vessels:
            _, blocks, file = _held(store, vessel)
            write_durably(to / file, _merged(folder / FOLDER, blocks))
    return bool(vessels)


def _held(store: Store, vessel: str) -> tuple[int, dict[int, list[_Part]], str]:
    """A vessel's newest row in the journal, its parts by block, and their name in the archive."""
    rows = store.db.execute(
        "SELECT block, id, segment, start, size FROM journal WHERE vessel = ? ORDER BY block, id",
        (vessel,),
    ).fetchall()
    blocks = {
        block: [_Part(*row[2:]) for row in group]
        for block, group in itertools.groupby(rows, lambda row: row[0])
    }
    # Named by its oldest row, so a roll that a crash left unrecorded is written over.
    file = archive_name(vessel, *min(rows, key=lambda row: row[1])[:2])
    return max(row[1] for row in rows), blocks, file


def _merged(folder: Path, blocks: dict[int, list[_Part]]) -> Iterator[pa.RecordBatch]:
    return (merge_block(list(_load(folder, parts))) for parts in blocks.values())


def _load(folder: Path, parts: Iterable[_Part]) -> Iterator[pa.RecordBatch]:
    for segment, group in itertools.groupby(sorted(parts), lambda part: part.segment):
        with _segment_path(folder, segment).open("rb", buffering=0) as file:
            for part in group:
                file.seek(part.start)
                yield pa.ipc.read_record_batch(pa.py_buffer(file.read(part.size)), PING_SCHEMA)


def _segment_path(folder: Path, segment: int) -> Path:
    return folder / f"{segment:08}.arrows"


def _position(row: tuple[str, int, int, int, int]) -> tuple[int, int]:
    return row[2], row[3]
