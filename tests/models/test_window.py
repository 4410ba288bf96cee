import numpy as np
import pytest
from support.stills import centres, plant, seabed
from swathmap.models.detector import load_detector
from swathmap.models.images import detect_image
from swathmap.models.learning.graphs import PIXELS, Graph, window_model
from swathmap.models.window import FLOOR, Layout, as_window, cut, frame, grid
from swathmap.schemas.cards import Label, ModelCard, Scale
from swathmap.schemas.errors import UserError


def write_model(path, names=("body",)):
    """The papers' layout. It says yes to a window with a bright pixel in its middle 60 x 60."""
    graph = Graph("test")
    middle = graph.add("Slice", PIXELS, [68, 68], [128, 128], [2, 3])
    brightest = graph.add("Flatten", graph.add("GlobalMaxPool", middle))
    scores = graph.add("Softmax", graph.add("Gemm", brightest, [[0.0, 0.1]], [0.0, -21.0]))
    scale = Scale(0.04, tuple(Label(name, FLOOR, 0.2) for name in names), 3)
    card = ModelCard("test", "window", (scale,), FLOOR)
    path.write_bytes(window_model(graph.model(scores), None, card, Layout()))
    return str(path)


def test_overlapping_windows_give_one_box_on_each_echo_even_at_the_edge(tmp_path):
    image = seabed((300, 500))
    boxes = [plant(image, 12, 20), plant(image, 333, 171, "disc")]
    found = detect_image(load_detector(write_model(tmp_path / "m.onnx")), image, 0.04, "starboard")
    assert np.sort(centres(found.xyxy), axis=0) == pytest.approx(centres(boxes), abs=6)
    assert (found.xyxy[:, 2:] - found.xyxy[:, :2]).max() < 50


def test_windows_are_196_pixels_every_30_and_centred_where_they_say():
    image = seabed((100, 130))
    places = grid(image.shape, Layout().step_px)
    assert {*np.diff(np.unique(places[:, 0]))} == {30}
    for x, y in places:
        assert cut(frame(image, 196), x, y, 196)[98, 98] == image[y, x]


def test_an_oblong_chip_keeps_its_shape():
    chip = np.full((40, 120), 80, np.uint8)
    chip[10:30, 50:70] = 255
    rows, columns = np.nonzero(as_window(chip, 60) > 200)
    assert np.ptp(rows) == np.ptp(columns) == 9


def test_a_card_that_does_not_match_the_outputs_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"gives \[1, 2\] for a window"):
        load_detector(write_model(tmp_path / "m.onnx", ("body", "tyre")))
