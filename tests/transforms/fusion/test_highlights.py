import cv2
import numpy as np
import pytest
from swathmap.transforms.fusion.highlights import find_highlights


def bed(seed=0):
    speckle = np.random.default_rng(seed).rayleigh(64, (120, 300))
    return cv2.blur(speckle, (2, 2))


def found_in(image):
    return find_highlights(image.clip(0, 255).astype(np.uint8), 0.05, 1.0, 15.0)


def test_a_rock_is_placed_where_its_echo_meets_its_shadow():
    image = bed()
    image[36:44, 154:160] *= 2.5
    image[36:44, 160:180] *= 0.2
    down, range_m, _ = found_in(image)[0]
    assert (down * 6, range_m) == pytest.approx((2.0, 7.9), abs=0.2)


def test_speckle_a_blank_and_a_sliver_have_few_or_none():
    assert sum(len(found_in(bed(seed))) for seed in range(10)) <= 5
    assert found_in(np.full((120, 300), 80)) == found_in(bed()[:3]) == []
