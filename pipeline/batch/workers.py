"""Worker processes for the other cores. Beam's own local workers each import it all again."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from ...models.cores import usable_cores
from ...models.detector import gpu_providers

_PINGS_A_WORKER = 4_000  # fewer are done before another process could start on them


def worker_count(pings: int) -> int:
    """Processes worth using, this one included."""
    # A worker that cannot be forked takes seconds to start.
    return max(1, min(usable_cores(), pings // (_PINGS_A_WORKER * (1 if _can_fork() else 15))))


@contextmanager
def started_workers(count: int) -> Iterator[ProcessPoolExecutor]:
    """Start them before opening the store: SQLite's locks do not survive a fork."""
    context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(max(count, 1), context, _follow_parent) as pool:
        if count:
            pool.submit(int)
        try:
            yield pool
        except BaseException:
            for child in set(multiprocessing.active_children()) - others:
                child.terminate()
            raise


def _can_fork() -> bool:
    return sys.platform == "linux" and not gpu_providers() and threading.active_count() == 1


def _follow_parent() -> None:
    """The parent alone answers Ctrl-C, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
