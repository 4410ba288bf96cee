"""From a folder of chips to a detector, and its scores on chips, images and a survey."""

import hashlib
import json
import os

import cv2
import pytest
from support.cli import swathmap
from support.stills import plant, save, seabed, write_chips


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds m.onnx, which was made where PyTorch cannot be imported."""
    folder = tmp_path_factory.mktemp("teaching")
    (folder / "torch.py").write_text("raise ImportError('No module named torch')")
    write_chips(folder / "chips", 6)
    (folder / "chips/chips.toml").write_text('pixel_m = 0.05\nside = "starboard"\n')
    without_torch(folder, "learn", "chips", "--out", "m.onnx")
    return folder


def without_torch(folder, *arguments, check=True):
    return swathmap(
        *arguments, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, check=check
    )


def figures(*arguments, **options):
    return json.loads(swathmap("evaluate", *arguments, "--json", **options).stdout)


def test_the_learnt_model_finds_and_names_objects_in_a_scene_at_another_scale(folder, tmp_path):
    image = seabed((240, 320), 999)
    spots = [(60, 50, "bar"), (230, 90, "disc"), (120, 190, "disc")]
    for x, y, shape in spots:
        plant(image, x, y, shape, shadow=-1)
    save(tmp_path / "set/a.png", cv2.resize(image, None, fx=2, fy=2))
    spots[2] = (280, 200, "bar")  # so the truth lacks one object, and has one that is not there
    rows = (f"{shape} {x / 320} {y / 240} 0.06 0.1\n" for x, y, shape in spots)
    (tmp_path / "set/a.txt").write_text("".join(rows))
    options = ("--model", folder / "m.onnx", "--pixel-size", 0.025, "--side", "port")
    found = figures(tmp_path / "set", *options, "--out", tmp_path / "report")
    assert [found["all"][key] for key in ("hits", "false_alarms", "misses")] == [2, 1, 1]
    assert found["all"]["false_alarms_per_hectare"] == pytest.approx(1e4 / (12 * 16), abs=0.01)
    errors = json.loads((tmp_path / "report/figures.json").read_text())["errors"]
    assert [(e["kind"], e["label"]) for e in errors] == [("false alarm", "disc"), ("miss", "bar")]
    for name in ("curves.png", "errors.png"):
        assert cv2.imread(str(tmp_path / "report" / name)).std() > 10


def test_chips_get_a_confusion_table(folder, tmp_path):
    write_chips(tmp_path, 9)
    (tmp_path / "disc/8.png").rename(tmp_path / "bar/wrong.png")
    save(tmp_path / "Seabed/1.png", seabed((80, 80), 7))
    assert figures(tmp_path, "--model", folder / "m.onnx")["confusion"] == {
        "background": {"background": 1},
        "bar": {"bar": 9, "disc": 1},
        "disc": {"disc": 8},
    }


@pytest.fixture(scope="module")
def recording(folder):
    swathmap("simulate", folder / "a.xtf", "--duration", 20, "--samples", 512)
    return folder / "a.xtf"


def test_the_learnt_model_searches_a_recording(folder, recording, tmp_path):
    without_torch(folder, "process", recording, "--model", "m.onnx", "--out", tmp_path / "survey")
    text = (tmp_path / "survey/summary.json").read_text()
    assert hashlib.sha256((folder / "m.onnx").read_bytes()).hexdigest() in text
    assert json.loads(text)["searched_m2"] > 100


def test_a_survey_is_scored_against_the_truth(recording, tmp_path):
    survey = tmp_path / "survey"
    swathmap("process", recording, "--model", "anomaly", "--out", survey)
    contacts = json.loads((survey / "contacts.geojson").read_text())["features"]
    longitude, latitude = contacts[0]["geometry"]["coordinates"]
    label = contacts[0]["properties"]["label"]
    rows = [f"{label},{latitude + north},{longitude}" for north in (1e-5, 0.01)]
    (tmp_path / "truth.csv").write_text("\n".join(["label,lat,lon", *rows]))

    found = figures(survey, "--truth", tmp_path / "truth.csv", "--out", tmp_path / "report")
    assert (found["all"]["hits"], found["all"]["misses"]) == (1, 1)
    assert sum(row["false_alarms"] for row in found["labels"].values()) == len(contacts) - 1
    assert found["median_error_m"] == pytest.approx(1.11, abs=0.05)
    searched_m2 = json.loads((survey / "summary.json").read_text())["searched_m2"]
    assert found["hectares"] == pytest.approx(searched_m2 / 1e4, rel=0.01)
    assert "does not call searched: 1" in found["notes"][0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train chips --out m.onnx", ".[train]"),
        ("learn chips/bar --out m.onnx", "no labels"),
        ("learn chips --out chips/chips.toml", "ends in .onnx"),
        ("evaluate chips --model anomaly", "--rename bar=anomaly"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_old_model_whole(folder, command, cause):
    before = (folder / "m.onnx").read_bytes()
    done = without_torch(folder, *command.split(), check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert (folder / "m.onnx").read_bytes() == before


@pytest.mark.parametrize("backbone", ["bundled", "Bundled"])
def test_weights_for_the_bundled_backbone_are_refused(tmp_path, backbone):
    options = ("--backbone", backbone, "--weights", tmp_path / "w.safetensors")
    done = swathmap("learn", tmp_path, "--out", tmp_path / "m.onnx", *options, check=False)
    assert done.returncode == 2
    assert "name their network" in done.stderr
