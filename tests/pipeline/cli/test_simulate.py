import json
import tomllib

import cv2
import numpy as np
import pytest
import pyxtf
from support.cli import swathmap
from support.recordings import read_all
from swathmap.pipeline.cli import main
from swathmap.schemas.pings import column


def test_it_writes_xtf_that_another_reader_opens_and_the_truth(tmp_path):
    path = tmp_path / "new folder" / "Søk.XTF"
    swathmap("simulate", path, "--duration", 30, "--latitude", -33.9, "--longitude", 151.2)
    pings = pyxtf.xtf_read(str(path))[1][pyxtf.XTFHeaderType.sonar]
    assert len(pings) == 750
    assert [len(side) for side in pings[0].data] == [1024, 1024]
    where = (pings[0].SensorXcoordinate, pings[0].SensorYcoordinate)
    assert where == pytest.approx((151.2, -33.9), abs=1e-3)
    truth = json.loads(path.with_suffix(".truth.geojson").read_text())
    (body,) = (f for f in truth["features"] if f["properties"].get("target"))
    assert (body["properties"]["label"], body["properties"]["lines_in_range"]) == ("body", 1)
    assert body["geometry"]["coordinates"] == pytest.approx((151.2, -33.9), abs=3e-5)
    assert sorted(file.name for file in path.parent.iterdir()) == ["Søk.XTF", "Søk.truth.geojson"]


def test_options_reach_the_recording(tmp_path):
    options = "--scenario reference --duration 4 --range 30 --altitude 5 --speed 2 --layback 12"
    options += " --samples 300 --ping-rate 10 --16-bit --two-frequencies --gps-error 0"
    path = tmp_path / "a.parquet"
    swathmap("simulate", "--out", path, *options.split(), "--start", "2025-01-01 02:00+02:00")
    pings = read_all(path)[1]
    first = pings.slice(0, 1).to_pylist()[0]
    assert (len(pings), len(first["port"]), first["time_us"]) == (80, 600, 1_735_689_600_000_000)
    assert (first["port_range_m"], first["layback_m"]) == (30, 12)
    assert first["altitude_m"] == pytest.approx(5, abs=0.6)
    assert np.ptp(column(pings, "latitude")) * 111_300 == pytest.approx(7.8, rel=0.25)


def test_chips_come_in_class_folders_with_their_scale(tmp_path):
    swathmap("simulate", tmp_path, "--chips", 3, "--labels", "Body, cone", "--pixel-size", 0.05)
    chips = sorted(tmp_path.glob("*/*.png"))
    assert [chip.parent.name for chip in chips] == ["background"] * 3 + ["body"] * 3 + ["cone"] * 3
    assert cv2.imread(str(chips[0]), cv2.IMREAD_UNCHANGED).shape == (112, 112)
    assert tomllib.loads((tmp_path / "chips.toml").read_text())["pixel_m"] == 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name one file"),
        ("taken.xtf", "exists already"),
        ("taken.xtf/a.xtf", "cannot be written"),
        ("other.xtf --duration 1", "other.truth.geojson exists already"),
        ("a.doc", ".xtf"),
        ("a.sl2 --two-frequencies", "two frequencies"),
        ("a.png --scenario reference", "too large"),
        ("a.xtf --duration nan", "from 1 to"),
        ("a.xtf --altitude 20", "does not reach"),
        ("a.xtf --start yesterday", "not a time"),
        ("a.xtf --passes 3", "--scenario repeated"),
        ("chips --chips 2 --labels mermaid", "No such object: mermaid"),
        ("chips --chips 2 --labels cone,wreck", "--pixel-size"),
        (". --chips 2", "exists already"),
    ],
)
def test_a_mistake_names_its_cause_and_leaves_nothing_behind(
    tmp_path, monkeypatch, capsys, arguments, cause
):
    kept = {"taken.xtf": "a real recording", "other.truth.geojson": "real labels"}
    for name, text in kept.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["swathmap", "simulate", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code in (1, 2)
    assert cause in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == kept
