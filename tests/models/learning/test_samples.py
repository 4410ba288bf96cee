from pathlib import Path

import numpy as np
import pytest
from support.stills import plant, save, seabed
from swathmap.models.learning.boxfiles import Example
from swathmap.models.learning.labels import Labelled
from swathmap.models.learning.samples import gather
from swathmap.models.learning.svm import choose_threshold, folds
from swathmap.schemas.errors import UserError

RNG = np.random.default_rng(0)


def test_windows_from_a_waterfall_are_centred_with_shadows_to_the_right(tmp_path):
    image = seabed((600, 600))
    spots = [(x, y, shadow) for x, shadow in [(100, -1), (450, 1)] for y in (100, 300, 500)]
    boxes = tuple(plant(image, x, y, "disc", shadow) for x, y, shadow in spots)
    example = Example(save(tmp_path / "a.png", image), ("disc",) * 6, boxes, "both")
    samples = gather(Labelled(tmp_path, "images", [example], 0.05), RNG, (64, 160), 100)
    objects, empty = samples.windows[samples.label == 1], samples.windows[samples.label == 0]
    assert objects[:, 32, 32].tolist() == [240] * 6
    assert objects[:, 32, 50].tolist() == [12] * 6
    assert len(empty) == 100
    assert empty[:, 16:48, 16:48].max() < 240


def test_classes_of_unlike_size_each_get_a_scale(tmp_path):
    sides = {"body": 100, "tyre": 80, "wreck": 1000}
    paths = {name: save(tmp_path / f"{name}.png", seabed((n, n))) for name, n in sides.items()}
    examples = [Example(path, (name,)) for name, path in paths.items()] * 5
    fine, coarse = gather(Labelled(tmp_path, "chips", examples, 0.04), RNG, (64, 160), 9).scales(
        0.9
    )
    assert [label.name for label in fine.labels] == ["body", "tyre"]
    assert (fine.pixel_m * 160, coarse.pixel_m * 160) == pytest.approx((3.6, 40))


def test_too_few_chips_are_refused():
    data = Labelled(Path("chips"), "chips", [Example(Path("a.png"), ("body",))] * 2, 0.04)
    with pytest.raises(UserError, match="2 of 'body'"):
        gather(data, RNG, (64, 160), 9)


def test_folds_keep_a_source_whole_and_every_class_on_both_sides():
    source = np.arange(60) // 2
    label = np.where(source % 6 == 0, np.arange(60) % 2, 0)
    held = list(folds(label, source))
    assert np.sum(held, axis=0).tolist() == [1] * 60
    for mask in held:
        assert not {*source[mask]} & {*source[~mask]}
        assert {*label[mask]} == {*label[~mask]} == {0, 1}


def test_the_threshold_falls_between_the_clutter_and_the_objects():
    confidence = np.concatenate([np.linspace(0, 0.8, 100), np.linspace(0.92, 1, 20)])
    assert 0.8 < choose_threshold(confidence, np.arange(120) >= 100) <= 0.92
