"""Keeps a survey's stored map up to date with its evidence.

While evidence arrives, each window mends the map around itself, at a cost that does not grow with
the survey. `settle` then makes the map exactly what `fuse` gives. All state is in the store, so a
crash loses nothing, and any number of processes may hold a `Fuser`.
"""

from dataclasses import dataclass

import numpy as np
from h3ronpy import change_resolution
from msgspec.structs import replace

from ...schemas.evidence import Detection, Evidence, Track
from ...schemas.maps import Contact, MapUpdate, Review
from ...transforms.fusion import earth
from ...transforms.fusion.alignment import align
from ...transforms.fusion.arrays import among, distinct, starts, unpack
from ...transforms.fusion.cells import fuse_cells
from ...transforms.fusion.contacts import with_reviews
from ...transforms.fusion.fuse import fuse_contacts
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.landmarks import outline
from ...transforms.fusion.looks import LOOK, bin_looks
from ...transforms.fusion.notes import coarse_ground, coarse_notes
from ...transforms.fusion.passes import chain, digest
from ...transforms.fusion.placing import Piece, place
from ...transforms.fusion.seams import LARGE_M, size_m
from ...transforms.fusion.views import Ground
from . import mapstore
from . import mapstore_writing as writing
from .fuser_passes import LivePasses
from .mapstore_writing import IN_LIST, REGION, listed, regions_at
from .store import Store

_LIVE_RANKS = 100  # contacts whose published rank is exact between settlings
_RING_M = 14.0  # the least that a ring of regions adds to a radius
_WRECK_ROUNDS = 10
_PASSES_A_TURN = 10  # for each of these over a place, its contacts are mended less often
_KNOWN_M = 4.0  # a detection this near a contact is taken to be of it
_JOINING_M = 8.0  # how far a contact may lie from its detections
_BATCH_RESOLUTION = 9  # coarser than any cell, so that none is split
_NO_TRACK = Track([], [], [], [])


@dataclass(frozen=True)
class Binned:
    """Looks that have changed in the store, and wait to be fused."""

    known: int  # the map's version before
    cells: np.ndarray  # where looks came or went
    sighted: list[Detection]  # that came or went


