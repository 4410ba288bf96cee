"""What the web map is a view of: a changing map, and the station that changes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...schemas.maps import Contact, MapUpdate, Review
from ...schemas.topics.status import StationStatus
from ...transforms.fusion.contacts import rank
from .hexes import CellIndex


@dataclass(frozen=True)
class Snapshot:
    """The map at one moment. It never changes, so requests share it without locks."""

    version: int = 0  # only ever compared for equality
    cells: CellIndex = field(default_factory=CellIndex)
    contacts: dict[str, Contact] = field(default_factory=dict)  # best first

    def updated(self, update: MapUpdate) -> "Snapshot":
        contacts = self.contacts
        if update.contacts or update.removed_contacts:
            contacts = contacts | {contact.id: contact for contact in update.contacts}
            for gone in update.removed_contacts:
                contacts.pop(gone, None)
            # A live station renumbers only the best few, so the ranks are worked out here.
            contacts = {contact.id: contact for contact in rank(contacts.values())}
        cells = self.cells.updated(update.cells, update.removed_cells)
        return Snapshot(self.version + 1, cells, contacts)


class Source(Protocol):
    name: str
    folder: Path | None  # holds what topics do not: pictures, tracks and reviews

    def snapshot(self) -> Snapshot: ...

    def station(self) -> StationStatus | None:
        """None unless the map is being made now."""

    def trouble(self) -> str | None:
        """Why the map may be out of date."""

    def review(self, review: Review) -> None: ...

    def close(self) -> None: ...
