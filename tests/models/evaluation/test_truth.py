import pytest
from swathmap.models.evaluation.truth import TrueObject, read_truth
from swathmap.schemas.errors import UserError

GEOJSON = """{"type": "FeatureCollection", "features": [
{"geometry": {"type": "Point", "coordinates": [-4.25, 53.5, -3]}, "properties": {"Label": "Body"}},
{"geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": {"target": false}},
{"geometry": {"type": "LineString", "coordinates": [[1, 2], [3, 4]]}, "properties": null}]}"""
GPX = """<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">
<wpt lat="53.5" lon="-4.25"><name>A1</name><type>body</type></wpt></gpx>"""


@pytest.mark.parametrize(
    "text",
    [
        GEOJSON,
        GPX,
        "label,lat,lon\nbody,53.5,-4.25\n",
        "\ufeffTargets\r\n\r\nLongitude;Latitude;Class\r\n-4,25;53,5;BODY\r\n;;\r\n",
        "Label\tLatitude\tLongitude\nbody\t53° 30.000' N\t004° 15.000' W",
    ],
)
def test_every_form_gives_the_same_point(tmp_path, text):
    (tmp_path / "truth").write_bytes(text.encode())
    assert read_truth(tmp_path / "truth") == [TrueObject("body", 53.5, -4.25)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2", "columns named latitude"),
        ("lat,lon\n5930000,412000", "not a latitude"),
        ("lat,lon\n", "no points"),
        (GEOJSON[:90], "cannot be read"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "truth").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_truth(tmp_path / "truth")
