import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from itertools import islice

import cv2
import numpy as np
import pytest
from support.shared import SHARED, shared_path
from swathmap.models.detector import load_detector
from swathmap.models.recipe import chips
from swathmap.models.recipe.scenes import compose
from swathmap.models.recipe.sdvd import read_tiles
from swathmap.models.recipe.stocks import Real, fine_stock
from swathmap.pipeline.rebuild import windows_of
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.sonar.observe import observe


def rebuild(*arguments):
    command = [sys.executable, "-m", "swathmap.pipeline.rebuild", "--no-install"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_no_pass_is_in_two_splits():
    folder = shared_path("labelled/sdvd")
    rows = (line.split(",") for line in (folder / "index.csv").read_text().splitlines())
    group_of, splits = {folder / row[0]: row[4] for row in rows}, defaultdict(set)
    for tile in read_tiles(folder):
        splits[group_of[tile.path]].add(tile.split)
    assert {len(found) for found in splits.values()} == {1}
    assert set.union(*splits.values()) == {"train", "validation", "test"}


def test_the_boxes_of_composed_scenes_lie_on_echoes():
    rng, brighter = np.random.default_rng(0), []
    stock = fine_stock(rng, Real([], {}), 12)
    for _ in range(150):
        scene = compose(rng, stock)
        for x0, y0, x1, y1, _ in scene.truth.astype(int):
            echo = np.percentile(scene.levelled[y0:y1, x0:x1], 85)
            brighter.append(echo > np.percentile(scene.levelled, 85))
    assert len(brighter) > 50
    assert np.mean(brighter) > 0.75


@pytest.mark.skipif(not find_spec("timm"), reason="the train extra is not installed")
def test_a_model_that_is_scored_on_held_out_data_never_trains_on_it():
    from swathmap.models.recipe.build import syllabus

    seen = syllabus(Real(read_tiles(shared_path("labelled/sdvd")), {"river": [], "reef": []}))
    for name in ("features", "base", "without-river", "without-reef"):
        assert {tile.split for tile in seen[name].tiles} == {"train"}
    assert [list(seen[name].seabeds) for name in ("base", "without-river", "without-reef")] == [
        [],
        ["reef"],
        ["river"],
    ]


def test_chips_of_objects_stand_out_from_chips_of_seabed():
    spreads = defaultdict(list)
    for chip, label in islice(chips.examples(Real([], {}), np.random.default_rng(0)), 400):
        middle = cv2.blur(chip, (5, 5))[32:96, 32:96]
        spreads[chips.CLASSES[label] == "seabed"].append(middle.std() / (middle.mean() + 1))
    assert np.median(spreads[False]) > 1.5 * np.median(spreads[True])


def test_missing_data_is_named(tmp_path):
    done = rebuild(tmp_path)
    assert done.returncode == 2
    assert "labelled/sdvd" in done.stderr


@pytest.mark.skipif(not find_spec("timm"), reason="the train extra is not installed")
def test_a_brief_rebuild_gives_detectors_that_load(tmp_path):
    shared_path("labelled/sdvd")
    detectors = ("detector", "without-river", "without-reef")
    only = (f"--only={name}" for name in ("features", "base", *detectors))
    done = rebuild(SHARED, "--out", tmp_path, "--effort", 0.0001, *only)
    assert done.returncode == 0, done.stderr
    for name in detectors:
        assert (
            load_detector(str(tmp_path / f"{name}.onnx")).card.scales == load_detector().card.scales
        )


def test_the_scotsman_which_no_training_saw_is_one_wreck_contact():
    detector, windows = load_detector(), windows_of(shared_path("recordings/xtf-wreck"))
    found = fuse([observe(w, detector, Settings()) for w in windows], Settings(), detector.card)
    assert [c.confidence > 0.9 for c in found.contacts if c.label == "wreck"] == [True]
