"""A small simulated fleet, and ways to compare what different runners make of it."""

import json
from dataclasses import replace
from datetime import timedelta

import h3
import pyarrow.parquet as pq
from swathmap.models.simulator import Boat, Navigation, Sonar, simulate
from swathmap.models.simulator.scenarios import demo
from swathmap.schemas.formats.xtf import write_xtf

# Three of the regions that key a batch run's fusion meet here, and the body lies a metre away.
# At this corner, Flink's hash also gives each of two workers some of the regions.
CORNER = h3.cell_to_boundary(h3.latlng_to_cell(53.47, 14.66, 7))[3]
SUMMARY_KEYS = ("pings", "pings_used", "passes", "searched_m2", "cells", "detections", "contacts")


def fleet():
    """Two boats over one body at once. The second tows its sonar on a cable that nobody logged."""
    place = {"latitude": CORNER[0], "longitude": CORNER[1]}
    first = replace(demo(), vessel="boat", sonar=Sonar(samples=512, ping_hz=20), **place)
    second = replace(
        first,
        vessel="boat-2",
        start=first.start + timedelta(seconds=40),
        boat=Boat(speed_mps=1.2, layback_m=6),
        navigation=Navigation(logs_layback=False, pass_offset_m=1),
        seed=1,
    )
    return [list(simulate(survey)) for survey in (first, second)]


def write_fleet(folder, boats):
    """The first boat's log is cut into two files in the middle of a pass."""
    first, second = boats
    (folder / "day one").mkdir(parents=True)
    write_xtf(folder / "day one/a.xtf", first[:2])
    write_xtf(folder / "day one/b [2].xtf", first[2:])
    write_xtf(folder / "towed.xtf", second)
    return folder


def map_in(folder):
    """The cells, detections, contacts and counts of a survey folder or of a partitioned run."""
    summary = json.loads((folder / "summary.json").read_text())
    return {
        "cells": pq.read_table(folder / "cells.parquet").sort_by("h3").to_pylist(),
        "detections": pq.read_table(folder / "detections.parquet").sort_by("id").to_pylist(),
        "contacts": json.loads((folder / "contacts.geojson").read_text())["features"],
        "counts": {key: summary[key] for key in (*SUMMARY_KEYS, "rejected", "mended")},
        "notes": sorted(summary["notes"]),
    }


def assert_same_map(folder, expected):
    ours, theirs = map_in(folder), map_in(expected)
    assert len(theirs["cells"]) > 100
    assert theirs["contacts"][0]["properties"]["passes_detected"] > 1
    for part, value in theirs.items():
        assert ours[part] == value, part
