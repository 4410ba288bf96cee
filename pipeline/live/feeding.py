"""The boat's side: pings go from a source into a spool, and from the spool to the broker."""

import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from kafka import KafkaProducer, errors
from rich.live import Live

from ...schemas.errors import UserError
from ...schemas.topics import topics_of
from ...schemas.topics.pings import vessel_of
from ..kafka.clients import Unreachable, producer
from ..kafka.settings import KafkaSettings
from ..kafka.sinks import send_all
from ..kafka.topics import ensure_topics
from .notices import Problem, console, say
from .sources import TICK_S, Source, bundled
from .spool import Spool, spooling
from .stopping import stopping

_RETRY_S = 1.0
_LAST_WAIT_S = 5.0
_REFUSALS = (UserError, errors.AuthorizationError, errors.MessageSizeTooLargeError)


def run_feed(
    source: Source,
    kafka: KafkaSettings,
    survey: str,
    *,
    spool_file: Path | None = None,
    read_ahead_bytes: int = 4 * 2**20,
) -> None:
    """Returns when the source has ended and the broker has it all, or soon after Ctrl-C.

    With a spool file the source is live, so it is read from the start whether or not the broker
    answers. Without one, a broker that is not there at the start is taken for a mistake.
    """
    stop, pings, skipped = threading.Event(), Counter[str](), Counter[str]()
    with stopping(stop), spooling(spool_file) as spool:
        if spool.places():
            say(f"Carrying on from where {spool_file} left off.")
        sender = _Sender(spool, kafka, survey, patient=spool_file is not None)
        live = Live(
            console=console,
            transient=True,
            refresh_per_second=2,
            get_renderable=lambda: f"{pings.total():,} pings read, {_size(spool)} waiting",
        )
        with closing(sender), live, closing(source(spool.places())) as deliveries:
            try:
                for delivery in bundled(takewhile(lambda _: not stop.is_set(), deliveries)):
                    spool.add(delivery)
                    skipped.update(delivery.skipped)
                    for batch in delivery.batches:
                        pings[vessel_of(batch)] += batch.num_rows
                    sender.drain(read_ahead_bytes, stop)
                sender.drain(0, stop)
            except sqlite3.OperationalError as error:
                raise UserError(
                    f"{spool_file}: the disk is full or cannot be written ({error}). What was "
                    "spooled is kept. Make room and run the same command again."
                ) from error
            if not sender.problem.text:
                spool.wait_for_room(0, _LAST_WAIT_S)
        boats = ", ".join(f"{count:,} pings of {vessel}" for vessel, count in pings.items())
        say(f"Fed {boats or 'no pings'} to {topics_of(survey).pings}.")
        for reason, count in skipped.most_common():
            say(f"Skipped {count:,} {reason}.")
        if spool.size_bytes:
            kept = f" They are in {spool_file}." if spool_file else ""
            say(f"The last {_size(spool)} are not sent yet.{kept} The same command sends them.")


def _size(spool: Spool) -> str:
    return f"{spool.size_bytes / 1e6:,.1f} MB"


class _Sender:
    """Sends the oldest messages, and takes them off the spool once the broker has them."""

    def __init__(self, spool: Spool, kafka: KafkaSettings, survey: str, *, patient: bool) -> None:
        self.problem = Problem("The Kafka broker answers again. Catching up.")
        self._spool, self._kafka, self._survey = spool, kafka, survey
        self._topic = topics_of(survey).pings
        self._error: Exception | None = None
        self._patient, self._closed, self._under_way = patient, False, False
        self._client = None if patient else self._connect()
        threading.Thread(target=self._run, name="sender", daemon=True).start()

    def drain(self, most_bytes: int, stop: threading.Event) -> None:
        """Waits until the spool holds no more than this, or until asked to stop."""
        while not stop.is_set():
            if self._error:
                raise self._error
            if self._spool.wait_for_room(most_bytes, TICK_S):
                return

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _connect(self) -> KafkaProducer:
        ensure_topics(self._kafka, self._survey, ("pings",))
        return producer(self._kafka, delivery_timeout_ms=35_000)

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close(timeout=0)

    def _run(self) -> None:
        while not self._closed:
            try:
                self._send_some()
            except (UserError, errors.KafkaError) as error:
                # A live source that is under way keeps its pings, whatever the broker says.
                refused = isinstance(error, _REFUSALS) and not isinstance(error, Unreachable)
                if not refused:
                    self._away(str(error))
                elif self._patient and self._under_way:
                    kept = f"{self._refusal(error)} Pings are kept meanwhile."
                    self.problem.report(kept, "refusal")
                else:
                    self._error = self._refusal(error)
                    return
                self._disconnect()
                time.sleep(_RETRY_S)
            except Exception as error:
                self._error = error
                return
            self._under_way = True

    def _send_some(self) -> None:
        client = self._client = self._client or self._connect()
        if chunk := self._spool.oldest(TICK_S):
            messages = ((self._topic, vessel.encode(), value) for _, vessel, value in chunk)
            send_all(client, messages, lambda: self._away("It does not answer."))
            self._spool.remove(chunk)
        self.problem.clear()

    def _refusal(self, error: Exception) -> UserError:
        if isinstance(error, UserError):
            return error
        return UserError(
            f"The Kafka broker refuses pings on {self._topic}: {error}. Ask its administrator."
        )

    def _away(self, cause: str) -> None:
        if not self._closed:
            self.problem.report(f"Pings are kept until the Kafka broker is back. {cause}")
