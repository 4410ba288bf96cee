"""Takes pings from a source into the journal, and hands out the windows that fall due."""

import shutil
import threading
import time
from collections import Counter, deque
from contextlib import closing

from ...schemas.errors import UserError
from ...schemas.topics.pings import vessel_of
from ...transforms.sonar.windows import PingWindow
from ..survey.store import Store
from .boats import Boats
from .inbox import Inbox
from .journal import Journal, Key
from .sources import Delivery, Source

CHECKPOINT_S = 1.0
RESERVE_BYTES = 128 * 2**20  # of disk, kept for the archive and the outputs
_SWEEP_S = 0.2


class Intake:
    """Any number of threads may ask for windows. Whichever finds none due reads the source.

    So nothing is read while work is waiting, and a station that falls behind leaves the backlog
    with the source.
    """

    def __init__(self, store: Store, source: Source, until_idle_s: float | None = None) -> None:
        self.stop = threading.Event()
        self.error: BaseException | None = None  # why it stopped, if it was not asked to
        self.boats = Boats()
        self.latest = Delivery()
        self.open_windows = 0
        self.silent_s = 0.0  # spent listening since anything came
        self.listened_at = time.monotonic()
        self._folder, self._until_idle_s = store.folder, until_idle_s
        self._journal = Journal(store)
        self._inbox = Inbox(self._journal)
        self._deliveries = source(self._journal.places())
        self._lock = threading.Lock()
        self._finished: deque[tuple[Key, Counter[str]]] = deque()
        self._ended = self._broken = False
        self._checkpointed_at = self._swept_at = 0.0

    def next_window(self) -> PingWindow | None:
        """Waits for a window, or gives None once the source has ended and all are handed out."""
        with self._lock:
            try:
                while not self._broken:
                    self._collect()
                    if (window := self._inbox.take()) or self._ended:
                        return window
                    self._keep_house()
                    self._listen()
            except Exception as error:
                self.fail(error)
        return None

    def finish(self, window: PingWindow, skipped: Counter[str] | None = None) -> None:
        """Says that a window's evidence is in the store."""
        self._finished.append(((window.vessel, window.index), skipped or Counter()))

    def fail(self, error: BaseException) -> None:
        """Stops at once, leaving the last checkpoint as the place to resume."""
        self.error, self._broken = self.error or error, True

    def close(self) -> None:
        with self._lock, closing(self._journal):
            self._deliveries.close()
            if not self._broken:
                self._collect()
                self._journal.checkpoint(self._inbox.open_windows())
                self._journal.roll_all()
            self.open_windows = len(self._inbox.open_windows())

    def _collect(self) -> None:
        while self._finished:
            key, skipped = self._finished.popleft()
            self._inbox.finish(key)
            self._journal.note(Delivery(skipped=skipped))

    def _keep_house(self) -> None:
        if time.monotonic() - self._checkpointed_at < CHECKPOINT_S:
            return
        open_windows = self._inbox.open_windows()
        self._journal.checkpoint(open_windows)
        self._journal.roll()
        self._checkpointed_at, self.open_windows = time.monotonic(), len(open_windows)
        disk = shutil.disk_usage(self._folder)
        if disk.free < min(RESERVE_BYTES, disk.total // 4):
            self.error = disk_full(self._folder, f"only {disk.free >> 20} MB are left")

    def _listen(self) -> None:
        began = time.monotonic()
        delivery = None if self._should_end() else self._read()
        self.listened_at = now = time.monotonic()
        if delivery is None:
            self._ended = True
            self._inbox.flush()
            return
        self._inbox.now_s += now - began
        for batch in delivery.batches:
            vessel = vessel_of(batch)
            if not self.boats.admits(vessel):
                delivery.skipped[Boats.TOO_MANY] += batch.num_rows
            elif new := self._inbox.add(batch, delivery.skipped):
                self.boats.hear(vessel, batch, new, delivery.queued_s.get(vessel, 0.0))
        self._journal.note(delivery)
        heard = delivery.batches or delivery.rejections or delivery.places or delivery.unread
        self.silent_s = 0.0 if heard else self.silent_s + now - began
        self.latest = Delivery(unread=delivery.unread, problem=delivery.problem)
        if now - self._swept_at > _SWEEP_S:
            self._inbox.sweep()
            self._swept_at = now

    def _should_end(self) -> bool:
        idle = self._until_idle_s is not None and self.silent_s > self._until_idle_s
        return idle or self.stop.is_set() or self.error is not None

    def _read(self) -> Delivery | None:
        try:
            return next(self._deliveries, None)
        except UserError as error:  # what was read before it is still mapped
            self.error = error
            return None


def disk_full(folder: object, cause: str) -> UserError:
    return UserError(
        f"{folder}: the disk is full or cannot be written ({cause}). The survey is intact. "
        "Make room and run the same command again to carry on."
    )
