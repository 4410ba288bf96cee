"""The source's map, with what only its folder can add. Costly parts are kept until it changes."""

import base64
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...schemas.errors import UserError
from ...schemas.evidence import Track
from ...schemas.maps import MapUpdate, Pass, Review
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.tracks import join_tracks
from ..exports.survey import Survey, given_area, open_survey
from ..exports.wording import Units, writable
from ..survey import mapstore
from ..survey.mapstore_plan import search_area
from ..survey.store import Store
from . import answers
from .answers import Json
from .mosaic import MosaicTiles
from .queries import Change, Mark
from .source import Snapshot, Source

_KEPT = 6  # results of one kind, such as the steps of a replay
_WAKE_WINDOWS = 8

T = TypeVar("T")


@dataclass
class _Kept:
    lock: threading.Lock = field(default_factory=threading.Lock)
    basis: object = None
    results: dict[int, Any] = field(default_factory=dict)


class MapState:
    def __init__(self, source: Source, area: str | None = None) -> None:
        self.source, self._area = source, given_area(area)
        self._kept: dict[str, _Kept] = {}
        self._reviewing = threading.Lock()
        self._run = secrets.token_hex(3)
        self.labels: list[str] = []  # the target first
        self.search_area = self._area
        if source.folder:
            with self.store() as store:
                self.labels = Labels(store.settings, store.card).names
                self.search_area = self._area or search_area(store)

    @property
    def version(self) -> str:
        """Differs between servers too, so a page left open over a restart reloads its map."""
        return f"{self._run}-{self.source.snapshot().version}"

    def store(self) -> Store:
        """A connection for one request."""
        if self.source.folder is None:
            raise UserError("That needs the survey folder, and this map comes from topics alone.")
        return Store(self.source.folder)

    def snapshot(self, passes: int = 0) -> Snapshot:
        """The present map, or the map after the first few passes."""

        def replay(store: Store) -> Snapshot:
            past = mapstore.map_after(store, passes)
            return Snapshot().updated(MapUpdate(past.cells, past.contacts, [], [], [], []))

        return (
            self.remember("replay", replay, Snapshot(), passes)
            if passes
            else self.source.snapshot()
        )

    def passes(self) -> list[Pass]:
        return self.remember("passes", mapstore.read_passes, [])

    def latest_windows(self) -> dict[str, int]:
        """By vessel. Live, it is the last to arrive, since a clock may have jumped back."""

        def read(store: Store) -> dict[str, int]:
            last = "seq" if self.source.station() else "window"
            query = f"SELECT vessel, window, max({last}) FROM evidence GROUP BY vessel"
            return {vessel: window for vessel, window, _ in store.db.execute(query)}

        return self.remember("windows", read, {})

    def wake(self, vessel: str) -> Track:
        """A boat's last minute, turns included."""
        last = self.latest_windows().get(vessel, 0)

        def read(store: Store) -> Track:
            recent = store.evidence(vessel, range(last - _WAKE_WINDOWS, last + 1))
            return join_tracks(evidence.path for evidence in recent)

        return self.remember(f"wake of {vessel}", read, join_tracks([]))

    def mosaic(self, passes: int) -> MosaicTiles | None:
        def make(store: Store) -> MosaicTiles | None:
            return MosaicTiles(store.folder, self.passes()[: passes or None], whole=not passes)

        return self.remember("mosaic", make, None, passes)

    @contextmanager
    def survey(self, units: Units = "m") -> Iterator[Survey]:
        """For exports. From topics alone it has only the contacts."""
        if self.source.folder is None:
            yield Survey(self.source.name, list(self.snapshot().contacts.values()), units)
        else:
            with open_survey(self.source.folder, units, self._area) as survey:
                yield survey

    def plan(self) -> Json | None:
        """The costliest part, so it outlives changes that leave the ground alone, as reviews do."""

        def make(_: Store) -> Json | None:
            with self.survey() as survey:
                return answers.plan(survey)

        with self.store() as store:
            return self.remember("plan", make, None, basis=(self.snapshot().cells, store.settings))

    def remember(
        self,
        kind: str,
        read: Callable[[Store], T],
        otherwise: T,
        key: int = 0,
        basis: object = None,
    ) -> T:
        """Reads the folder once for each version of the map, or other basis, however many ask."""
        if self.source.folder is None:
            return otherwise
        kept = self._kept.setdefault(kind, _Kept())
        with kept.lock:
            if kept.basis != (basis := basis or self.version):
                kept.basis, kept.results = basis, {}
            if key not in kept.results:
                if len(kept.results) >= _KEPT:
                    del kept.results[next(iter(kept.results))]
                with self.store() as store:
                    kept.results[key] = read(store)
            return kept.results[key]

    def review(self, change: Change) -> None:
        with self._reviewing, self.store() as store:
            contact = mapstore.read_contact(store, change.id)
            if contact is None:
                raise UserError("Later passes have removed this contact, or joined it to another.")
            self.source.review(
                Review(
                    contact_id=contact.id,
                    label=contact.label,
                    latitude=contact.latitude,
                    longitude=contact.longitude,
                    status=change.status or contact.status,
                    remarks=contact.remarks if change.remarks is None else writable(change.remarks),
                    added=any(r.added and r.contact_id == contact.id for r in store.reviews()),
                    time_us=time.time_ns() // 1000,
                )
            )

    def add(self, mark: Mark) -> str:
        """An operator would not mark what they doubt, so the contact starts as confirmed."""
        if self.labels and mark.label not in self.labels:
            raise UserError(f"The label must be one of {', '.join(self.labels)}.")
        review = Review(
            contact_id="OP" + base64.b32encode(secrets.token_bytes(5)).decode()[:6],
            label=mark.label,
            latitude=round(mark.latitude, 8),
            longitude=round(mark.longitude, 8),
            status="confirmed",
            remarks=writable(mark.remarks),
            added=True,
            time_us=time.time_ns() // 1000,
        )
        self.source.review(review)
        return review.contact_id
