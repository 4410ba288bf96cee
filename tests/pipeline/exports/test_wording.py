import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from swathmap.pipeline.exports import wording


@pytest.mark.parametrize(
    ("latitude", "longitude", "said"),
    [
        (53.44020, 14.55012, ("53° 26.412' N", "014° 33.007' E")),
        (-33.85, -70.05, ("33° 51.000' S", "070° 03.000' W")),
        (9 + 59.9996 / 60, -(99 + 59.9996 / 60), ("10° 00.000' N", "100° 00.000' W")),
        (-1e-9, 180.5, ("00° 00.000' N", "179° 30.000' W")),
    ],
)
def test_positions_are_degrees_and_decimal_minutes(latitude, longitude, said):
    assert wording.position(latitude, longitude) == said


@given(st.floats(-90, 90), st.floats(-179.9, 179.9))
def test_a_position_reads_back_within_half_a_thousandth_of_a_minute(latitude, longitude):
    for degrees, text in zip(
        (latitude, longitude), wording.position(latitude, longitude), strict=True
    ):
        whole, minutes, letter = re.fullmatch(r"(\d+)° ([0-5]\d\.\d{3})' ([NSEW])", text).groups()
        read = (int(whole) + float(minutes) / 60) * (-1 if letter in "SW" else 1)
        assert read == pytest.approx(degrees, abs=0.00051 / 60)


def test_labels_say_only_what_a_thing_looks_like():
    titles = [wording.label_title(label) for label in ("body", "cone", "tyre")]
    assert titles == ["Body-like object", "Mine-like cone", "Tyre-like object"]


def test_measures_in_either_unit():
    assert wording.length("ft", 1.8288, 30.48) == "6.0 x 100 ft"
    assert [wording.area(units, 40_468.6) for units in ("m", "ft")] == ["4.0 ha", "10.0 acres"]
    assert [wording.percent(share) for share in (0.999, 1.0)] == ["99%", "100%"]
