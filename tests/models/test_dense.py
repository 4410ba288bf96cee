import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.shared import shared_path
from swathmap.models.boxes import iou
from swathmap.models.dense import CHIP_ANCHOR, SEABED, cut_chip, level
from swathmap.models.detector import BUNDLED, load_detector
from swathmap.models.evaluation.scores import Outcomes, box_outcomes
from swathmap.models.images import detect_image
from swathmap.models.recipe.sdvd import PIXEL_M, read_tiles
from swathmap.models.simulator.tiles import render_tile

DETECTOR = load_detector()
FINE, COARSE = DETECTOR.card.scales


def lump_on_speckle(seed, angle=90, mean=60, gamma=1.0):
    """A bright 1.7 m lump with a shadow, drawn without the simulator, and its box."""
    echo = cv2.ellipse(np.zeros((180, 300), np.uint8), (140, 90), (17, 5), angle, 0, 360, 1, -1)
    shadow = cv2.dilate(echo, np.ones((1, 25), np.uint8), anchor=(24, 0))
    speckle = cv2.blur(np.random.default_rng(seed).rayleigh(0.8, echo.shape), (2, 2))
    amplitude = np.where(echo, 3, np.where(shadow, 0.15, 1)) * speckle
    x, y, width, height = cv2.boundingRect(echo)
    image = (mean * amplitude**gamma).clip(0, 255).astype(np.uint8)
    return image, np.array([[x, y, x + width, y + height]])


def bodies(image):
    (found,) = DETECTOR.scan([image], FINE)
    return found.take((found.label == 0) & (found.confidence >= FINE.labels[0].threshold))


@pytest.mark.parametrize("angle", [0, 40, 90])
@pytest.mark.parametrize(("mean", "gamma"), [(20, 1), (80, 1), (150, 0.4)])
def test_a_lump_is_found_once_and_boxed_without_its_shadow(angle, mean, gamma):
    image, box = lump_on_speckle(angle, angle, mean, gamma)
    found = bodies(image)
    assert len(found.label) == 1
    assert iou(found.xyxy, box)[0, 0] > 0.5


def test_a_lump_is_found_wherever_it_falls_on_the_patch_grid():
    image, _ = lump_on_speckle(0)
    assert [len(bodies(image[shift:, shift:]).label) for shift in range(16)] == [1] * 16


def test_an_images_boxes_do_not_depend_on_its_batch():
    images = [lump_on_speckle(seed)[0][seed:, : 300 - 20 * seed] for seed in range(4)]
    for image, together in zip(images, DETECTOR.scan(images, FINE), strict=True):
        assert len(together.label)
        for ours, alone in zip(together, DETECTOR.scan([image], FINE)[0], strict=True):
            np.testing.assert_array_equal(ours, alone)


@pytest.mark.parametrize("scale", [FINE, COARSE])
@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (4, 300), (300, 3), (17, 33), (400, 400)])
def test_flat_pictures_and_bare_speckle_of_any_size_hold_nothing(scale, shape):
    speckle = np.random.default_rng(0).rayleigh(60, shape).clip(0, 255).astype(np.uint8)
    images = [speckle, *(np.full(shape, grey, np.uint8) for grey in (0, 80, 255))]
    assert [len(found.label) for found in DETECTOR.scan(images, scale)] == [0] * 4


@pytest.mark.parametrize("kind", list(DETECTOR.card.labels))
def test_each_label_is_found_in_most_simulated_tiles(kind):
    rng, scale = np.random.default_rng(7), COARSE if kind == "wreck" else FINE
    index, parts = [label.name for label in scale.labels].index(kind), []
    for _ in range(20):
        tile = render_tile(rng, scale.pixel_m, (192, 192), [kind], clutter=2, centred=True)
        (found,) = DETECTOR.scan([tile.image], scale)
        found = found.take(found.label == index)
        parts.append(box_outcomes(found.xyxy, found.confidence, tile.boxes))
    assert Outcomes.join(parts).at(scale.labels[index].threshold).f1 > 0.6


def test_real_effigies_are_told_from_real_clutter():
    """The weights have seen these tiles: this guards the path to them, and measures nothing."""
    parts = []
    for tile in read_tiles(shared_path("labelled/sdvd"), ["validation"]):
        found = detect_image(DETECTOR, tile.image, PIXEL_M, "starboard")
        found = found.take(found.label == 0)
        parts.append(box_outcomes(found.xyxy, found.confidence, tile.boxes, min_iou=0.4))
    assert Outcomes.join(parts).at(0).f1 > 0.9


def test_levelling_removes_gain_and_ignores_black_padding():
    image, _ = lump_on_speckle(0, mean=25)
    doubled = cv2.multiply(image, 2)
    assert np.abs(level(image).astype(int) - level(doubled)).mean() < 2
    doubled[40:] = 0
    assert abs(np.median(level(doubled)[:40]) - SEABED) < 4


@given(st.integers(0, 240), st.integers(0, 180), st.floats(0.25, 2))
def test_a_chip_holds_its_candidate_at_the_anchor(x, y, zoom):
    image = np.full((200, 260), SEABED, np.uint8)
    image[y : y + 20, x : x + 20] = 255
    chip = cut_chip(image, np.array([x, y, x + 20, y + 20.0]), zoom)
    moments = cv2.moments(chip.astype(np.float32) - SEABED)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    np.testing.assert_allclose(centre, CHIP_ANCHOR, atol=0.3)


def test_integer_weights_cannot_overflow_on_processors_without_vnni():
    """Those add two products of a byte and a weight in 16 bits."""

    def weights(graph):
        stored = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "QLinearConv":
                yield onnx.numpy_helper.to_array(stored[node.input[3]])
            for attribute in node.attribute:
                yield from weights(attribute.g)

    assert 2 * 255 * max(int(np.abs(w).max()) for w in weights(onnx.load(BUNDLED).graph)) < 2**15
