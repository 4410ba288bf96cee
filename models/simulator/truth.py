"""What a simulated survey really holds, for scoring its map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .scene import Thing
from .shapes import TARGETS
from .survey import Survey


@dataclass(frozen=True)
class Truth:
    thing: Thing
    latitude: float
    longitude: float
    lines_in_range: int  # lines that had it within the sonar's range while it was there

    @property
    def target(self) -> bool:
        return self.thing.kind in TARGETS


def truth_of(survey: Survey) -> list[Truth]:
    """Every object in the scene, targets and clutter."""
    things = survey.scene.things
    places = np.array([(thing.east_m, thing.north_m) for thing in things]).reshape(-1, 2)
    since, until = np.array([thing.present_s for thing in things]).reshape(-1, 2).T
    reach_m = np.sqrt(max(survey.sonar.range_m**2 - survey.boat.altitude_m**2, 0))
    counts = np.zeros(len(things), int)
    for ends, times_s in _lines_run(survey):
        step = ends[1] - ends[0]
        along = (places - ends[0]) @ step / (step @ step)
        aside_m = np.linalg.norm(places - ends[0] - along[:, None] * step, axis=1)
        abeam_s = times_s[0] + along * (times_s[1] - times_s[0])
        there = (since <= abeam_s) & (abeam_s < until)
        counts += (along >= 0) & (along <= 1) & (aside_m < reach_m) & there
    latitudes, longitudes = survey.to_geographic(*places.T)
    rows = zip(things, latitudes.tolist(), longitudes.tolist(), counts.tolist(), strict=True)
    return [Truth(*row) for row in rows]


def _lines_run(survey: Survey) -> list[tuple[np.ndarray, np.ndarray]]:
    """The ends and times of each line, as far as the survey lasts."""
    spans_s = np.minimum(survey.line_times_s, survey.end_s)
    return [(np.transpose(survey.pose(span)[:2]), span) for span in spans_s if span[1] > span[0]]


def truth_geojson(survey: Survey) -> dict[str, Any]:
    """A point for each object, and the true lines of the transducer."""
    features = []
    for truth in truth_of(survey):
        thing = truth.thing
        sizes = zip(("length_m", "width_m", "height_m"), thing.size_m, strict=True)
        properties = {
            "label": thing.kind,
            "target": truth.target,
            "looks_like": thing.looks_like,
            **{name: round(size, 2) for name, size in sizes},
            "heading_deg": round(thing.heading_deg, 1),
            "lines_in_range": truth.lines_in_range,
        }
        features.append(_feature("Point", [truth.longitude, truth.latitude], properties))
    for i, (ends, times_s) in enumerate(_lines_run(survey)):
        east_m, north_m = survey.pass_offsets_m[i].round(3).tolist()
        start_s, end_s = times_s.round(2).tolist()
        line = {"line": i + 1, "start_s": start_s, "end_s": end_s}
        line |= {"gps_east_m": east_m, "gps_north_m": north_m}
        points = np.transpose(survey.to_geographic(*ends.T)[::-1]).tolist()
        features.append(_feature("LineString", points, line))
    return {"type": "FeatureCollection", "simulated": True, "features": features}


def _feature(kind: str, coordinates: list, properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
