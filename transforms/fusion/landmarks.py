"""The landmarks of a pass, and the ground that it covers."""

import msgspec
import numpy as np
from msgspec.structs import replace

from ...schemas.settings import Settings
from . import earth
from .arrays import distinct, near_pairs, unpack
from .labels import Labels
from .passes import Run
from .placing import HIGHLIGHT, Piece, Shift, beam_deg, bearing_variance, place
from .seams import LARGE_M, size_m, suppress
from .strips import STRIP, sample

GROUND_RESOLUTION = 12  # cells about 19 m wide tell which passes overlap
_ONE_PLACE_M = 1.5
UNLABELLED = 0xFFFF  # the label of a highlight

MARK = np.dtype(
    [
        ("point", "<f8", 3),
        ("cell", "<u8"),
        ("tow", "<c16"),  # the course as a unit step; zero where the layback is known
        ("beam", "<c16"),
        ("variance_m2", "<f8"),
        ("confidence", "<f8"),
        ("density", "<f8"),  # of landmarks that could be taken for it, in a square metre
        ("label", "<u2"),
        ("large", "?"),
    ]
)


class Outline(msgspec.Struct, frozen=True):
    """The little that alignment needs to know of a pass."""

    id: str
    vessel: str
    start_us: int
    end_us: int
    ground: bytes  # sorted H3 cells
    marks: bytes  # of MARK, most confident first

    @property
    def cells(self) -> np.ndarray:
        return np.frombuffer(self.ground, np.uint64)

    @property
    def landmarks(self) -> np.ndarray:
        return np.frombuffer(self.marks, MARK)

    def without_highlights(self) -> "Outline":
        marks = self.landmarks
        return replace(self, marks=marks[marks["label"] != UNLABELLED].tobytes())


def outline(run: Run, settings: Settings, labels: Labels) -> Outline:
    first, last = run.legs[0], run.legs[-1]
    head = (run.id, run.vessel, first.stretch.track.time_us[0], last.end.time_us)
    if not settings.align:
        return Outline(*head, b"", b"")
    pieces = place(run, Shift(), settings)
    strips = unpack((piece.strips for piece in pieces), STRIP)
    ground = distinct(earth.cells_at(sample(strips, 10.0, 0.1)[1], GROUND_RESOLUTION))
    area_m2 = float((abs(np.diff(strips["knot"])) * (strips["far_m"] - strips["near_m"])).sum())
    area_m2 /= max(len(distinct(strips["khz"])), 1)
    marks = np.concatenate([_detected(pieces, settings, labels), _highlighted(pieces)])
    marks = marks[_first_at_each_place(marks["point"])]
    marks = marks[np.argsort(-marks["confidence"], kind="stable")]
    marks["cell"] = earth.cells_at(marks["point"], GROUND_RESOLUTION)
    if any(leg.stretch.layback_m is not None for leg in run.legs):
        marks["tow"] = 0
    area_m2 = max(area_m2, 500.0)
    for kind in (marks["label"] == UNLABELLED, marks["label"] != UNLABELLED):
        confidence = marks["confidence"][kind]
        peers = np.searchsorted(-confidence, -0.7 * confidence, side="right")
        marks["density"][kind] = (peers - 0.5) / area_m2
    return Outline(*head, ground.tobytes(), marks.tobytes())


def _detected(pieces: list[Piece], settings: Settings, labels: Labels) -> np.ndarray:
    every = (sighting for piece in pieces for sighting in piece.sightings)
    sightings = [s for s in suppress(every, labels, settings.nms_overlap) if not s.detection.cut]
    sightings.sort(key=lambda s: -s.detection.confidence)
    found = [s.detection for s in sightings]
    marks = np.zeros(len(found), MARK)
    marks["point"] = earth.points_of(found)
    marks["tow"] = earth.unit([d.heading_deg - d.crab_deg for d in found])
    marks["beam"] = earth.unit([beam_deg(d.heading_deg, d.side) for d in found])
    marks["variance_m2"] = [s.own_m**2 for s in sightings]
    marks["confidence"] = [d.confidence for d in found]
    marks["label"] = [labels.numbers[d.label] for d in found]
    marks["large"] = [size_m(d) >= LARGE_M for d in found]
    return marks


def _highlighted(pieces: list[Piece]) -> np.ndarray:
    found = unpack((piece.highlights for piece in pieces), HIGHLIGHT)
    found = found[np.argsort(-found["strength"], kind="stable")]
    marks = np.zeros(len(found), MARK)
    marks["point"], marks["beam"], marks["tow"] = found["point"], found["beam"], found["course"]
    crab = (found["beam"] * found["course"].conj()).real
    marks["variance_m2"] = 0.3**2 + np.square(found["range_m"]) * bearing_variance(crab)
    marks["confidence"] = ((found["strength"] - 2) / 8).clip(0.2, 0.7)
    marks["label"] = UNLABELLED
    return marks


def _first_at_each_place(points: np.ndarray) -> np.ndarray:
    """One object may give a detection and a highlight at each frequency. It must count once."""
    a, b = near_pairs(points, points, np.full(len(points), _ONE_PLACE_M))
    kept = np.ones(len(points), bool)
    kept[a[a > b]] = False
    return kept


def overlapping(outlines: list[Outline], most: int) -> list[tuple[int, int]]:
    """Pairs each pass with a few earlier ones, so that the cost is linear over one spot too."""
    visitors: dict[int, list[int]] = {}
    pairs = []
    for later, found in enumerate(outlines):
        shared: dict[int, int] = {}
        for cell in found.cells.tolist() if found.marks else ():
            before = visitors.setdefault(cell, [])
            for earlier in before[-most:]:
                shared[earlier] = shared.get(earlier, 0) + 1
            before.append(later)
        partners = sorted(shared, key=lambda k: (-shared[k], -k))[:most]
        pairs += [(earlier, later) for earlier in sorted(partners)]
    return pairs
