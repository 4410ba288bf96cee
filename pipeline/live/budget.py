"""Spaces out a job whose cost is not known beforehand."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """Allows the job a fixed share of the time, and no more than one run in `every_s`."""

    def __init__(self, share: float, every_s: float = 0.0) -> None:
        self._share, self._every_s, self._next = share, every_s, 0.0

    @property
    def allows(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def spending(self) -> Iterator[None]:
        began, used_s = time.monotonic(), time.thread_time()
        try:
            yield
        finally:
            self._next = began + max((time.thread_time() - used_s) / self._share, self._every_s)
