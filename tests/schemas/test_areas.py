import json
import zipfile

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from swathmap.schemas.areas import read_area
from swathmap.schemas.errors import UserError

CORNERS = [(-2.6, 51.4), (-2.59, 51.4), (-2.59, 51.41), (-2.6, 51.41)]
RING = [*CORNERS, CORNERS[0]]
POLYGON = {"type": "Polygon", "coordinates": [RING]}


def feature(geometry):
    return {"type": "Feature", "properties": {"name": "Étang"}, "geometry": geometry}


def collection(*geometries):
    return json.dumps({"type": "FeatureCollection", "features": [*map(feature, geometries)]})


def kml(shape, point="{},{},0", between=" "):
    text = between.join(point.format(*corner) for corner in RING)
    body = shape.format(f"<coordinates>\n{text}\n</coordinates>")
    head = '<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2">'
    return f"{head}<Placemark>{body}</Placemark></kml>"


def gpx(tag, corners=CORNERS, around="{}"):
    points = "".join(f'<{tag} lat="{lat}" lon="{lon}"/>' for lon, lat in corners)
    return f'<gpx xmlns="http://www.topografix.com/GPX/1/1">{around.format(points)}</gpx>'


KML_POLYGON = "<Polygon><outerBoundaryIs><LinearRing>{}</LinearRing></outerBoundaryIs></Polygon>"
FORMS = {
    "geometry": json.dumps(POLYGON),
    "with a marker": collection({"type": "Point", "coordinates": [0, 0]}, None, POLYGON),
    "twice": collection(POLYGON, POLYGON),
    "unclosed": json.dumps({"type": "MultiPolygon", "coordinates": [[CORNERS]]}),
    "heights": json.dumps({"type": "Polygon", "coordinates": [[(*c, 3) for c in RING]]}),
    "a line": collection({"type": "LineString", "coordinates": CORNERS}),
    "kml": kml(KML_POLYGON),
    "kml typed by hand": "\n " + kml(KML_POLYGON, "{}, {}", "\r\n\t"),
    "kml path": kml("<LineString>{}</LineString>"),
    "route": gpx("rtept", around='<rte>{}</rte><trk><trkpt lat="1" lon="1"/></trk>'),
    "track": gpx("trkpt", around="<trk><trkseg>{}</trkseg></trk>"),
    "waypoints out of order": gpx("wpt", [CORNERS[k] for k in (0, 2, 1, 3)]),
}


@pytest.fixture
def read(tmp_path):
    def reader(content, encoding="utf-8"):
        path = tmp_path / "area.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return read_area(path)

    return reader


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_area(read, text, encoding):
    assert read(text, encoding).equals(shapely.Polygon(CORNERS))


def test_kmz(tmp_path):
    with zipfile.ZipFile(tmp_path / "area.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", FORMS["kml"])
    assert read_area(tmp_path / "area.kmz").equals(shapely.Polygon(CORNERS))


def test_an_island_is_left_out(read):
    island = "-2.598,51.402 -2.593,51.402 -2.593,51.407 -2.598,51.407"
    hole = f"<innerBoundaryIs><LinearRing><coordinates>{island}</coordinates></LinearRing>"
    area = read(FORMS["kml"].replace("</Polygon>", f"{hole}</innerBoundaryIs></Polygon>"))
    assert area.area == pytest.approx(0.75e-4)


def test_a_projected_layer_is_read_by_its_crs(read):
    ring = list(Transformer.from_crs(4326, 27700, always_xy=True).itransform(RING))
    layer = json.loads(collection({"type": "Polygon", "coordinates": [ring]}))
    with pytest.raises(UserError, match="WGS 84"):
        read(json.dumps(layer))
    layer["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::27700"}}
    assert read(json.dumps(layer)).hausdorff_distance(shapely.Polygon(CORNERS)) < 1e-6


def test_an_area_across_the_antimeridian_stays_small(read):
    area = read(gpx("wpt", [(179.99, -17), (-179.99, -17), (-179.99, -16.99), (179.99, -16.99)]))
    assert area.bounds == pytest.approx((179.99, -17, 180.01, -16.99))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not GeoJSON, KML or GPX"),
        (json.dumps(POLYGON)[:-5], "cannot be read"),
        (gpx("wpt", CORNERS[:2]), "encloses no area"),
        (gpx("wpt", [(-33.9, 151.2), (-33.8, 151.2), (-33.8, 151.3)]), "longitude, then latitude"),
        (gpx("wpt", [*CORNERS, (0, 0)]), "over 220 km"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "cannot be read"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(read, text, cause):
    with pytest.raises(UserError, match=rf"area\.txt.*{cause}"):
        read(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(UserError, match="--area"):
        read_area(tmp_path / "nowhere.kml")


@given(
    st.sampled_from(list(FORMS.values())), st.integers(0, 200), st.text('0-.,"[]{}<>e', max_size=3)
)
def test_damage_gives_an_area_or_a_message(tmp_path_factory, text, at, noise):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:at] + noise + text[at + 1 :])
    try:
        area = read_area(path)
    except UserError as error:
        assert str(path) in str(error)
    else:
        assert area.is_valid
