"""The shore station: runs the live graph on a source, and leaves a whole survey folder."""

import errno
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...models.cores import usable_cores
from ...models.detector import load_detector
from ...schemas.errors import UserError
from ...schemas.settings import Settings
from ...schemas.topics.status import StationStatus
from ..survey import mapstore
from ..survey.fuser import Fuser
from ..survey.outputs import write_contacts, write_outputs
from ..survey.store import Store, writing
from .budget import Budget
from .display import displaying
from .intake import Intake, disk_full
from .lane import Lane
from .notices import Problem, say
from .sources import Source
from .stopping import stopping
from .totals import Totals
from .turns import ThreadStore

if TYPE_CHECKING:
    from ..kafka.publisher import Publisher
    from ..kafka.topics import TopicWatch

STATUS_S = 1.0
SETTLE_AFTER_S = 5.0  # with every boat silent and every window mapped
SETTLE_A_WINDOW_S = 0.01  # more, since a boat that comes back has to wait for it
CONTACTS_EVERY_S = 10.0
STUCK_S = 60.0
MAX_LANES = 4  # past this, threads mostly wait for the interpreter

View = Callable[[Path], AbstractContextManager[str]]


def run_station(
    source: Source,
    out: Path,
    settings: Settings,
    *,
    topics: "TopicWatch | None" = None,
    until_idle_s: float | None = None,
    view: View | None = None,
    metrics: str | None = None,
    beam_args: Sequence[str] = (),
) -> dict[str, Any]:
    """Maps pings until the source ends, falls idle or Ctrl-C is pressed, and gives the summary.

    The map is published on `topics`. `view` serves the folder while it is being written.
    """
    card = load_detector(settings.model).card
    try:
        with writing(out, settings, card), ExitStack() as stack:
            store = stack.enter_context(ThreadStore(out))
            intake = Intake(stack.enter_context(ThreadStore(out)), source, until_idle_s)
            stack.enter_context(stopping(intake.stop))
            station = _Station(store, intake)
            if metrics:
                from .monitoring import monitoring

                url = stack.enter_context(monitoring(metrics, station.latest))
                say(f"Metrics are at {url}/metrics, and the health check at {url}/health")
            if view:
                say(f"The map is at {stack.enter_context(view(out))}")
            if topics:
                from ..kafka.publisher import Publisher

                station.publisher = stack.enter_context(Publisher(out, topics))
            return station.run(beam_args)
    except (OSError, sqlite3.OperationalError) as error:
        if _is_full(error):
            raise disk_full(out, str(error).partition(" [while running")[0]) from error
        raise


def _is_full(error: OSError | sqlite3.OperationalError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return str(error).startswith(("database or disk is full", "disk I/O error"))


class _Station:
    """Lanes do the mapping. This thread reports on them, and settles the map when they rest."""

    def __init__(self, store: Store, intake: Intake) -> None:
        self.publisher: Publisher | None = None
        self._store, self._intake, self._totals = store, intake, Totals(store)
        self._lanes: list[Lane] = []
        self._status = StationStatus(time_us=time.time_ns() // 1000, running=True, boats=[])
        self._settled = self._listed = 0  # versions of the map; a crash may have left either behind
        self._files = Problem("The folder's files are being written again.")
        self._listing = Budget(0.005, CONTACTS_EVERY_S)

    def run(self, beam_args: Sequence[str]) -> dict[str, Any]:
        count = min(usable_cores(), MAX_LANES)
        folder, intake = self._store.folder, self._intake
        self._lanes = [Lane(folder, intake, self._announce, beam_args) for _ in range(count)]
        try:
            for lane in self._lanes:
                lane.start()
            with displaying() as show:
                for lane in self._lanes:
                    while lane.is_alive():
                        show(self._report(running=True))
                        self._refresh_files()
                        lane.join(STATUS_S)
        except BaseException as error:
            intake.fail(error)
            raise
        finally:
            intake.close()
        if intake.error and intake.open_windows:
            raise intake.error
        say("Finishing the survey folder.")
        summary = self._settle()
        self._report(running=False)
        if intake.error:
            raise intake.error
        return summary

    def latest(self) -> StationStatus:
        stuck = time.monotonic() - self._intake.listened_at > STUCK_S
        problems = [f"No pings have been read for over {STUCK_S:.0f} s."] * stuck
        return replace(self._status, problems=self._status.problems + problems)

    def _announce(self) -> None:
        if self.publisher:
            self.publisher.wake()

    def _refresh_files(self) -> None:
        """Only the contacts while boats are sending, since the rest costs as the survey grows."""
        version, silent_s = mapstore.version(self._store), self._intake.silent_s
        idle = silent_s > SETTLE_AFTER_S + SETTLE_A_WINDOW_S * self._totals.windows
        try:
            if idle and version != self._settled and not self._intake.open_windows:
                self._settled = version
                self._settle()
            elif version != self._listed and self._listing.allows:
                with self._listing.spending():
                    write_contacts(self._store.folder, mapstore.read_contacts(self._store))
                self._listed = version
            else:
                return
        except (OSError, UserError) as error:  # Windows cannot replace a file that is open
            self._files.report(f"The folder's files are not current, but mapping goes on: {error}")
        else:
            self._files.clear()

    def _settle(self) -> dict[str, Any]:
        Fuser(self._store).settle()
        self._announce()
        self._settled = self._listed = mapstore.version(self._store)
        return write_outputs(self._store, mapstore.read_map(self._store))

    def _report(self, *, running: bool) -> StationStatus:
        intake, totals = self._intake, self._totals
        totals.update(now=not running)
        publishing = self.publisher.problem.text if self.publisher else None
        self._status = StationStatus(
            time_us=time.time_ns() // 1000,
            running=running,
            boats=[
                replace(b, swept_m2=totals.swept_m2[b.vessel], contacts=totals.contacts[b.vessel])
                for b in intake.boats.status()
            ],
            problems=[*filter(None, (intake.latest.problem, publishing, self._files.text))],
            passes=totals.survey["passes"],
            contacts=totals.survey["contacts"],
            searched_m2=totals.survey["searched_m2"],
            unread_messages=intake.latest.unread,
            open_windows=intake.open_windows,
            windows=sum(lane.windows for lane in self._lanes),
            window_cpu_s=sum(lane.cpu_s for lane in self._lanes),
            skipped=self._store.counts(),
        )
        with self._store.transaction():
            self._store.put(status=self._status)
        return self._status
