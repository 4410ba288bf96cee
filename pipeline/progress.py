"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def watching(unit: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """Shows `done()` against `total` for as long as the block runs."""
    stop = threading.Event()

    def log() -> None:
        print(f"{min(done(), total):,} of {total:,} {unit}", file=sys.stderr)

    def repeat(show: Callable[[], None], every_s: float) -> None:
        while not stop.wait(every_s):
            show()

    with ExitStack() as stack:
        plan = (log, 10.0)
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), auto_refresh=False))
            task = bar.add_task(f"{total:,} {unit}", total=total)
            plan = (lambda: bar.update(task, completed=done(), refresh=True), 0.25)
        thread = threading.Thread(target=repeat, args=plan, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        plan[0]()
