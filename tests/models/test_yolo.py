import numpy as np
import pytest
from support.stills import centres, write_yolo
from swathmap.models.detector import load_detector
from swathmap.models.images import detect_image
from swathmap.schemas.errors import UserError


def with_spots(shape, *spots):
    image = np.full(shape, 80, np.uint8)
    for x, y in spots:
        image[y, x] = 255
    return image


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "float16"},
        {"size": "height, width", "imgsz": "[128, 128]", "stride": "32"},
        {"layout": "objectness", "names": "['tyre', 'body']"},
        {"layout": "final", "end2end": "True"},
        {"layout": "final", "args": "{'batch': 1, 'nms': True}"},
    ],
)
def test_each_kind_of_export_finds_the_same_boxes_across_its_slices(tmp_path, options):
    detector = load_detector(write_yolo(tmp_path / "best.onnx", pixel_m="0.05", **options))
    found = detect_image(detector, with_spots((90, 420), (110, 30), (400, 70)), 0.05, "starboard")
    assert sorted(found.xyxy.tolist()) == [[100, 25, 120, 35], [390, 65, 410, 75]]
    assert {list(detector.card.labels)[label] for label in found.label} == {"body"}


def test_an_oriented_box_gives_its_upright_bounds(tmp_path):
    model = write_yolo(tmp_path / "best.onnx", "oriented", task="obb", pixel_m="0.05")
    found = detect_image(load_detector(model), with_spots((90, 90), (40, 30)), 0.05, "starboard")
    assert found.xyxy[0] == pytest.approx([35, 20, 45, 40], abs=0.01)


def test_without_a_pixel_size_an_image_is_fitted_to_the_input_as_in_training(tmp_path):
    detector = load_detector(write_yolo(tmp_path / "best.onnx"))
    image = np.kron(with_spots((128, 128), (40, 30)), np.ones((2, 2), np.uint8))
    found = detect_image(detector, image, 0.7, "starboard")
    assert centres(found.xyxy).tolist() == [[80, 60]]
    assert "assumed" in detector.card.name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "classify"}, "'classify', which gives no boxes"),
        (
            {"names": "{0: 'a', 1: 'b', 2: 'c', 3: 'd'}"},
            r"4 classes.*\[1, 8, boxes\].*\[1, 6, 40\]",
        ),
        ({"names": "body and tyre"}, "'names' metadata"),
        ({"names": "{1: 'body'}"}, "'names' metadata"),
        ({"pixel_m": "40"}, "pixel_m is 40"),
        ({"kind": "uint8"}, "tensor.uint8."),
        ({"size": "height, width", "imgsz": "[90000, 90000]"}, "limit"),
    ],
)
def test_a_model_that_does_not_fit_is_told_why(tmp_path, options, cause):
    with pytest.raises(UserError, match=rf"best\.onnx.*{cause}"):
        load_detector(write_yolo(tmp_path / "best.onnx", **options))
