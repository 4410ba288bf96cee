"""From a file to a survey folder through the command, with the bundled detector."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
from pyproj import Transformer
from support.cli import swathmap
from support.plates import map_of
from support.recordings import read_all, write
from swathmap.models.detector import load_detector
from swathmap.models.simulator import (
    Boat,
    Navigation,
    Scene,
    Sonar,
    Survey,
    Thing,
    lawnmower,
    simulate,
    truth_of,
)
from swathmap.models.simulator.scenarios import demo

SURVEY = Survey(
    scene=Scene((Thing("body", 4, 6, heading_deg=100, seed=4, strength=3),)),
    lines=lawnmower(1, 40, heading_deg=120),
    sonar=Sonar(samples=600, ping_hz=20),
    boat=Boat(speed_mps=1.25),
    navigation=Navigation(drift_m=0, pass_offset_m=0),
)


def contacts_in(out):
    return json.loads((out / "contacts.geojson").read_text(encoding="utf-8"))["features"]


def miss_m(survey, contact, thing=0):
    longitude, latitude = contact["geometry"]["coordinates"]
    truth = survey.scene.things[thing]
    east_m, north_m = survey.to_local(np.array([latitude]), np.array([longitude]))
    return np.hypot(east_m - truth.east_m, north_m - truth.north_m)[0]


def test_the_body_that_stays_ranks_above_the_fish_seen_once(tmp_path):
    swathmap("simulate", tmp_path / "search.xtf")
    swathmap("process", tmp_path / "search.xtf", "--out", tmp_path / "out")
    survey, contacts = demo(), contacts_in(tmp_path / "out")
    body = contacts[0]["properties"]
    assert miss_m(survey, contacts[0]) < body["radius_m"] < 5
    assert (body["label"], body["passes_detected"], body["passes_looked"]) == ("body", 4, 4)
    (fish,) = (c["properties"] for c in contacts if miss_m(survey, c, thing=1) < 2)
    assert fish["passes_detected"] == 1 < fish["passes_looked"]
    assert fish["confidence"] < body["confidence"] / 1.5


def test_midnight_on_the_antimeridian_gives_one_answer_in_any_time_zone(tmp_path):
    start = datetime(2026, 12, 31, 23, 59, 44, tzinfo=UTC)
    survey = replace(SURVEY, latitude=-16.8, longitude=180.0, start=start)
    recording = write(tmp_path / "Taveuni é 1.XTF", *simulate(survey))
    outs = [tmp_path / "utc", tmp_path / "chatham"]
    for out, zone in zip(outs, ("UTC0", "CHAST-12:45"), strict=True):
        swathmap("process", recording, "--out", out, env=os.environ | {"TZ": zone})
    assert contacts_in(outs[0]) == contacts_in(outs[1])
    cells = [pq.read_table(out / "cells.parquet") for out in outs]
    assert cells[0].equals(cells[1])
    (contact,) = contacts_in(outs[0])
    assert miss_m(survey, contact) < 0.3
    assert json.loads((outs[0] / "summary.json").read_text())["passes"] == 1

    body = truth_of(survey)[0]
    with rasterio.open(outs[0] / "mosaic.tif") as mosaic:
        assert max(mosaic.shape) * mosaic.res[0] < 100
        to_mosaic = Transformer.from_crs(4326, mosaic.crs, always_xy=True)
        row, column = mosaic.index(*to_mosaic.transform(body.longitude, body.latitude))
        half = round(0.5 / mosaic.res[0])
        grey = mosaic.read(1, masked=True)
    around = grey[row - half : row + half, column - half : column + half].compressed()
    assert np.percentile(around, 85) > np.percentile(grey.compressed(), 99)


@pytest.mark.parametrize(
    ("suffix", "within_m"),
    [
        (".jsf", 0.4),
        (".svlog", 0.4),
        (".logdoc", 0.4),
        (".png", 0.4),
        (".DAT", 1),
        (".sl2", 1),
        (".sl3", 1),
    ],
)
def test_every_format_puts_the_body_in_its_place(tmp_path, suffix, within_m):
    """Humminbird and Lowrance keep positions to a whole metre."""
    pings = read_all(write(tmp_path / f"a{suffix}", *simulate(SURVEY)))[1]
    (contact,) = map_of([pings], load_detector()).contacts
    point = {"geometry": {"coordinates": (contact.longitude, contact.latitude)}}
    assert contact.label == "body"
    assert miss_m(SURVEY, point) < within_m
