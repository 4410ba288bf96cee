"""Each layer of a survey as GeoJSON features. Every table and vector format starts from these."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...schemas.topics import features as topics
from .survey import Survey
from .wording import moment


class TrackProperties(msgspec.Struct, frozen=True):
    id: str
    vessel: str
    start: datetime
    end: datetime
    layback_m: float
    east_m: float
    north_m: float


class GapProperties(msgspec.Struct, frozen=True):
    id: str
    area_m2: float


class LineProperties(msgspec.Struct, frozen=True):
    id: str
    purpose: str
    heading_deg: float
    length_m: float


class LineString(msgspec.Struct, frozen=True, tag=True):
    coordinates: list[tuple[float, float]]


class Feature(msgspec.Struct, frozen=True, tag=True):
    id: str
    geometry: Any
    properties: Any


class Layer(NamedTuple):
    features: Callable[[Survey], Iterable[Any]]
    properties: type[msgspec.Struct]
    geometry: str


def line_string(latitudes: Sequence[float], longitudes: Sequence[float]) -> LineString:
    """A line that crosses the antimeridian stays whole, by running past 180 degrees."""
    points = np.column_stack([np.unwrap(longitudes, period=360), latitudes])
    return LineString(points.round(8).tolist())


def _tracks(survey: Survey) -> Iterable[Feature]:
    for each in survey.passes:
        shifts = (round(m, 2) for m in (each.layback_m, each.east_m, each.north_m))
        facts = TrackProperties(
            each.id, each.vessel, moment(each.start_us), moment(each.end_us), *shifts
        )
        yield Feature(each.id, line_string(each.track.latitude, each.track.longitude), facts)


def _gaps(survey: Survey) -> Iterable[Feature]:
    for number, gap in enumerate(survey.gaps, 1):
        rings = [
            np.round(ring.coords, 8).tolist()
            for ring in (gap.outline.exterior, *gap.outline.interiors)
        ]
        facts = GapProperties(f"G{number}", round(gap.area_m2, 1))
        yield Feature(facts.id, topics.Polygon(rings), facts)


def _lines(survey: Survey) -> Iterable[Feature]:
    for name, purpose, line in survey.lines:
        facts = LineProperties(name, purpose, round(line.heading_deg, 1), round(line.length_m, 1))
        yield Feature(name, line_string(*np.transpose([line.start, line.end])[::-1]), facts)


LAYERS = {
    "contacts": Layer(
        lambda s: map(topics.contact_feature, s.contacts), topics.ContactProperties, "Point"
    ),
    "cells": Layer(lambda s: topics.cell_features(s.cells), topics.CellProperties, "Polygon"),
    "detections": Layer(
        lambda s: map(topics.detection_feature, s.detections), topics.DetectionProperties, "Point"
    ),
    "tracks": Layer(_tracks, TrackProperties, "LineString"),
    "gaps": Layer(_gaps, GapProperties, "Polygon"),
    "lines": Layer(_lines, LineProperties, "LineString"),
}


def columns(layer: str) -> list[str]:
    """A layer's property names, with those of its clearest view last."""
    names = LAYERS[layer].properties.__struct_fields__
    if not issubclass(LAYERS[layer].properties, topics.View):
        return list(names)
    return sorted(names, key=topics.View.__struct_fields__.__contains__)