class Fuser:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._settings = store.settings
        self._labels = Labels(store.settings, store.card)

    def add(self, evidence: Evidence) -> MapUpdate:
        """Stores a window, in place of any earlier version, and maps it."""
        with self.store.transaction():
            return self.fuse_cells(self.bin_looks(evidence))

    def bin_looks(self, evidence: Evidence) -> Binned:
        """The first half of `add`: joins the window to its pass, places it and bins its looks."""
        store = self.store
        with store.transaction():
            known = mapstore.version(store)
            if store.get("map_recipe", int, 0) != self._recipe():
                self.settle()
            store.add_evidence(evidence)
            writing.next_version(store)
            store.db.execute(
                "INSERT OR IGNORE INTO map_stale SELECT vessel, window FROM evidence WHERE seq > ?",
                (store.get("map_seq", int, 0),),
            )
            store.put(map_seq=self._last_seq())
            cells, sightings = LivePasses(store, self._labels).advance(evidence)
        resolution = self._settings.h3_resolution
        sighted = [sighting.detection for sighting in sightings]
        return Binned(known, distinct(earth.parents(cells, resolution)), sighted)

    def fuse_cells(self, binned: Binned) -> MapUpdate:
        """The second half of `add`: mends the cells and contacts that those looks bear on."""
        with self.store.transaction():
            if len(binned.cells) or len(binned.sighted):
                version = writing.next_version(self.store)
                regions = _regions(binned.cells)
                cells = self._cells(regions, binned.cells, self._settings.h3_resolution)
                writing.write_cells(self.store, version, cells, self._labels.names, binned.cells)
                passed = self._column(f"region FROM map_contacts WHERE region {IN_LIST}", regions)
                focus = np.append(_regions_near(binned.sighted), np.array(passed, np.uint64))
                # Where dozens of passes have been, one more changes little and costs much.
                turns = 1 + int(cells["passes_looked"].max(initial=0)) // _PASSES_A_TURN
                due = digest(str(version), 4) % turns == 0
                if len(focus) and (due or self._is_news(binned.sighted)):
                    self._mend_contacts(version, distinct(focus))
            return mapstore.changes_since(self.store, binned.known)

    def review(self, review: Review) -> MapUpdate:
        """Stores an operator's word, and applies it."""
        store = self.store
        with store.transaction():
            known = mapstore.version(store)
            store.add_review(review)
            version = writing.next_version(store)
            present = mapstore.read_contact(store, review.contact_id)
            scope = earth.around(regions_at([review, present or review]), 1)
            wider = earth.around(scope, 1)
            stored = self._contacts(wider)
            found = [replace(c, status="unreviewed", remarks="") for c in stored if c.best]
            ground = Ground.of([*map(mapstore.decode_piece, self._pieces("piece", wider))])
            self._write_reviewed(version, found, ground, scope)
            writing.write_ranks(store, version)
            return mapstore.changes_since(store, known)

    def settle(self) -> MapUpdate:
        """Makes the stored map equal to `fuse` of all the evidence and reviews."""
        store = self.store
        with store.transaction():
            known = mapstore.version(store)
            reviews = store.reviews()
            state = [self._recipe(), self._last_seq(), digest(repr(reviews), 7)]
            if store.get("map_settled", list[int], []) != state:
                self._rebuild(writing.next_version(store), reviews)
                store.put(map_settled=state, map_recipe=state[0], map_seq=state[1])
            return mapstore.changes_since(store, known)

    def _rebuild(self, version: int, reviews: list[Review]) -> None:
        """Reads the evidence twice, so that only one pass of it is in memory at a time."""
        store, settings, labels = self.store, self._settings, self._labels
        runs = chain(store.evidence())
        alignment = align((outline(run, settings, labels) for run in runs), settings)
        for table in ("map_passes", "map_pieces", "map_reach", "map_stale"):
            store.db.execute(f"DELETE FROM {table}")
        kept: list[Piece] = []
        ground_m2 = np.zeros(2)
        for run in chain(store.evidence()):
            shift = alignment.shifts[run.id]
            pieces = place(run, shift, settings)
            writing.write_pieces(store, run, pieces, bin_looks(pieces, settings, labels))
            writing.write_pass(store, run.id, shift, aligned=True)
            ground_m2 += coarse_ground(Ground.of(pieces).strips, labels.target)
            kept += [replace(piece, track=_NO_TRACK) for piece in pieces]
        detections, contacts = fuse_contacts(kept, settings, labels, reviews)
        del kept
        writing.write_cells(store, version, self._all_cells(), labels.names)
        writing.write_detections(store, version, detections)
        writing.write_contacts(store, version, contacts)
        writing.write_ranks(store, version)
        store.put(
            map_notes=coarse_notes(ground_m2[0], ground_m2[1], labels.target) + alignment.notes
        )

    def _all_cells(self) -> np.ndarray:
        """From the stored looks, a few hectares at a time."""
        rows = self.store.db.execute("SELECT DISTINCT region FROM map_reach ORDER BY region")
        regions = np.array([region for (region,) in rows], np.uint64)
        batches = np.split(regions, starts(earth.parents(regions, _BATCH_RESOLUTION))[1:])
        return np.concatenate([self._cells(batch, batch, REGION) for batch in batches])

    def _cells(self, regions: np.ndarray, wanted: np.ndarray, resolution: int) -> np.ndarray:
        """The cells of some regions whose parents at a resolution are wanted."""
        looks = unpack(self._pieces("looks", regions), LOOK)
        looks = looks.compress(among(earth.parents(looks["h3"], resolution), wanted))
        return fuse_cells(looks, self._settings)

    def _is_news(self, sighted: list[Detection]) -> bool:
        """Whether a detection lies away from every contact, and so must not wait."""
        strong = [found for found in sighted if not found.weak]
        known = earth.points_of(self._contacts(earth.around(regions_at(strong), 1)))
        away_m = earth.distances(earth.points_of(strong)[:, None], known)
        return bool((away_m.min(axis=1, initial=np.inf) > _KNOWN_M).any())

    def _contacts(self, regions: np.ndarray) -> list[Contact]:
        bodies = self._column(f"body FROM map_contacts WHERE region {IN_LIST}", regions)
        return [mapstore.decode_contact(body) for body in bodies]

    def _mend_contacts(self, version: int, scope: np.ndarray) -> None:
        """Finds the contacts of some regions again, from those and the ring around them."""
        for _ in range(_WRECK_ROUNDS):  # the pieces of a wreck lead on to its other end
            wider = earth.around(scope, 1)
            pieces = _trimmed([*map(mapstore.decode_piece, self._pieces("piece", wider))], wider)
            grown = distinct(np.concatenate([scope, *_under_wrecks(pieces)]))
            if len(grown) == len(scope):
                break
            scope = grown
        detections, contacts = fuse_contacts(pieces, self._settings, self._labels)
        writing.write_detections(self.store, version, detections, scope)
        self._write_reviewed(version, contacts, Ground.of(pieces), scope)
        writing.write_ranks(self.store, version, _LIVE_RANKS)

    def _write_reviewed(
        self, version: int, found: list[Contact], ground: Ground, scope: np.ndarray
    ) -> None:
        """Writes the contacts of some regions, with those reviews that are not of others."""
        if reviews := self.store.reviews():
            ids = {contact.id for contact in found}
            near = among(regions_at(reviews), earth.around(scope, 1)).tolist()

            def belongs(review: Review) -> bool:
                held = mapstore.read_contact(self.store, review.contact_id)
                return not held or not held.best or among(regions_at([held]), scope)[0]

            reviews = [
                review
                for review, close in zip(reviews, near, strict=True)
                if review.contact_id in ids or (close and belongs(review))
            ]
            found = with_reviews(found, reviews, ground, self._settings, self._labels)
        writing.write_contacts(self.store, version, found, scope)

    def _pieces(self, column: str, regions: np.ndarray) -> list[bytes]:
        reaching = f"SELECT piece FROM map_reach WHERE region {IN_LIST}"
        return self._column(f"{column} FROM map_pieces WHERE id IN ({reaching})", regions)

    def _column(self, query: str, regions: np.ndarray) -> list:
        return [value for (value,) in self.store.db.execute(f"SELECT {query}", (listed(regions),))]

    def _recipe(self) -> int:
        """Changes with anything but evidence and reviews that the map depends on."""
        return digest(repr((self._settings, self.store.card)), 7)

    def _last_seq(self) -> int:
        return self.store.db.execute("SELECT coalesce(max(seq), 0) FROM evidence").fetchone()[0]


