"""From evidence to the map, as a pure function of the set of evidence.

by vessel   chain      stretches become passes
together    align      layback and GPS offsets, from a small outline of each pass
by pass     place      tracks, ground and detections move to where they really were
by region   looks become cells, and sightings contacts
together    rank
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...schemas.cards import ModelCard
from ...schemas.evidence import Evidence
from ...schemas.maps import Contact, Pass, PlacedDetection, Review, SurveyMap
from ...schemas.settings import Settings
from .alignment import align
from .arrays import unpack
from .cells import cell_table, fuse_cells
from .contacts import find_contacts, rank, with_reviews
from .labels import Labels
from .landmarks import outline
from .looks import LOOK, bin_looks
from .notes import coarse_ground, coarse_notes, shift_notes
from .passes import Run, chain, newest
from .placing import Piece, Shift, Sighting, place, whole_pass
from .seams import suppress
from .strips import STRIP
from .views import Ground


def fuse(
    evidence: Iterable[Evidence],
    settings: Settings,
    card: ModelCard,
    reviews: Iterable[Review] = (),
) -> SurveyMap:
    labels = Labels(settings, card)
    runs = join_passes(evidence)
    alignment = align((outline(run, settings, labels) for run in runs), settings)
    survey = Survey(settings, labels)
    for run in runs:
        shift = alignment.shifts[run.id]
        pieces = place(run, shift, settings)
        survey.add(pieces, bin_looks(pieces, settings, labels), shift)
    return survey.to_map(list(reviews), alignment.notes)


def join_passes(evidence: Iterable[Evidence]) -> list[Run]:
    """The passes in evidence of any order, repeats and older versions included."""
    return list(chain(newest(evidence)))


def fuse_contacts(
    pieces: Sequence[Piece], settings: Settings, labels: Labels, reviews: Sequence[Review] = ()
) -> tuple[list[PlacedDetection], list[Contact]]:
    """Detections, each once, and unranked contacts.

    Given every piece within `HALO_M` of a region, those that lie in the region are final.
    """
    every: Iterable[Sighting] = (sighting for piece in pieces for sighting in piece.sightings)
    sightings = suppress(every, labels, settings.nms_overlap)
    ground = Ground.of(pieces)
    contacts = find_contacts(sightings, ground, settings, labels)
    supporting = {look.detection_id for contact in contacts for look in contact.looks}
    detections = [
        PlacedDetection(s.pass_id, s.detection)
        for s in sightings
        if not s.detection.weak or s.detection.id in supporting
    ]
    return detections, with_reviews(contacts, reviews, ground, settings, labels)


@dataclass
class Survey:
    """Gathers whole placed passes, and makes their map."""

    settings: Settings
    labels: Labels
    passes: list[Pass] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    looks: list[bytes] = field(default_factory=list)
    shifts: list[tuple[str, float, Shift]] = field(default_factory=list)
    ground_m2: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def add(self, pieces: list[Piece], looks: list[bytes], shift: Shift) -> None:
        first = pieces[0]
        tracks = [piece.track for piece in pieces]
        self.passes.append(whole_pass(first.pass_id, first.vessel, tracks, first.layback_m, shift))
        self.pieces += pieces
        self.looks += looks
        self.shifts.append((first.vessel, first.layback_m, shift))
        strips = unpack((piece.strips for piece in pieces), STRIP)
        self.ground_m2 += coarse_ground(strips, self.labels.target)

    def to_map(self, reviews: Sequence[Review], notes: Sequence[str] = ()) -> SurveyMap:
        detections, contacts = fuse_contacts(self.pieces, self.settings, self.labels, reviews)
        cells = fuse_cells(unpack(self.looks, LOOK), self.settings)
        coarse = coarse_notes(self.ground_m2[0], self.ground_m2[1], self.labels.target)
        return SurveyMap(
            sorted(self.passes, key=lambda found: (found.start_us, found.id)),
            detections,
            cell_table(cells, self.labels.names),
            rank(contacts),
            [*shift_notes(self.shifts), *coarse, *notes],
        )
