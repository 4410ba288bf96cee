"""The whole station without a broker."""

import random
import re
import resource
import shutil
import signal
import time

import httpx
import pyarrow as pa
import pytest
from support.cli import swathmap
from support.station import (
    assert_same_map,
    cell_count,
    eventually,
    map_in,
    pieces,
    processed,
    running,
    search,
    status_of,
    summary_of,
)
from swathmap.pipeline.batch.run import process_recordings
from swathmap.pipeline.live import intake
from swathmap.pipeline.live.lane import FAILED
from swathmap.pipeline.live.sources import Delivery, replay
from swathmap.pipeline.live.station import run_station
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.schemas.errors import UserError
from swathmap.schemas.pings import column
from swathmap.schemas.settings import Settings

SETTINGS = Settings(model="anomaly")
FILES = {
    "summary.json",
    "contacts.geojson",
    "cells.parquet",
    "detections.parquet",
    "map.png",
    "mosaic.tif",
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two passes as a file, and the map that `process` makes of it."""
    folder = tmp_path_factory.mktemp("reference") / "search"
    return folder.with_suffix(".parquet"), processed(folder, search()[:1800])


def test_two_boats_and_two_frequencies_give_the_batch_map_in_any_order(tmp_path):
    boats = [search("alpha", frequencies_khz=(450, 900))[:2000], search("bravo", 1)[:1000]]
    expected = processed(tmp_path / "batch", *boats)
    assert {d["properties"]["vessel"] for d in expected["detections"].values()} == {
        "alpha",
        "bravo",
    }
    rng = random.Random(0)
    sent = [part for boat in boats for size in (173, 41) for part in pieces(boat, size)]
    rng.shuffle(sent)
    summary = run_station(replay(sent), tmp_path / "live", SETTINGS)
    assert_same_map(map_in(tmp_path / "live"), expected)
    assert summary["pings"] == 3000
    assert summary["skipped"]["duplicate pings"] == 3000

    process_recordings([tmp_path / "live"], tmp_path / "again", SETTINGS, workers=1)
    assert_same_map(map_in(tmp_path / "again"), expected)


def test_a_silent_boat_is_mapped_to_its_last_ping_while_the_source_is_open(tmp_path):
    pings = search()[:500]
    expected = len(processed(tmp_path / "batch", pings)["cells"])

    def source(_):
        yield Delivery([pings])
        for _ in range(600):
            if cell_count(tmp_path / "live") == expected:
                return
            yield Delivery()
            time.sleep(0.2)
        raise UserError("the last windows were never mapped")

    run_station(source, tmp_path / "live", SETTINGS)


@pytest.mark.parametrize(("name", "step"), [("time_us", -3_600_000_000), ("number", -300)])
def test_a_clock_that_jumps_or_a_counter_that_restarts_begins_a_new_pass(tmp_path, name, step):
    before, after = search()[:300], search()[300:600]
    shifted = pa.array(column(after, name) + step)
    after = after.set_column(after.schema.get_field_index(name), name, shifted)
    summary = run_station(replay(pieces(before, 50) + pieces(after, 50)), tmp_path, SETTINGS)
    assert (summary["passes"], summary["pings"]) == (2, 600)


def test_a_window_that_breaks_the_graph_is_counted_and_the_survey_goes_on(tmp_path, monkeypatch):
    broken, bin_looks = [], Fuser.bin_looks

    def flawed(fuser, evidence):
        if evidence.window % 5 == 2:
            broken.append(evidence.pings)
            raise ZeroDivisionError
        return bin_looks(fuser, evidence)

    monkeypatch.setattr(Fuser, "bin_looks", flawed)
    summary = run_station(replay([search()[:600]]), tmp_path, SETTINGS)
    assert summary["skipped"][FAILED] == sum(broken) > 0
    assert summary["pings"] == 600 - sum(broken)


def test_a_file_that_cannot_be_replaced_does_not_stop_the_survey(tmp_path):
    def source(_):
        (blocked := tmp_path / "contacts.geojson").mkdir()
        yield Delivery([search()[:300]])
        while not ((now := status_of(tmp_path)) and now.problems):
            time.sleep(0.2)
            yield Delivery()
        blocked.rmdir()
        yield Delivery([search()[300:600]])

    assert run_station(source, tmp_path, SETTINGS)["pings"] == 600


def test_ctrl_c_leaves_a_whole_folder_and_the_next_run_carries_on(tmp_path, recording):
    (file, expected), out = recording, tmp_path / "out"
    command = ("stream", file, "--out", out, "--model", "anomaly")
    with running(*command, "--speed", 2, "--metrics", 0) as station:
        url = eventually(lambda: re.search(r"(http://\S+)/metrics", station.said()))[1]
        page = eventually(
            lambda: (
                "boat_swept" in (text := httpx.get(f"{url}/metrics").text)
                and re.search(
                    r"swathmap_windows_total [1-9].*boat_pings_total\{vessel=\"alpha\"\} [1-9]",
                    text,
                    re.S,
                )
            )
        )
        assert "swathmap_healthy 1" in page.string
        assert httpx.get(f"{url}/health").json() == {"healthy": True, "problems": []}
        second = swathmap(*command, check=False)
        assert second.returncode == 1
        assert "another swathmap is writing" in second.stderr
        station.send_signal(signal.SIGINT)
        station.ends()
    assert {path.name for path in out.iterdir()} >= FILES
    assert 0 < summary_of(out)["pings"] < 1800
    swathmap(*command)
    assert_same_map(map_in(out), expected)


def test_a_disk_that_fills_stops_it_cleanly_and_loses_nothing(tmp_path, recording):
    (file, expected), out = recording, tmp_path / "out"
    command = ("stream", file, "--out", out, "--model", "anomaly")
    limit = (resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    done = swathmap(
        *command, "--speed", 30, check=False, preexec_fn=lambda: resource.setrlimit(*limit)
    )
    assert done.returncode == 1
    assert "the disk is full" in done.stderr
    assert "while running" not in done.stderr
    swathmap(*command)
    assert_same_map(map_in(out), expected)


def test_it_finishes_the_folder_before_the_last_of_the_disk_goes(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)

    def source(_):
        yield Delivery([search()[:600]])
        monkeypatch.setattr(intake, "CHECKPOINT_S", 0)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**20))
        while True:
            yield Delivery()

    with pytest.raises(UserError, match="only 1 MB are left"):
        run_station(source, tmp_path, SETTINGS)
    assert summary_of(tmp_path)["pings"] == 600


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Give either a SOURCE"),
        (("missing.xtf",), "missing.xtf: no such file"),
        (("FILE", "--speed", "fast"), "--speed fast"),
        (("FILE", "--until-idel", "3"), "--until-idel"),
        (("FILE", "--metrics", "nine"), "--metrics nine"),
        (("tcp://nowhere",), "tcp://HOST:PORT"),
        (("--kafka", "127.0.0.1:9"), "--survey NAME"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, recording, arguments, words):
    arguments = [recording[0] if word == "FILE" else word for word in arguments]
    done = swathmap("stream", "--out", tmp_path, "--model", "anomaly", *arguments, check=False)
    assert done.returncode == 1
    assert words in done.stderr
