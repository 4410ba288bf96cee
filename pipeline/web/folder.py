"""Follows a survey folder. It looks only when a page asks, so an idle server costs nothing."""

import threading
import time
from pathlib import Path

from ...schemas.maps import MapUpdate, Review
from ...schemas.topics.status import StationStatus
from ..survey import mapstore
from ..survey.fuser import Fuser
from ..survey.outputs import write_contacts
from ..survey.store import STORE_NAME, Store
from .source import Snapshot

_HEARTBEAT_S = 10.0  # a station that has said nothing for this long has died


class FolderSource:
    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self.name = folder.resolve().name
        self._lock, self._reviewing = threading.Lock(), threading.Lock()
        self._store = Store(folder)
        self._file = self._identity()
        self._known, self._snapshot = 0, Snapshot()

    def snapshot(self) -> Snapshot:
        with self._lock:
            if self._identity() != self._file:  # the survey was deleted and made again
                self._store, old = Store(self._store.folder), self._store
                old.close()
                self._file, self._known = self._identity(), 0
                self._snapshot = Snapshot(self._snapshot.version + 1)
            if mapstore.version(self._store) != self._known:
                update = mapstore.changes_since(self._store, self._known)
                self._known, self._snapshot = update.version, self._snapshot.updated(update)
            return self._snapshot

    def station(self) -> StationStatus | None:
        status = self._status()
        return status if status and status.running and not _overdue(status) else None

    def trouble(self) -> str | None:
        status = self._status()
        if status and status.running and _overdue(status):
            return "The station has stopped without finishing. Start swathmap stream again."
        return " ".join(status.problems) or None if status and status.running else None

    def review(self, review: Review) -> None:
        self.store_review(review)

    def store_review(self, review: Review) -> MapUpdate:
        with self._reviewing, Store(self._store.folder) as store:
            # Pings can be mapped again after a power cut, but an operator's word cannot.
            store.db.execute("PRAGMA synchronous = FULL")
            update = Fuser(store).review(review)
            if not self.station():  # which writes the folder's files itself, when it ends
                write_contacts(store.folder, mapstore.read_contacts(store))
            return update

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _status(self) -> StationStatus | None:
        with self._lock:
            return self._store.get("status", StationStatus, None)  # type: ignore[arg-type]

    def _identity(self) -> int | None:
        file = self._store.folder / STORE_NAME
        return file.stat().st_ino if file.exists() else None


def _overdue(status: StationStatus) -> bool:
    return time.time() - status.time_us / 1e6 > _HEARTBEAT_S
