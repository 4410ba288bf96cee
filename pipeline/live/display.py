"""The station's status in the terminal: a live table, or else a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ...schemas.topics.status import BoatStatus, StationStatus
from .notices import console, say

_LINE_EVERY_S = 30.0
_WORRYING_S = 5.0


@contextmanager
def displaying() -> Iterator[Callable[[StationStatus], None]]:
    if console.is_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield lambda status: live.update(render(status, console.height - 7), refresh=True)
        return
    said, said_at = "", time.monotonic()

    def log(status: StationStatus) -> None:
        nonlocal said, said_at
        if time.monotonic() - said_at >= _LINE_EVERY_S and (line := headline(status)) != said:
            say(line)
            said, said_at = line, time.monotonic()

    yield log


def headline(status: StationStatus) -> str:
    parts = [
        f"{sum(boat.pings for boat in status.boats):,} pings",
        _count(status.passes, "pass", "passes"),
        f"{status.searched_m2:,.0f} m² searched",
        _count(status.contacts, "contact", "contacts"),
    ]
    if status.unread_messages > 1:
        parts.append(f"{status.unread_messages:,} messages behind")
    return ", ".join(parts)


def render(status: StationStatus, most_rows: int) -> RenderableType:
    """If the boats do not all fit, those in trouble are the ones shown."""
    problems = [Text(problem, "bold red") for problem in status.problems]
    if not status.boats:
        return Group(Text("Waiting for pings. Ctrl-C stops."), *problems)
    table = Table("Boat", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in ("Pings/s", "Lag", "Fix age", "Silent", "Swept m²", "Contacts"):
        table.add_column(name, justify="right")
    shown = sorted(status.boats, key=lambda boat: not _in_trouble(boat))[: max(most_rows, 1)]
    for boat in sorted(shown, key=lambda boat: boat.vessel):
        table.add_row(
            Text(boat.vessel),
            f"{boat.ping_rate_hz:,.0f}",
            _age(boat.lag_s),
            Text("no fix", "bold red") if boat.fix_age_s is None else _age(boat.fix_age_s),
            _age(boat.silent_s) if boat.silent_s >= 2 else "",
            f"{boat.swept_m2:,.0f}",
            str(boat.contacts),
        )
    if hidden := len(status.boats) - len(shown):
        table.add_row(f"and {hidden} more")
    return Group(table, Text(f"\n{headline(status)}. Ctrl-C finishes the survey."), *problems)


def _in_trouble(boat: BoatStatus) -> bool:
    return boat.fix_age_s is None or max(boat.fix_age_s, boat.lag_s, boat.silent_s) > _WORRYING_S


def _age(seconds: float) -> Text:
    text = f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
    return Text(text, "bold red" if seconds > _WORRYING_S else "")


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
