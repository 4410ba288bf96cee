"""Contacts: objects on the bottom, weighed by every pass that could have seen them."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from ...schemas.maps import Contact, ContactLook, PlacedDetection, Review
from ...schemas.settings import Settings
from . import earth
from .grouping import Group, group_sightings
from .labels import Labels
from .passes import digest
from .placing import Sighting
from .reviews import apply_reviews
from .scoring import score
from .seams import LARGE_M, size_m
from .views import Ground, echoes_at, looks_at

HALO_M = 250.0  # a region's contacts are settled by what lies within this of it
STATUS_ORDER = {"confirmed": 0, "unreviewed": 1, "rejected": 2}

# In log odds, as scores are.
_ALL_WEAK = -1.5  # so that faint rocks do not bury a clear detection that one pass made
_FAINT = -1.0  # the least score of such a contact
_OTHER_LABEL = -1.5
_ON_WRECK = -2.0
_KEPT_ON_WRECK = 2  # a body may lie by a wreck, so the best small contacts there are kept


def find_contacts(
    sightings: Sequence[Sighting],
    ground: Ground,
    settings: Settings,
    labels: Labels,
) -> list[Contact]:
    """Unranked contacts from suppressed sightings."""
    groups = [g for g in group_sightings(sightings, labels) if not g.weak or len(g.sightings) > 1]
    names = [_label(group, labels) for group in groups]
    points = np.reshape([group.point for group in groups], (-1, 3))
    views = looks_at(points, [labels.get(name) for name in names], ground)
    degrees = zip(*(d.round(8).tolist() for d in earth.to_degrees(points)), strict=True)
    facts = zip(groups, names, degrees, views, echoes_at(points, ground), strict=True)
    found = [_contact(*each, settings, labels) for each in facts]
    # Weak boxes alone stand only where most looks agree on them.
    credible = [c for c, g in zip(found, groups, strict=True) if not g.weak or c.score > _FAINT]
    return _fold_wrecks(credible, labels.target.name)


def with_reviews(
    contacts: list[Contact],
    reviews: Sequence[Review],
    ground: Ground,
    settings: Settings,
    labels: Labels,
) -> list[Contact]:
    """Found contacts with their reviews, and the operator's own."""
    contacts, alone = apply_reviews(contacts, reviews)
    if not alone:
        return contacts
    points = earth.points_of(alone)
    views = looks_at(points, [labels.get(r.label) for r in alone], ground)
    return contacts + [_marked(*pair, settings) for pair in zip(alone, views, strict=True)]


def rank(contacts: Iterable[Contact]) -> list[Contact]:
    ordered = sorted(contacts, key=lambda c: (STATUS_ORDER[c.status], -c.score, c.id))
    return [replace(contact, rank=place) for place, contact in enumerate(ordered, 1)]


def _label(group: Group, labels: Labels) -> str:
    """The label with most confidence behind it. The target gets the benefit of the doubt."""
    votes: dict[str, float] = defaultdict(float)
    for _, sighting in sorted(group.sightings.items()):
        found = sighting.detection
        if found.weak == group.weak:
            votes[found.label] += found.confidence * (1 + (found.label == labels.target.name))
    return max(sorted(votes), key=votes.__getitem__)


def _contact(
    group: Group,
    label: str,
    place: tuple[float, float],
    views: list[ContactLook],
    echoes: set[str],
    settings: Settings,
    labels: Labels,
) -> Contact:
    sightings = list(group.sightings.values())
    by_pass = {view.pass_id: view for view in views}
    for sighting in sightings:
        found, view = sighting.detection, by_pass.get(sighting.pass_id)
        by_pass[sighting.pass_id] = ContactLook(
            pass_id=sighting.pass_id,
            vessel=found.vessel,
            time_us=found.time_us,
            side=found.side,
            ground_range_m=found.ground_range_m,
            heading_deg=found.heading_deg,
            confidence=found.confidence,
            pod=view.pod if view else 0.0,
            detection_id=found.id,
        )
    looks = sorted(by_pass.values(), key=lambda look: (look.time_us, look.pass_id))
    founder = min((s.detection for s in sightings), key=lambda d: (d.weak, d.time_us, d.id))
    best = min(
        sightings,
        key=lambda s: (s.detection.label != label, s.detection.cut, -s.detection.confidence),
    )
    threshold = settings.threshold or labels.get(label).threshold
    odds = score(looks, echoes, threshold, may_pass=size_m(best.detection) < LARGE_M)
    odds += _OTHER_LABEL * (label != labels.target.name) + _ALL_WEAK * group.weak
    return Contact(
        id=base64.b32encode(digest(founder.id, 5).to_bytes(5)).decode(),
        rank=0,
        label=label,
        latitude=place[0],
        longitude=place[1],
        radius_m=round(group.radius_m(settings.gps_error_m), 2),
        confidence=round(sum(look.confidence for look in looks) / len(looks), 4),
        score=round(odds, 3),
        passes_detected=len(sightings),
        passes_looked=len(looks),
        best=PlacedDetection(best.pass_id, best.detection),
        looks=looks,
    )


def _fold_wrecks(contacts: list[Contact], target: str) -> list[Contact]:
    """A wreck's plates and frames look like many small things, and its ends like more wrecks."""
    contacts = sorted(contacts, key=lambda c: (-c.score, c.id))
    boxes = [c.best.detection for c in contacts if c.best]
    large = [size_m(box) >= LARGE_M for box in boxes]
    wrecks = [k for k, box in enumerate(boxes) if large[k] and not box.weak]
    if not wrecks:
        return contacts
    points = earth.points_of(contacts)
    folded: set[int] = set()
    demoted: set[int] = set()
    for k in wrecks:
        if k in folded:
            continue
        box = boxes[k]
        near = np.flatnonzero(earth.distances(points[k], points) < size_m(box) + 3)
        place = earth.steps(points[k], points[near]) * earth.unit(-box.heading_deg)
        inside = (abs(place.real) < box.along_m / 2 + 2) & (abs(place.imag) < box.across_m / 2 + 2)
        aboard = [j for j in near[inside].tolist() if j != k and j not in folded]
        small = [j for j in aboard if not large[j]]
        demoted.update(small)
        folded.update(j for j in small[_KEPT_ON_WRECK:] if not _proven(contacts[j], target))
        folded.update(j for j in aboard if large[j] and j > k)
    return [
        replace(c, score=round(c.score + _ON_WRECK, 3)) if k in demoted else c
        for k, c in enumerate(contacts)
        if k not in folded
    ]


def _proven(contact: Contact, target: str) -> bool:
    """What is taken for a wreck may be boulders, with the target among them."""
    found_again = contact.passes_detected > 1 and contact.best and not contact.best.detection.weak
    return bool(found_again) and contact.label == target


def _marked(review: Review, looks: list[ContactLook], settings: Settings) -> Contact:
    """A contact that stands on an operator's word alone."""
    return Contact(
        id=review.contact_id,
        rank=0,
        label=review.label,
        latitude=review.latitude,
        longitude=review.longitude,
        radius_m=round(2.45 * math.hypot(settings.gps_error_m, 0.5), 2),
        confidence=0.0,
        score=0.0,
        passes_detected=0,
        passes_looked=len(looks),
        best=None,
        looks=looks,
        status=review.status,
        remarks=review.remarks,
    )
