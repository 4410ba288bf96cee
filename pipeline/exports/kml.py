"""KML for Google Earth: a folder each for contacts, tracks, gaps and suggested lines."""

import html
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from ...schemas.maps import Contact
from .layers import LAYERS
from .markup import add, save
from .survey import Survey
from .wording import describe, label_title, position

# KML writes colours as alpha, blue, green, red.
_PINS = {"unreviewed": "ff1d20c4", "confirmed": "ff4dd3ff", "rejected": "ffa39484"}
_SHAPES = {"tracks": "ffffffff", "gaps": "800086e0", "lines": "ff8c12b4"}


def write(survey: Survey, layer: str, path: Path) -> None:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(root, "Document")
    add(document, "name", html.escape(survey.name, quote=False))
    for name, colour in (_PINS | _SHAPES).items():
        style = add(document, "Style", id=name)
        for part in ("IconStyle",) if name in _PINS else ("LineStyle", "PolyStyle"):
            add(add(style, part), "color", colour)
    for name in ("contacts", *_SHAPES) if layer == "all" else (layer,):
        folder = add(document, "Folder")
        add(folder, "name", name)
        for at, feature in enumerate(LAYERS[name].features(survey)):
            mark = add(folder, "Placemark")
            if name == "contacts":
                _contact(mark, survey.contacts[at], feature, survey)
            else:
                add(mark, "name", f"P{at + 1}" if name == "tracks" else feature.id)
                add(mark, "styleUrl", f"#{name}")
            _geometry(mark, LAYERS[name].geometry, feature.geometry.coordinates)
    save(root, path)


def _contact(mark: Element, contact: Contact, feature: Any, survey: Survey) -> None:
    add(mark, "name", html.escape(f"{contact.rank}. {label_title(contact.label)}", quote=False))
    add(mark, "visibility", int(contact.status != "rejected"))
    where = " ".join(position(contact.latitude, contact.longitude))
    lines = [where, describe(contact, survey.units), *contact.remarks.splitlines()]
    # Viewers show a description as HTML, so its text is escaped for that as well as for XML.
    add(mark, "description", "<br>".join(html.escape(line, quote=False) for line in lines))
    add(mark, "styleUrl", f"#{contact.status}")
    data = add(mark, "ExtendedData")
    for name, value in msgspec.to_builtins(feature.properties).items():
        if value is not None:
            add(add(data, "Data", name=name), "value", value)


def _geometry(mark: Element, kind: str, coordinates: Any) -> None:
    shape = add(mark, kind)
    if kind != "Polygon":
        _coordinates(shape, [coordinates] if kind == "Point" else coordinates)
        return
    for at, ring in enumerate(coordinates):
        boundary = add(shape, "innerBoundaryIs" if at else "outerBoundaryIs")
        _coordinates(add(boundary, "LinearRing"), ring)


def _coordinates(parent: Element, points: list[tuple[float, float]]) -> None:
    add(parent, "coordinates", " ".join(f"{(x + 180) % 360 - 180:.8f},{y:.8f}" for x, y in points))
