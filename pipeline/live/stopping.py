"""Turns Ctrl-C and a service manager's stop into a request to finish."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, n)]


@contextmanager
def stopping(stop: threading.Event) -> Iterator[None]:
    """The first signal sets `stop`. A second ends the process, which is safe at any moment."""

    def ask(*_: object) -> None:
        stop.set()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, ask) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
