"""These need PyTorch. They download nothing: weights are random, and are read from a file."""

import numpy as np
import pytest
from support.stills import plant, save, seabed, write_chips

torch = pytest.importorskip("torch", reason="needs the train extra")
timm = pytest.importorskip("timm", reason="needs the train extra")

import torchvision  # noqa: E402
from safetensors.torch import save_file  # noqa: E402
from swathmap.models.detector import load_detector  # noqa: E402
from swathmap.models.learning import features, networks, transfer  # noqa: E402
from swathmap.pipeline.cli import build_app  # noqa: E402
from swathmap.schemas.errors import UserError  # noqa: E402


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), path)
    return path


@pytest.mark.parametrize(
    ("name", "stages", "width"),
    [
        ("AlexNet", None, 4096),
        ("alexnet", 3, 384),
        ("vgg16", None, 4096),
        ("VGG19", None, 4096),
        ("vgg19", 2, 128),
        ("resnet50", None, 2048),
        ("xception", None, 2048),
    ],
)
def test_the_papers_networks_give_their_features(monkeypatch, name, stages, width):
    """On the meta device, which works out every shape and holds no weights."""
    create, published = timm.create_model, type(torchvision.models.AlexNet_Weights.DEFAULT)
    with torch.device("meta"):
        blank = torchvision.models.alexnet().state_dict()
        monkeypatch.setattr(published, "get_state_dict", lambda *_, **__: blank)
        monkeypatch.setattr(timm, "create_model", lambda n, pretrained, **more: create(n, **more))
        network = networks.pretrained(name, input_px=196, stages=stages)
        assert network(torch.zeros(2, 1, 196, 196)).shape == (2, width)


def test_a_backbone_gives_the_same_features_in_onnx_runtime(weights):
    windows = np.array([seabed((70, 70), seed) for seed in range(3)])
    model = features.mirror_averaged(features.load_backbone("test_resnet", weights), sided=False)
    network, pixels = networks.pretrained("test_resnet", weights=weights), torch.tensor(windows)
    pixels = pixels[:, None].float()
    expected = (network(pixels) + network(pixels.flip(3))).detach().numpy() / 2
    assert features.describe(model, windows) == pytest.approx(expected, abs=1e-4)
    assert b"site-packages" not in model.SerializeToString()


def test_train_makes_a_truncated_network_that_tells_chips_apart(tmp_path, weights):
    chips, model = write_chips(tmp_path / "chips", 10, ("disc",)), tmp_path / "m.onnx"
    for number in range(20):
        save(chips / f"background/{number}.png", seabed((64, 64), 20 + number))
    options = "--pixel-size 0.04 --side starboard --backbone test_resnet --stages 2 --imbalance 1"
    options += " --batch 4 --rate 0.01 --epochs 8 --every-window"
    arguments = ["train", str(chips), "--out", str(model), "--weights", str(weights)]
    build_app(("train",))([*arguments, *options.split()], standalone_mode=False)
    empty, found = seabed((64, 64), 50), seabed((64, 64), 51)
    plant(found, 32, 32, "disc")
    detector = load_detector(str(model))
    assert detector.classify([empty, found]).argmax(axis=1).tolist() == [0, 1]
    assert (detector.layout.window_px, detector.layout.step_px) == (196, 30)


def test_the_head_trains_alone_and_then_all_stops_when_nothing_is_gained(weights):
    windows, label = np.array([seabed((32, 32), seed) for seed in range(8)]), np.arange(8) % 2
    titles = []

    def tuned(recipe):
        network = networks.pretrained("test_resnet", input_px=32, stages=1, weights=weights)
        before = next(network.parameters()).clone()
        held, rng = np.arange(8) < 2, np.random.default_rng(0)
        transfer.fine_tune(
            network, windows, label, held, recipe, True, rng, lambda title, *_: titles.append(title)
        )
        return not torch.equal(before, next(network.parameters()))

    assert not tuned(transfer.Recipe(epochs=0))
    assert titles == [f"Head, epoch {epoch}" for epoch in (1, 2, 3)]
    assert tuned(transfer.Recipe(min_gain=10))
    assert titles[-1] == "All layers, epoch 4"


def test_mistakes_are_named(tmp_path, weights):
    (pickled := tmp_path / "w.pth").touch()
    for name, file, cause in [
        ("resnet5O", None, "no backbone named"),
        ("resnet18", pickled, "not a .safetensors"),
        ("resnet18", weights, "could not be built from"),
    ]:
        with pytest.raises(UserError, match=cause):
            networks.pretrained(name, weights=file)
