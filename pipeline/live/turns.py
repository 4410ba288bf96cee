"""Lets the station's threads share the store without waiting on SQLite's timer."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..survey.store import Store

_WRITING = threading.RLock()


class ThreadStore(Store):
    """A thread's connection. SQLite makes a second writer sleep and retry; a lock wakes it."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _WRITING, super().transaction():
            yield
