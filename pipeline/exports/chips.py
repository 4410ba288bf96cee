"""Reviewed contacts as class folders for `swathmap learn`, plain or zipped."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np

from ...schemas.errors import UserError
from ...schemas.maps import Contact, ContactLook
from ..survey.chips import cut_chip
from .survey import Survey

_SIDE_PER_LENGTH = 2.5
_SIDE_PX = (64, 256)
_UNMEASURED_M = 1.8  # the length taken where only operators' own marks were confirmed
_MIN_SEEN = 0.5  # of a chip's pixels


def write(survey: Survey, layer: str, path: Path) -> None:
    folder = path.with_suffix("")
    reviewed = [contact for contact in survey.contacts if contact.status != "unreviewed"]
    pixel_m, side_px = _scale(survey, reviewed)
    for contact in reviewed:
        kind = contact.label if contact.status == "confirmed" else "background"
        for number, look in enumerate(_showing(contact), 1):
            chip = cut_chip(survey.store, look, pixel_m, side_px)
            if chip.seen.mean() < _MIN_SEEN:
                continue
            grey = np.where(chip.seen, chip.grey, int(np.median(chip.grey[chip.seen])))
            file = folder / _file_name(kind) / f"{_file_name(contact.id)}-{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(cv2.imencode(".png", grey)[1].tobytes())
    if not folder.exists():
        raise UserError(
            f"{survey.name} has no reviewed contact with a sonar picture. "
            "Confirm or reject some in `swathmap serve` first."
        )
    (folder / "chips.toml").write_text(f'pixel_m = {pixel_m}\nside = "starboard"\n')
    if path.suffix:
        shutil.make_archive(str(folder), "zip", folder)


def _scale(survey: Survey, reviewed: list[Contact]) -> tuple[float, int]:
    """One size for all, or a chip's size alone would give its class away."""
    lengths: dict[str, list[float]] = {}
    for contact in reviewed:
        if contact.best and contact.status == "confirmed":
            lengths.setdefault(contact.label, []).append(contact.best.detection.length_m)
    side_m = _SIDE_PER_LENGTH * max(map(np.median, lengths.values()), default=_UNMEASURED_M)
    pixel_m = round(max(survey.store.card.scales[0].pixel_m, float(side_m) / _SIDE_PX[1]), 3)
    return pixel_m, int(np.clip(round(side_m / pixel_m), *_SIDE_PX))


def _showing(contact: Contact) -> list[ContactLook]:
    """The passes that show the object. A miss may be bare seabed, which would teach a falsehood."""
    hits = [look for look in contact.looks if look.detection_id]
    return hits or sorted(contact.looks, key=lambda look: -look.pod)[:1]


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)
