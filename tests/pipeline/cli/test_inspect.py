import json

import cv2
import numpy as np
import pytest
from support.cli import swathmap
from support.recordings import START_US, make_pings, write
from support.shared import shared_path
from swathmap.pipeline.inspection.picture import make_waterfall
from swathmap.pipeline.inspection.report import inspect_recording
from swathmap.pipeline.inspection.text import describe
from swathmap.schemas.formats import open_recording


def northward(speed_mps, count=300, **columns):
    """A new fix each second."""
    latitude = 53.47 + np.arange(count) // 10 * speed_mps / 111_295
    return make_pings(count, **({"latitude": latitude, "longitude": 14.66} | columns))


def report_of(path):
    return inspect_recording(open_recording(str(path)))


def test_json_and_a_picture(tmp_path):
    path = write(tmp_path / "a.xtf", northward(2.0))
    report = json.loads(swathmap("inspect", path, "--json", "--picture", tmp_path / "w.png").stdout)
    assert (report["format"], report["pings"], report["range_m"]) == ("xtf", 300, 20)
    assert (report["start"], report["duration_s"]) == ("2026-06-01T09:00:00.000Z", 29.9)
    assert [(c["side"], c["ping_hz"]) for c in report["channels"]] == [
        ("port", 10),
        ("starboard", 10),
    ]
    navigation = report["navigation"]
    assert (navigation["speed_mps"], navigation["fix_interval_s"], navigation["track_m"]) == (
        2,
        1,
        58,
    )
    assert report["smallest_object_m"] == 0.6
    picture = cv2.imread(str(tmp_path / "w.png"))
    orange = np.flatnonzero((picture[200] == (0, 160, 255)).all(axis=1))
    assert np.diff(orange) * 20 / 512 == pytest.approx([6], abs=0.2)


def test_one_bad_file_does_not_hide_the_rest(tmp_path):
    write(tmp_path / "good.jsf", northward(1.0))
    (tmp_path / "bad.xtf").touch()
    done = swathmap("inspect", tmp_path, check=False)
    assert done.returncode == 1
    assert "bad.xtf is empty" in done.stderr
    assert "port 455 kHz: 300 pings at 10 a second, range 20.0 m" in done.stdout


def test_a_picture_never_replaces_a_file_that_it_did_not_draw(tmp_path):
    path = write(tmp_path / "a.png", northward(1.0))
    before = path.read_bytes()
    assert swathmap("inspect", path, "--picture", path, check=False).returncode == 1
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("pings", "words"),
    [
        (northward(0.0), "hardly moved"),
        (northward(4.0), "Go slower"),
        (northward(1.0, altitude_m=25), "do not reach the bed"),
        (northward(1.0, latitude=np.nan, longitude=np.nan), "has no positions"),
        (northward(1.0, heading_deg=np.nan), "the course will be used"),
        (northward(1.0, 1), "1 pings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_crew_should_know_is_said(tmp_path, pings, words):
    assert words in describe(report_of(write(tmp_path / "a.xtf", pings)))


def test_a_jump_and_a_pause_do_not_bend_the_figures(tmp_path):
    steps = np.arange(600)
    time_us = START_US + 100_000 * steps + 900_000_000 * (steps >= 400)
    latitude = 53.47 + steps // 10 / 111_295 + 0.01 * (steps // 10 == 20)
    report = report_of(
        write(tmp_path / "a.xtf", northward(1, 600, time_us=time_us, latitude=latitude))
    )
    assert (report.navigation.jumps, report.navigation.speed_mps) == (1, 1)
    assert report.channels[0].ping_hz == 10


def test_the_bottom_line_follows_the_river_bed_through_its_bad_depths():
    recording = open_recording(str(shared_path("recordings/humminbird-river")))
    waterfall = make_waterfall(recording, inspect_recording(recording))
    good, bad = slice(1500, 2300), slice(2550, None)
    assert np.median(np.abs(waterfall.bottom_m - waterfall.logged_m)[good]) < 0.2
    assert np.median(waterfall.logged_m[bad]) > 3
    assert 0.7 < waterfall.bottom_m[bad].min() < waterfall.bottom_m[bad].max() < 2.2
