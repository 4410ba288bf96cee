import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from swathmap.transforms.sonar.measure import echo_size, height_from_shadow, shadow_span
from swathmap.transforms.sonar.plane import Plane


@given(st.floats(-80, 80), st.floats(-180, 180), st.floats(0, 360), st.floats(0, 200))
def test_the_plane_agrees_with_geodesics(latitude, longitude, bearing, metres):
    east, north, _ = Geod(ellps="WGS84").fwd(longitude, latitude, bearing, metres)
    plane = Plane(latitude, longitude)
    point = plane.points(np.array(north), np.array(east))
    assert abs(point - metres * np.exp(1j * np.radians(bearing))) < 0.04
    assert abs(plane.points(*plane.degrees(point)) - point) < 1e-6


@pytest.mark.parametrize("angle", [0, 30, 45, 90, 120])
def test_an_echo_is_measured_along_its_own_axes(angle):
    image = np.full((100, 100), 80, np.uint8)
    corners = cv2.boxPoints(((50, 50), (36, 10), angle))
    cv2.fillConvexPoly(image, np.rint(corners).astype(np.int32), 220)
    length, width = echo_size(image, np.concatenate([corners.min(0), corners.max(0)]))
    assert length == pytest.approx(37, abs=2.5)
    assert width == pytest.approx(11, abs=2.5)


def test_height_comes_from_the_shadow():
    # A 0.5 m post at 10 m, seen from 3 m up: its top appears at 9.86 m and its shadow ends at 12 m.
    image = np.full((40, 300), 80, np.uint8)
    image[10:30, 190:197], image[10:30, 197:240] = 220, 10
    begins, ends = shadow_span(image, np.array([190, 10, 197, 30.0]))
    assert height_from_shadow(3, begins * 0.05, ends * 0.05) == pytest.approx(0.5, abs=0.03)


def test_no_height_is_claimed_without_a_whole_shadow():
    image, box = np.full((40, 300), 80, np.uint8), np.array([190, 10, 197, 30.0])
    image[10:30, 190:197] = 220
    assert shadow_span(image, box) is None
    image[10:30, 197:] = 10
    assert shadow_span(image, box) is None