def _regions(cells: np.ndarray) -> np.ndarray:
    if len(cells) and earth.resolution_of(cells[0]) < REGION:
        return change_resolution(cells, REGION).to_numpy()
    return distinct(earth.parents(cells, REGION))


def _regions_near(found: list[Detection]) -> np.ndarray:
    """Where the contacts that these could belong to may lie."""
    steps = np.append(_JOINING_M * earth.unit(np.arange(0, 360, 60)), 0)
    points = earth.moved(earth.points_of(found)[:, None], steps)
    return earth.cells_at(points.reshape(-1, 3), REGION)


def _trimmed(pieces: list[Piece], regions: np.ndarray) -> list[Piece]:
    """Without the small sightings that lie outside some regions."""
    found = [sighting.detection for piece in pieces for sighting in piece.sightings]
    inside = iter(among(regions_at(found), regions).tolist())
    return [
        replace(
            piece,
            sightings=[
                s for s in piece.sightings if next(inside) or size_m(s.detection) >= LARGE_M
            ],
        )
        for piece in pieces
    ]


def _under_wrecks(pieces: list[Piece]) -> list[np.ndarray]:
    found = (sighting.detection for piece in pieces for sighting in piece.sightings)
    return [
        earth.around(regions_at([box]), int(size_m(box) / 2 / _RING_M) + 1)
        for box in found
        if size_m(box) >= LARGE_M and not box.weak
    ]
