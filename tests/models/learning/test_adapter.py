"""These need PyTorch, and most download DINOv2."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.stills import plant, seabed, write_chips

torch = pytest.importorskip("torch", reason="needs the train extra")

from huggingface_hub import hf_hub_download  # noqa: E402
from swathmap.models.detector import load_detector  # noqa: E402
from swathmap.models.learning import adapter, features, learn, networks  # noqa: E402
from swathmap.models.learning.labels import read_labelled  # noqa: E402
from swathmap.models.recipe.adapting import fit_adapter, merged  # noqa: E402
from swathmap.models.recipe.descent import Course  # noqa: E402
from swathmap.models.recipe.stocks import Real  # noqa: E402


@pytest.fixture(scope="module")
def downloaded():
    torch.set_num_threads(1)
    try:
        hf_hub_download(f"timm/{networks.ALIASES[adapter.PRETRAINED]}", "model.safetensors")
    except OSError as error:
        pytest.skip(f"DINOv2 cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def backbone(downloaded):
    return features.load_backbone("DINOv2-sonar")


def test_merged_changes_keep_the_strongest_directions_of_their_sum():
    torch.manual_seed(0)
    changes = [(torch.randn(8, 30), torch.randn(8, 20)) for _ in range(3)]
    left, sizes, right = torch.linalg.svd(sum(up.T @ down for down, up in changes))
    down, up = merged(changes)
    assert torch.allclose(up.T @ down, left[:, :4] * sizes[:4] @ right[:4] / 3**0.75, atol=1e-3)


@pytest.mark.usefixtures("downloaded")
def test_a_brief_course_changes_every_layer_that_the_bundled_adapter_does():
    course = Course(6, 1e-2, 1, least_batch=2)
    changes = fit_adapter(np.random.default_rng(0), Real([], {}), course, runs=1)
    with np.load(adapter.ADAPTER) as bundled:
        assert {*changes} == {name.removesuffix(".steps") for name in bundled}
    assert all((up.T @ down).abs().max() > 1e-6 for down, up in changes.values())


@pytest.mark.usefixtures("downloaded")
def test_a_stored_change_reaches_its_own_layer(tmp_path):
    torch.manual_seed(0)
    before = dict(adapter.adaptable(adapter.unadapted(28)))
    changes = {
        name: (torch.randn(2, layer.in_features), torch.randn(2, layer.out_features))
        for name, layer in before.items()
    }
    adapter.save_adapter(path := tmp_path / "adapter.npz", changes)
    for name, layer in adapter.adaptable(adapter.adapted(28, adapter=path)):
        down, up = changes[name]
        change = up.T @ down
        assert (layer.weight - before[name].weight - change).norm() < 0.4 * change.norm()


def test_eight_bit_features_stay_close_and_ignore_what_else_is_in_their_batch(backbone):
    windows = np.array([seabed((140, 140), seed) for seed in range(3)])
    plant(windows[1], 70, 70, "disc")
    plant(windows[2], 70, 70, "bar")
    found = features.describe(backbone.model, windows)
    exact = adapter.adapted(backbone.input_px)(torch.tensor(windows[:, None]).float()).numpy()
    assert np.linalg.norm(found - exact) < 0.2 * np.linalg.norm(exact - exact.mean(axis=0))
    windows[[0, 2]] = 255 - windows[[0, 2]]
    assert np.array_equal(features.describe(backbone.model, windows)[1], found[1])


def test_its_blocks_are_the_transformers_two_and_then_the_bundled_ones(backbone):
    (found,) = features.describe(features.mirror_averaged(backbone, True), [seabed((64, 64))])
    assert [len(part) for part in np.split(found, backbone.blocks)] == [1024, 1024, 336, 960]


def test_it_makes_a_valid_model_that_tells_chips_apart(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(learn, "_BACKGROUND_KEPT", 20)  # each window takes a third of a second
    monkeypatch.setattr(learn, "_OBJECT_VIEWS", 1)
    data = read_labelled(write_chips(tmp_path / "chips", 5, ("disc", "bar")), {})
    data = replace(
        data, pixel_m=0.04, examples=[replace(e, side="starboard") for e in data.examples]
    )
    taught = learn.learn(data, backbone, name="shapes")
    (model := tmp_path / "shapes.onnx").write_bytes(taught.content)
    assert "com.microsoft" in [entry.domain for entry in onnx.load(model).opset_import]
    chips = [seabed((64, 64), 50 + seed) for seed in range(3)]
    for chip, shape in zip(chips[1:], taught.card.labels, strict=True):
        plant(chip, 32, 32, shape)
    assert load_detector(str(model)).classify(chips).argmax(axis=1).tolist() == [0, 1, 2]
