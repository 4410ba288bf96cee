"""A printable report in one HTML file, with no scripts and nothing to fetch."""

import base64
import hashlib
import time
from functools import partial
from pathlib import Path

import cv2
import jinja2
import numpy as np

from ...schemas.maps import Contact, ContactLook, SurveyMap
from ..survey import mapstore
from ..survey.chips import view_chip, view_side_m
from ..survey.picture import draw_map
from ..survey.summary import summarise
from . import wording
from .survey import Survey

_ILLUSTRATED = 10  # the best contacts, besides any that were confirmed
_MAX_LOOKS = 8
_LISTED_GAPS = 10

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write(survey: Survey, layer: str, path: Path) -> None:
    notes = mapstore.read_notes(survey.store)
    found = SurveyMap(survey.passes, survey.detections, survey.cells, survey.contacts, notes)
    standing = [contact for contact in survey.contacts if contact.status != "rejected"]
    page = _templates.get_template("report.html").render(
        survey=survey,
        summary=summarise(survey.store, found),
        inputs=_inputs(survey),
        written_us=time.time_ns() // 1000,
        map_png=_embedded(draw_map(found), "png"),
        illustrated=[c for c in standing if c.rank <= _ILLUSTRATED or c.status == "confirmed"],
        gaps=survey.gaps[:_LISTED_GAPS],
        pass_numbers={each.id: number for number, each in enumerate(survey.passes, 1)},
        shown_looks=_shown_looks,
        chip=partial(_chip, survey),
        chip_m=view_side_m,
        length=partial(wording.length, survey.units),
        area=partial(wording.area, survey.units),
        words=wording,
    )
    path.write_text(wording.writable(page), encoding="utf-8")


def _inputs(survey: Survey) -> list[dict[str, str]]:
    """The recordings, or for pings that came live, each boat's archive of them."""
    found = [
        {"path": i.path, "about": f"{i.device or i.format}, {i.pings:,} pings", "sha256": i.sha256}
        for i in survey.store.inputs()
    ]
    for boat in sorted(survey.store.folder.glob("pings/*/")):
        files, digest = sorted(boat.glob("[!.]*.parquet")), hashlib.sha256()
        for file in files:
            with file.open("rb") as opened:
                hashlib.file_digest(opened, lambda whole=digest: whole)  # type: ignore[misc]
        about = "live pings; its files are hashed as one, in order of name"
        found.append({"path": f"pings/{boat.name}", "about": about, "sha256": digest.hexdigest()})
    return found


def _shown_looks(contact: Contact) -> list[ContactLook]:
    """Evenly from the strongest to the misses, so that a long list keeps both sides of the case."""
    ordered = sorted(contact.looks, key=lambda look: (-look.confidence, -look.pod))
    picks = np.linspace(0, len(ordered) - 1, min(len(ordered), _MAX_LOOKS)).round().astype(int)
    return sorted((ordered[k] for k in picks), key=lambda look: look.time_us)


def _chip(survey: Survey, contact: Contact, look: ContactLook) -> str:
    pixels = view_chip(survey.store, contact, look)[..., :3]
    return _embedded(
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(), "jpeg"
    )


def _embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
