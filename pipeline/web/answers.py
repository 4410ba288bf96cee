"""The map's records as the page takes them. Positions are latitude first, as Leaflet's are."""

from typing import Any

import msgspec
import numpy as np
import shapely

from ...schemas.evidence import Track
from ...schemas.maps import Contact, ContactLook, Pass
from ...schemas.topics.status import BoatStatus
from ...transforms.sonar.windows import window_at
from ..exports import wording
from ..exports.survey import NamedLine, Survey
from ..survey.chips import view_side_m

Json = dict[str, Any]

_SILENT_S = 15.0
_TRACK_TOLERANCE_DEG = 1e-6  # a tenth of a metre
_SHOWN_GAPS, _SHOWN_LINES = 500, 60
_CHIP_WINDOWS = 4  # after a look, those that may still add to its chip


def contact_row(contact: Contact, latest: dict[str, int]) -> Json:
    """`latest` is each vessel's newest window."""
    seen = contact.best.detection if contact.best else None
    cover = max(contact.looks, key=lambda look: (look.confidence, look.pod), default=None)
    row = msgspec.structs.asdict(contact)
    del row["best"], row["looks"]
    return row | {
        "name": wording.label_title(contact.label),
        "seen_in": wording.seen_in(contact),
        "cover": cover and _look(contact, cover, latest),
        **{
            name: getattr(seen, name, None)
            for name in ("length_m", "width_m", "height_m", "altitude_m")
        },
    }


def contact_detail(contact: Contact, latest: dict[str, int], again: NamedLine | None) -> Json:
    return contact_row(contact, latest) | {
        "position": wording.position(contact.latitude, contact.longitude),
        "waypoint": wording.waypoint_name(contact),
        "chip_m": view_side_m(contact),
        "looks": [_look(contact, look, latest) for look in contact.looks],
        "second_look": again and _line(again),
    }


def track(found: Pass) -> Json:
    return {"id": found.id, "end_us": found.end_us, "positions": _positions(found.track)}


def boat(status: BoatStatus, wake: Track) -> Json:
    here = [status.latitude, status.longitude]
    return {
        "vessel": status.vessel,
        "latitude": status.latitude,
        "longitude": status.longitude,
        "heading_deg": next(
            h for h in (status.heading_deg, *wake.heading_deg[-1:], 0) if h is not None
        ),
        "silent_s": round(status.silent_s) if status.silent_s > _SILENT_S else None,
        "wake": [*_positions(wake), here],
    }


def plan(survey: Survey) -> Json:
    gaps, lines = survey.gaps, survey.fill_lines
    return {
        "area_m2": survey.plan.area_m2,
        "gaps_m2": survey.gaps_m2,
        "mean_pod": survey.plan.mean_pod,
        "gap_count": len(gaps),
        "line_count": len(lines),
        "lines": [_line(line) for line in lines[:_SHOWN_LINES]],
        "gaps": [
            {
                "area_m2": gap.area_m2,
                "position": " ".join(wording.position(*gap.middle)),
                "polygon": polygons(gap.outline)[0],
            }
            for gap in gaps[:_SHOWN_GAPS]
        ],
    }


def polygons(shape: shapely.Geometry) -> list[list[list[list[float]]]]:
    return [
        [
            shapely.get_coordinates(ring)[:, ::-1].round(7).tolist()
            for ring in shapely.get_rings(part)
        ]
        for part in shapely.get_parts(shape)
    ]


def _look(contact: Contact, look: ContactLook, latest: dict[str, int]) -> Json:
    since = min(abs(latest.get(look.vessel, 0) - window_at(look.time_us)), _CHIP_WINDOWS)
    # The stamp goes in the chip's address, and changes when its picture would.
    stamp = f"{look.time_us}_{look.ground_range_m:.2f}_{view_side_m(contact):g}_{since}"
    return msgspec.structs.asdict(look) | {"hit": look.detection_id is not None, "stamp": stamp}


def _line(named: NamedLine) -> Json:
    line = named.line
    return {
        "name": named.name,
        "positions": [line.start[::-1], line.end[::-1]],
        "start": " ".join(wording.position(*line.start[::-1])),
        "heading_deg": line.heading_deg,
        "length_m": line.length_m,
    }


def _positions(path: Track) -> list[list[float]]:
    points = np.column_stack([path.latitude, path.longitude])
    if len(points) > 2:
        simple = shapely.simplify(
            shapely.LineString(points), _TRACK_TOLERANCE_DEG, preserve_topology=False
        )
        points = shapely.get_coordinates(simple)
    return points.round(7).tolist()
