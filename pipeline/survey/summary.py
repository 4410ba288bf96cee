"""summary.json: what went into a survey, what was left out and why, and what came of it."""

from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import msgspec

from ...schemas.cards import ModelCard
from ...schemas.evidence import Evidence
from ...schemas.inputs import Failure, Input
from ...schemas.maps import Contact, SurveyMap
from ...schemas.settings import Settings
from ...transforms.fusion.cells import searched_m2
from ...transforms.fusion.labels import Labels
from ..exports import wording
from .store import FORMAT_VERSION, Store

_SHOWN_CONTACTS = 5
_ADVICE = {
    "drifting or reversing": 'If the compass is at fault, set heading = "course".',
    "no bottom found": "The echoes show no bed within range, and no altitude was logged.",
    "no position": "Positions can be supplied with --nav.",
    "no usable echo": "Nothing beyond the water column was louder than noise.",
    "turning": "max_turn_dps sets how gentle a bend must be.",
}


class Tally(msgspec.Struct):
    """What became of some pings."""

    pings: int = 0
    rejected: dict[str, int] = {}
    mended: dict[str, int] = {}

    @classmethod
    def of(cls, evidence: Evidence) -> "Tally":
        return cls(evidence.pings, evidence.rejected, evidence.notes)

    @classmethod
    def total(cls, parts: Iterable["Tally"]) -> "Tally":
        pings, rejected, mended = 0, Counter[str](), Counter[str]()
        for part in parts:
            pings += part.pings
            rejected.update(part.rejected)
            mended.update(part.mended)
        return cls(pings, dict(sorted(rejected.items())), dict(sorted(mended.items())))


def summarise(store: Store, found: SurveyMap) -> dict[str, Any]:
    earlier = [
        f"This survey was begun with another release of the bundled model ({sha256}). "
        "To score it all with this one, process it into a new folder."
        for sha256 in store.earlier_models()
    ]
    return summary_of(
        store.settings,
        store.card,
        Tally.total(map(Tally.of, store.evidence())),
        inputs=store.inputs(),
        failed=store.get("failed", list[Failure], []),
        skipped=store.counts(),
        notes=[*found.notes, *earlier],
        top=found.contacts,
        passes=len(found.passes),
        searched_m2=round(searched_m2(found.cells), 1),
        cells=len(found.cells),
        detections=sum(not placed.detection.weak for placed in found.detections),
        contacts=len(found.contacts),
    )


def summary_of(
    settings: Settings,
    card: ModelCard,
    tally: Tally,
    *,
    inputs: list[Input],
    failed: list[Failure],
    skipped: dict[str, int],
    notes: list[str],
    top: list[Contact],
    **totals: float,
) -> dict[str, Any]:
    """The summary from its parts, for a run that never holds the whole map in one place."""
    never_read = sum((Counter(found.skipped) for found in inputs), Counter(skipped))
    if inputs and (repeats := sum(found.pings for found in inputs) - tally.pings) > 0:
        never_read["repeated pings"] += repeats
    advice = [
        f"{count / tally.pings:.0%} of the pings were left out as '{reason}'. {_ADVICE[reason]}"
        for reason, count in tally.rejected.items()
        if reason in _ADVICE and count > tally.pings / 2
    ]
    assumed = dict.fromkeys(note for found in inputs for note in found.notes)
    summary = {
        "format_version": FORMAT_VERSION,
        "swathmap": version("swathmap"),
        "pings": tally.pings,
        "pings_used": tally.pings - sum(tally.rejected.values()),
        **totals,
        "target": Labels(settings, card).target.name,
        "rejected": tally.rejected,
        "skipped": dict(never_read),
        "mended": tally.mended,
        "notes": [*advice, *notes, *assumed],
        "first_contacts": [_contact_line(contact) for contact in top[:_SHOWN_CONTACTS]],
        "inputs": inputs,
        "failed": failed,
        "settings": settings,
        "model": card,
        "model_sha256": card.sha256,
    }
    return msgspec.to_builtins(summary)


def describe(summary: dict[str, Any], out: object) -> str:
    """The summary for people."""

    def counts(title: str, key: str) -> list[str]:
        parts = ", ".join(f"{count:,} {reason}" for reason, count in summary[key].items())
        return [f"{title}: {parts}."] if parts else []

    def many(key: str, one: str) -> str:
        return f"{summary[key]:,} {one if summary[key] == 1 else key}"

    target = wording.label_name(summary["target"])
    return "\n".join(
        [
            f"{out}: {many('pings', 'ping')}, {many('passes', 'pass')}, "
            f"{wording.area('m', summary['searched_m2'])} searched (for any {target}), "
            f"{many('contacts', 'contact')}.",
            *summary["first_contacts"],
            *counts("Pings not used", "rejected"),
            *counts("Skipped", "skipped"),
            *summary["notes"],
        ]
    )


def _contact_line(contact: Contact) -> str:
    place = " ".join(wording.position(contact.latitude, contact.longitude))
    return (
        f"{contact.rank:3}. {wording.label_title(contact.label)} at {place}, within "
        f"{contact.radius_m:.1f} m. {wording.seen_in(contact)}, "
        f"confidence {contact.confidence:.2f}."
    )
