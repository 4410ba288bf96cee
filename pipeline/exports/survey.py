"""One consistent state of a survey, read only as far as an export needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from ...schemas.errors import UserError
from ...schemas.maps import Contact, Line, Pass, PlacedDetection
from ..survey import mapstore
from ..survey.outputs import OUTPUT_FILES
from ..survey.store import STORE_NAME, Store
from .wording import Units, waypoint_name

if TYPE_CHECKING:
    import shapely

    from ...transforms.fusion.planning import Plan


class Gap(NamedTuple):
    outline: "shapely.Polygon"
    area_m2: float

    @property
    def middle(self) -> tuple[float, float]:
        """A latitude and longitude that lie in it, however it winds."""
        point = self.outline.point_on_surface()
        return point.y, point.x


class NamedLine(NamedTuple):
    name: str
    purpose: str
    line: Line


@dataclass
class Survey:
    name: str
    contacts: list[Contact]
    units: Units = "m"
    opened: Store | None = None  # a map built from topics has none, and only its contacts
    area: "shapely.MultiPolygon | None" = None  # in place of the survey's own search area

    @property
    def store(self) -> Store:
        if self.opened is None:
            raise UserError("That needs the survey folder, and this map comes from topics alone.")
        return self.opened

    @cached_property
    def passes(self) -> list[Pass]:
        return mapstore.read_passes(self.store)

    @cached_property
    def cells(self) -> pa.Table:
        return mapstore.read_cells(self.store)

    @cached_property
    def detections(self) -> list[PlacedDetection]:
        """As in the folder's detections.parquet, without the faint ones that only lend support."""
        return [each for each in mapstore.read_detections(self.store) if not each.detection.weak]

    @cached_property
    def plan(self) -> "Plan":
        from ..survey.mapstore_plan import plan

        return plan(self.store, self.area)

    @cached_property
    def gaps(self) -> list[Gap]:
        """Largest first."""
        from pyproj import Geod

        measure = Geod(ellps="WGS84").geometry_area_perimeter
        found = (Gap(part, abs(measure(part.normalize())[0])) for part in self.plan.gaps.geoms)
        return sorted(found, key=lambda gap: -gap.area_m2)

    @property
    def gaps_m2(self) -> float:
        return min(sum(gap.area_m2 for gap in self.gaps), self.plan.area_m2)

    @property
    def fill_lines(self) -> list[NamedLine]:
        return [
            NamedLine(f"L{n}", "Fills a gap", line) for n, line in enumerate(self.plan.lines, 1)
        ]

    @cached_property
    def second_looks(self) -> list[NamedLine]:
        from ...transforms.fusion.planning import second_looks

        contacts = {contact.id: contact for contact in self.contacts}
        return [
            name_second_look(contacts[str(x.contact_id)], x) for x in second_looks(self.contacts)
        ]

    @property
    def lines(self) -> list[NamedLine]:
        return self.second_looks + self.fill_lines


def name_second_look(contact: Contact, line: Line) -> NamedLine:
    return NamedLine(f"S{contact.rank}", f"Second look at {waypoint_name(contact)}", line)


@contextmanager
def open_survey(
    folder: Path, units: Units = "m", area: "shapely.MultiPolygon | None" = None
) -> Iterator[Survey]:
    with Store(folder) as store:
        store.db.execute("BEGIN")  # a station may go on writing; this sees none of it
        yield Survey(folder.resolve().name, mapstore.read_contacts(store), units, store, area)


def given_area(path: str | None) -> "shapely.MultiPolygon | None":
    if path is None:
        return None
    from ...schemas.areas import read_area

    return read_area(path)


def refuse_own_files(survey: Survey, to: Path, area: str | None) -> None:
    """An export may replace an earlier export, but nothing that a survey holds or was made from."""
    target = to.resolve()
    own = (target.parent / STORE_NAME).exists() and target.name.lower() in OUTPUT_FILES
    archived = any(p.name == "pings" and (p.parent / STORE_NAME).exists() for p in target.parents)
    if own or archived:
        raise UserError(f"{to} belongs to a survey folder, and is left as it is. Use another --to.")
    settings = survey.store.settings
    sources = [area, settings.search_area, settings.nav, *(i.path for i in survey.store.inputs())]
    if to.exists() and any(Path(s).exists() and to.samefile(s) for s in sources if s):
        raise UserError(
            f"{to} is one of the survey's inputs, and is left as it is. Use another --to."
        )
