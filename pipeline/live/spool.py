"""Messages that the broker has not yet acknowledged, with the source's place."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ...schemas.errors import UserError
from ...schemas.topics.pings import encode_pings, vessel_of
from .sources import Delivery

_TABLES = """
PRAGMA auto_vacuum = FULL; PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;
PRAGMA secure_delete = OFF;
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, vessel TEXT, value BLOB);
CREATE TABLE IF NOT EXISTS places (key TEXT PRIMARY KEY, place BLOB NOT NULL);
"""
_CHUNK_BYTES = 2**19

Spooled = tuple[int, str, bytes]  # its number, the vessel and the message


class Spool:
    """A queue between the thread that reads the sonar and the one that talks to the broker."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._changed = db, threading.Condition()
        db.executescript(_TABLES)
        (size,) = db.execute("SELECT total(length(value)) FROM messages").fetchone()
        self.size_bytes = int(size)

    def places(self) -> dict[str, bytes]:
        with self._changed:
            return dict(self._db.execute("SELECT key, place FROM places"))

    def add(self, delivery: Delivery) -> None:
        rows = [(vessel_of(b), value) for b in delivery.batches for value in encode_pings(b)]
        if not (rows or delivery.places):
            return
        with self._changed:
            self._db.execute("PRAGMA synchronous = FULL")
            with self._db:
                self._db.executemany("INSERT INTO messages VALUES (NULL, ?, ?)", rows)
                self._db.executemany("REPLACE INTO places VALUES (?, ?)", delivery.places.items())
            self.size_bytes += sum(len(value) for _, value in rows)
            self._changed.notify_all()

    def oldest(self, timeout_s: float) -> list[Spooled]:
        """About half a megabyte, or nothing if nothing comes in time."""
        found, size = [], 0
        with self._changed:
            if self._changed.wait_for(lambda: self.size_bytes, timeout_s):
                with closing(self._db.execute("SELECT * FROM messages ORDER BY id")) as rows:
                    while size < _CHUNK_BYTES and (row := rows.fetchone()):
                        found.append(row)
                        size += len(row[2])
        return found

    def remove(self, sent: list[Spooled]) -> None:
        with self._changed:
            # If a power cut undoes this, the messages are sent again, which changes nothing.
            self._db.execute("PRAGMA synchronous = NORMAL")
            with self._db:
                self._db.execute("DELETE FROM messages WHERE id <= ?", (sent[-1][0],))
            self.size_bytes -= sum(len(row[2]) for row in sent)
            self._changed.notify_all()

    def wait_for_room(self, most_bytes: int, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.size_bytes <= most_bytes, timeout_s)

    def close(self) -> None:
        with self._changed:
            self._db.close()


@contextmanager
def spooling(path: Path | None) -> Iterator[Spool]:
    """A spool in a file, with one user at a time, or else in memory."""
    with ExitStack() as stack:
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(f"{path}.lock").acquire(timeout=0))
            spool = Spool(sqlite3.connect(path or ":memory:", check_same_thread=False))
        except Timeout:
            raise UserError(
                f"Another swathmap is feeding this source to this survey, through {path}. "
                "Stop it first."
            ) from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise UserError(f"{path} cannot be a spool: {error}. Use another --spool.") from error
        yield stack.enter_context(closing(spool))
