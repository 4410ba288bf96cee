"""A thread that runs the live graph on whichever windows fall due."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...schemas.errors import UserError
from ...schemas.pings import column
from ...transforms.sonar.windows import PingWindow
from ..survey.fuser import Fuser
from ..survey.store import Store
from .graph import Ends, run_graph
from .intake import Intake
from .notices import say
from .turns import ThreadStore

FAILED = "pings in windows that could not be mapped"


class Lane(threading.Thread):
    def __init__(
        self, folder: Path, intake: Intake, announce: Callable[[], None], beam_args: Sequence[str]
    ) -> None:
        super().__init__(name="lane", daemon=True)
        self.windows, self.cpu_s = 0, 0.0
        self._folder, self._intake, self._announce = folder, intake, announce
        self._beam_args = beam_args
        self._current: PingWindow | None = None

    def run(self) -> None:
        try:
            with ThreadStore(self._folder) as store:
                ends = Ends(self._windows, Fuser(store), lambda _: self._announce())
                while not self._run_graph(ends, store):
                    pass
        except Exception as error:
            self._intake.fail(error)

    def _run_graph(self, ends: Ends, store: Store) -> bool:
        """False if a window broke it. That window is counted out, and the survey goes on."""
        try:
            run_graph(ends, store, self._beam_args)
        except (UserError, OSError, sqlite3.Error):
            raise
        except Exception as error:
            window, self._current = self._current, None
            if window is None:
                raise
            say(f"{window.vessel}: 6 s of pings could not be mapped, but are archived. {error!r}")
            self._intake.finish(window, Counter({FAILED: _owned_pings(window)}))
            return False
        return True

    def _windows(self) -> Iterator[PingWindow]:
        while window := self._intake.next_window():
            self._current, began = window, time.thread_time()
            yield window
            self._current = None
            self._intake.finish(window)
            self.windows += 1
            self.cpu_s += time.thread_time() - began


def _owned_pings(window: PingWindow) -> int:
    start, end = window.owned_us
    times = np.concatenate([column(block, "time_us") for block in window.blocks])
    return int(np.count_nonzero((times >= start) & (times < end)))
