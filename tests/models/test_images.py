import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.shared import shared_path
from support.stills import centres, plant, seabed
from swathmap.models import images
from swathmap.models.boxes import Boxes
from swathmap.models.detector import load_detector
from swathmap.models.images import detect_image, is_waterfall, too_coarse_for
from swathmap.schemas.cards import Label, ModelCard, Scale
from swathmap.schemas.images import images_under, read_image


class EchoWithShadow:
    """Boxes each bright patch that has a shadow on its right, as `near` or, if large, `far`."""

    card = ModelCard(
        "test",
        "test",
        (Scale(0.05, (Label("near", 0.5, 0.15),), 1), Scale(0.2, (Label("far", 0.95, 1),), 4)),
        0.1,
    )
    largest = 0

    def scan(self, pictures, scale):
        (image,) = pictures
        self.largest = max(self.largest, image.size)
        stats = cv2.connectedComponentsWithStats((image > 165).astype(np.uint8))[2][1:]
        lit = [s for s in stats if (image[s[1] + s[3] // 2, s[0] : s[0] + s[2] + 4] < 40).any()]
        xyxy = np.array([(x, y, x + w, y + h) for x, y, w, h, _ in lit], np.float32).reshape(-1, 4)
        return [Boxes(xyxy, np.full(len(xyxy), 0.9, np.float32), np.zeros(len(xyxy), np.intp))]


def flat(height, width):
    return np.full((height, width), 80, np.uint8)


@given(
    st.integers(40, 660), st.integers(30, 870), st.sampled_from([0.02, 0.05, 0.11]), st.booleans()
)
def test_an_object_is_found_once_and_in_place_wherever_the_pieces_meet(x, y, pixel_m, port):
    image = flat(900, 700)
    box = plant(image, x, y, "disc", -1 if port else 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(images, "PIECE_PX", 300)
        found = detect_image(EchoWithShadow(), image, pixel_m, "port" if port else "starboard")
    assert found.xyxy.shape == (1, 4)
    assert found.xyxy[0] == pytest.approx(box, abs=3)


def test_the_detector_never_sees_more_than_a_piece():
    detector = EchoWithShadow()
    detect_image(detector, flat(1500, 1500), 0.15, "starboard")
    assert detector.largest <= (images.PIECE_PX + 340) ** 2


@pytest.mark.parametrize(
    ("side", "expected"),
    [
        ("starboard", [60, 260]),
        ("port", [140, 340]),
        ("both", [140, 260]),
        (None, [60, 140, 260, 340]),
    ],
)
def test_the_side_says_which_way_shadows_fall(side, expected):
    image = flat(100, 400)
    for x, shadow in [(60, 1), (140, -1), (260, 1), (340, -1)]:
        plant(image, x, 50, shadow=shadow)
    found = detect_image(EchoWithShadow(), image, 0.05, side)
    assert sorted(centres(found.xyxy)[:, 0]) == pytest.approx(expected, abs=1)


def test_a_waterfall_is_split_without_being_told():
    image = flat(300, 600)
    image[:, 270:330], image[:, 298:302] = 10, 150
    for x, shadow in [(60, 1), (180, -1), (420, 1), (540, -1)]:
        plant(image, x, 50, shadow=shadow)
    found = detect_image(EchoWithShadow(), image, 0.05)
    assert sorted(centres(found.xyxy)[:, 0]) == pytest.approx([180, 420], abs=1)


def test_real_one_sided_tiles_are_not_taken_for_waterfalls():
    paths = images_under(shared_path("labelled/sdvd/images"))
    assert [path.name for path in paths if is_waterfall(read_image(path))] == []


def test_coarse_pixels_claim_only_the_labels_that_they_can_show():
    image, detector = flat(100, 100), EchoWithShadow()
    plant(image, 50, 50, "disc")
    assert too_coarse_for(detector, 0.2) == ["near"]
    assert not len(detect_image(detector, image, 0.2).label)
    assert detect_image(detector, image, 0.2, threshold=0.5).label.tolist() == [1]


@pytest.mark.parametrize("model", ["bundled", "anomaly"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 2), (200, 200)])
@pytest.mark.parametrize("grey", [0, 255])
def test_blank_and_tiny_images_hold_nothing(model, shape, grey):
    assert not len(detect_image(load_detector(model), np.full(shape, grey, np.uint8), 0.04).label)


@pytest.mark.parametrize("gain", [0.4, 1])
def test_the_anomaly_map_marks_a_body_sized_echo_and_not_speckle_or_range_fall_off(gain):
    image = seabed((300, 400))
    box = plant(image, 150, 120, "disc")
    faded = (image * np.linspace(gain, gain / 2, 400)).astype(np.uint8)
    found = detect_image(load_detector("anomaly"), faded, 0.05, "starboard")
    assert centres(found.xyxy) == pytest.approx(centres(box), abs=4)
