"""Finds the contact that an operator's review meant, however the map has changed since."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...schemas.maps import Contact, Review
from . import earth

MATCH_M = 3.0  # any wider, and the rejection of a rock could pass to the target beside it


def apply_reviews(
    contacts: list[Contact], reviews: Sequence[Review]
) -> tuple[list[Contact], list[Review]]:
    """Contacts with their reviews, and the reviews that must stand without a contact.

    An operator's own mark always stands. So does a confirmed contact that is no longer detected.
    """
    if not reviews:
        return contacts, []
    latest = {r.contact_id: r for r in sorted(reviews, key=lambda r: (r.time_us, r.contact_id))}
    places = {contact.id: k for k, contact in enumerate(contacts)}
    points = earth.points_of(contacts)
    words: dict[int, Review] = {}
    alone = []
    for review in latest.values():
        k = places.get(review.contact_id)
        if k is None and not review.added:
            away_m = earth.distances(earth.to_points(review.latitude, review.longitude), points)
            near = (away_m <= MATCH_M).nonzero()[0].tolist()
            fits = [(away_m[j], contacts[j].id) for j in near if contacts[j].label == review.label]
            k = places[min(fits)[1]] if fits else None
        if k is not None:
            words[k] = review
        elif review.added or review.status == "confirmed":
            alone.append(review)
    reviewed = [
        replace(contact, status=word.status, remarks=word.remarks)
        if (word := words.get(k))
        else contact
        for k, contact in enumerate(contacts)
    ]
    return reviewed, alone
