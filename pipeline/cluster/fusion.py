"""The stages of `transforms.fusion.fuse`, keyed so that they spread over workers.

    Chain     by outing    evidence becomes passes
    Outline   by pass      what alignment needs to know of each
    Link      one key      outings that came near each other form a site
    Assign    by outing    outlines go to their site
    Align     by site      layback and GPS offsets
    Place     by pass      each pass moves to where it really was
    Bin       by minute    looks go to their H3 parent, and pieces to every region within reach
    Find      by region    contacts and detections; a region keeps those that lie inside it

What becomes of Cells, Detections, Contacts and Totals is the job's affair.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import h3
import msgspec
import numpy as np
from msgspec.structs import replace

from ...schemas.cards import ModelCard
from ...schemas.evidence import Evidence, Track
from ...schemas.settings import Settings
from ...transforms.fusion import earth
from ...transforms.fusion.alignment import align
from ...transforms.fusion.arrays import starts, unpack
from ...transforms.fusion.contacts import HALO_M
from ...transforms.fusion.fuse import fuse_contacts
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.landmarks import Outline, outline
from ...transforms.fusion.looks import LOOK, bin_looks
from ...transforms.fusion.notes import coarse_ground
from ...transforms.fusion.passes import End, Run, chain, newest
from ...transforms.fusion.placing import Piece, Shift, place
from ...transforms.fusion.strips import STRIP
from ..survey.summary import Tally
from .stages import Item, Stage

ALL = ""  # the key of a stage that has only one
_SITE_RESOLUTION = 5  # neighbouring cells are wider than any layback and range
_MINUTE_WINDOWS = 10


class PassPart(msgspec.Struct, frozen=True, tag=True):
    outing: str
    run: Run


class Moved(msgspec.Struct, frozen=True, tag=True):
    shift: Shift


class Outlined(msgspec.Struct, frozen=True, tag=True):
    outline: Outline


class AtSite(msgspec.Struct, frozen=True, tag=True):
    site: str


class Footprint(msgspec.Struct, frozen=True):
    outing: str
    cells: list[str]


class Totals(msgspec.Struct, frozen=True, omit_defaults=True):
    """One key's share of a batch run's summary."""

    cells: int = 0
    detections: int = 0
    searched_m2: float = 0.0
    swept_m2: float = 0.0
    coarse_m2: float = 0.0
    tallies: list[Tally] = []
    shifts: list[tuple[str, float, Shift]] = []  # one for each pass
    notes: list[str] = []

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        total = msgspec.structs.asdict(cls())
        for part in parts:
            for name, value in msgspec.structs.asdict(part).items():
                total[name] += value
        return cls(**total)


@dataclass(frozen=True)
class Fusion:
    settings: Settings
    card: ModelCard
    cell_resolution: int  # of the H3 parent that keys cells
    region_resolution: int  # of the regions that find contacts
    live: bool = False

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.settings, self.card)

    def stages(
        self, chain_key: Callable[[str, list[Any]], Iterable[Item]], takes: Any = Evidence
    ) -> list[Stage]:
        """`chain_key` calls `chain` on the values under one of the job's own keys."""
        totals = () if self.live else ("Totals",)
        return [
            Stage("Chain", takes, chain_key, ("Outline", "Link", "Place", *totals)),
            Stage("Outline", PassPart, self.outline, ("Assign",)),
            Stage("Link", Footprint, link, ("Assign",)),
            Stage("Assign", Outlined | AtSite, assign, ("Align",)),
            Stage("Align", Outline, self.align, ("Place", *totals)),
            Stage("Place", PassPart | Moved, self.place, ("Bin", *totals)),
            Stage("Bin", Piece, self.bin, ("Cells", "Find")),
            Stage("Find", Piece, self.find, ("Detections", "Contacts")),
        ]

    def chain(
        self,
        outing: str,
        evidence: list[Evidence],
        ends: Sequence[End] = (),
        paths: Sequence[Track] = (),
    ) -> Iterator[Item]:
        facts = newest(evidence)
        for run in chain(facts, ends, paths):
            part = PassPart(outing, run)
            yield from (Item(stage, run.id, "", part) for stage in ("Outline", "Place"))
        tracks = (stretch.track for found in facts for stretch in found.stretches)
        cells = {h3.latlng_to_cell(t.latitude[0], t.longitude[0], _SITE_RESOLUTION) for t in tracks}
        yield Item("Link", ALL, "", Footprint(outing, sorted(cells)))
        yield Item("Totals", ALL, "", Totals(tallies=[Tally.total(map(Tally.of, facts))]))

    def outline(self, _: str, parts: list[PassPart]) -> Iterator[Item]:
        found = outline(_whole(parts), self.settings, self.labels)
        yield Item("Assign", parts[0].outing, "", Outlined(found))

    def align(self, _: str, outlines: list[Outline]) -> Iterator[Item]:
        alignment = align(outlines, self.settings)
        for pass_id, shift in alignment.shifts.items():
            yield Item("Place", pass_id, "", Moved(shift))
        yield Item("Totals", ALL, "", Totals(notes=alignment.notes))

    def place(self, pass_id: str, values: list[PassPart | Moved]) -> Iterator[Item]:
        """On a stream, a pass is shown as navigated until alignment has caught up with it."""
        parts = [value for value in values if isinstance(value, PassPart)]
        if not parts:
            return
        shift = next((value.shift for value in values if isinstance(value, Moved)), Shift())
        run = _whole(parts)
        pieces = place(run, shift, self.settings)
        for leg, piece in zip(run.legs, pieces, strict=True):
            minute = f"{pass_id} {leg.window // _MINUTE_WINDOWS}"
            yield Item("Bin", minute, str(piece.track.time_us[0]), piece)
        strips = unpack((piece.strips for piece in pieces), STRIP)
        swept_m2, coarse_m2 = coarse_ground(strips, self.labels.target).round().tolist()
        shifts = [(run.vessel, pieces[0].layback_m, shift)]
        yield Item("Totals", ALL, "", Totals(swept_m2=swept_m2, coarse_m2=coarse_m2, shifts=shifts))

    def bin(self, _: str, pieces: list[Piece]) -> Iterator[Item]:
        pieces.sort(key=_in_time)
        looks = unpack(bin_looks(pieces, self.settings, self.labels), LOOK)
        looks = looks[np.argsort(looks["h3"], kind="stable")]
        parents = earth.parents(looks["h3"], self.cell_resolution)
        first = starts(parents)
        for parent, rows in zip(parents[first].tolist(), np.split(looks, first[1:]), strict=False):
            yield Item("Cells", h3.int_to_str(parent), "", rows.tobytes())
        for piece in pieces:
            trackless = replace(piece, track=Track(piece.track.time_us[:1], [], [], []))
            for region in regions_near(piece, self.region_resolution):
                yield Item("Find", region, str(piece.track.time_us[0]), trackless)

    def find(self, region: str, pieces: list[Piece]) -> Iterator[Item]:
        """Regions that share a border work out the same contact there, and one of them owns it."""

        def inside(latitude: float, longitude: float) -> bool:
            return h3.latlng_to_cell(latitude, longitude, self.region_resolution) == region

        pieces.sort(key=_in_time)
        detections, contacts = fuse_contacts(pieces, self.settings, self.labels)
        for placed in detections:
            if inside((found := placed.detection).latitude, found.longitude):
                # On a stream its key must stay the same, though its region and its pass may not.
                key = f"{found.time_us // 60_000_000} {found.vessel}" if self.live else region
                yield Item("Detections", key, found.id, placed)
        for contact in contacts:
            if inside(contact.latitude, contact.longitude):
                yield Item("Contacts", ALL, contact.id, contact)


