"""GPX 1.1 for chartplotters: contacts as waypoints, suggested lines as routes, passes as tracks."""

from pathlib import Path
from xml.etree.ElementTree import Element

from .markup import add, save
from .survey import Survey
from .wording import describe, label_title, utc, waypoint_name


def write(survey: Survey, layer: str, path: Path) -> None:
    root = Element(
        "gpx", xmlns="http://www.topografix.com/GPX/1/1", version="1.1", creator="swathmap"
    )
    add(add(root, "metadata"), "name", survey.name)
    {"contacts": _waypoints, "lines": _routes, "tracks": _tracks}[layer](root, survey)
    save(root, path)


def _waypoints(root: Element, survey: Survey) -> None:
    # A chartplotter shows only a name, so a rejected contact there would draw a diver.
    for contact in (c for c in survey.contacts if c.status != "rejected"):
        point = _point(root, "wpt", contact.latitude, contact.longitude)
        if contact.best:
            add(point, "time", utc(contact.best.detection.time_us))
        add(point, "name", waypoint_name(contact))
        add(point, "cmt", contact.remarks or label_title(contact.label))
        add(point, "desc", describe(contact, survey.units))
        add(point, "sym", "Diver Down Flag 1" if contact.status == "confirmed" else "Waypoint")
        add(point, "type", contact.label)


def _routes(root: Element, survey: Survey) -> None:
    for name, purpose, line in survey.lines:
        route = add(root, "rte")
        add(route, "name", name)
        add(route, "desc", purpose)
        for end, place in (("A", line.start[::-1]), ("B", line.end[::-1])):
            add(_point(route, "rtept", *place), "name", f"{name}-{end}")


def _tracks(root: Element, survey: Survey) -> None:
    for number, each in enumerate(survey.passes, 1):
        track = add(root, "trk")
        add(track, "name", f"P{number}")
        add(track, "desc", each.vessel)
        segment, knots = add(track, "trkseg"), each.track
        for time_us, *place in zip(knots.time_us, knots.latitude, knots.longitude, strict=True):
            add(_point(segment, "trkpt", *place), "time", utc(time_us))


def _point(parent: Element, tag: str, latitude: float, longitude: float) -> Element:
    east = (round(longitude, 7) + 180) % 360 - 180
    return add(parent, tag, lat=f"{latitude:.7f}", lon=f"{east:.7f}")