def link(_: str, footprints: list[Footprint]) -> Iterator[Item]:
    """Outings whose passes might overlap are aligned together. A site is named for its first."""
    cells: dict[str, set[str]] = defaultdict(set)
    visitors: dict[str, set[str]] = defaultdict(set)
    for footprint in footprints:
        cells[footprint.outing].update(footprint.cells)
        for cell in footprint.cells:
            visitors[cell].add(footprint.outing)
    for site in sorted(cells):
        waiting = [site]
        while waiting:
            if (own := cells.pop(outing := waiting.pop(), None)) is not None:
                yield Item("Assign", outing, "", AtSite(site))
                for near in {near for cell in own for near in h3.grid_disk(cell, 1)}:
                    waiting += visitors.pop(near, ())


def assign(_: str, values: list[Outlined | AtSite]) -> Iterator[Item]:
    outlines = [value.outline for value in values if isinstance(value, Outlined)]
    for site in (value.site for value in values if isinstance(value, AtSite)):
        yield from (Item("Align", site, found.id, found) for found in outlines)


def regions_near(piece: Piece, resolution: int) -> list[str]:
    """Every region that lies within the halo of anything that a piece saw."""
    strips = unpack([piece.strips], STRIP)
    here = (piece.track.latitude[0], piece.track.longitude[0])
    point = earth.to_points(*here)
    seen = [(s.detection.latitude, s.detection.longitude) for s in piece.sightings]
    reach_m = HALO_M + max(
        float((earth.distances(strips["origin"], point) + strips["radius_m"]).max(initial=0)),
        *(h3.great_circle_distance(here, there, "m") for there in [here, *seen]),
    )
    edge_m = h3.average_hexagon_edge_length(resolution, "m")
    own = h3.latlng_to_cell(*here, resolution)
    ring = h3.grid_disk(own, 1 + int(reach_m / (0.7 * edge_m)))
    return [cell for cell in ring if cell == own or _to_border_m(point, cell) <= 1.01 * reach_m]


def _to_border_m(point: np.ndarray, cell: str) -> float:
    corners, sides = _border(cell)
    along = ((point - corners) * sides).sum(axis=1) / np.square(sides).sum(axis=1)
    return float(earth.distances(corners + along.clip(0, 1)[:, None] * sides, point).min())


@lru_cache(256)
def _border(cell: str) -> tuple[np.ndarray, np.ndarray]:
    corners = earth.to_points(*np.transpose(h3.cell_to_boundary(cell)))
    return corners, np.roll(corners, 1, axis=0) - corners


def _whole(parts: Sequence[PassPart]) -> Run:
    runs = sorted((part.run for part in parts), key=lambda run: run.legs[0].window)
    return replace(runs[0], legs=[leg for run in runs for leg in run.legs])


def _in_time(piece: Piece) -> tuple[str, int]:
    return piece.vessel, piece.track.time_us[0]
