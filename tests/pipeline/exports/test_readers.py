"""Every export, opened by software that shares no code with its writer."""

import csv
import json
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, datetime
from html.parser import HTMLParser

import gpxpy
import h3
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Transformer
from support.evidence import START_S, Thing, Voyage, lawn
from support.surveys import BODY, FISH, ROCK, contact_at, make_survey, review, voyage
from swathmap.pipeline.exports import FORMATS, export
from swathmap.pipeline.exports.frames import read_frame
from swathmap.pipeline.survey.store import Store
from swathmap.schemas.errors import UserError
from swathmap.schemas.inputs import Input

NOTES = ["=1+1", "<b>", "  @SUM(A1);=2", ']]></desc><script>x()</script> &amp; "é" \'--\n-2']
VECTOR_FILES = [
    f"{layer}{suffix}"
    for suffix in (".gpx", ".kml", ".csv", ".geojson", ".gpkg", ".parquet")
    for layer in FORMATS[suffix].layers
]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def exported(folder, name, **options):
    export(folder, folder.parent / name, **options)
    return folder.parent / name


def shapes_in(path):
    """All the geometry of a file, by GDAL, or by Arrow for Parquet, which its wheel lacks."""
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        geo = json.loads(table.schema.metadata[b"geo"])
        assert geo["columns"][geo["primary_column"]]["encoding"] == "WKB"
        return shapely.from_wkb(table["geometry"].to_pylist()).tolist()
    if path.suffix == ".csv":
        names = {"X_POSSIBLE_NAMES": "longitude", "Y_POSSIBLE_NAMES": "latitude"}
        return pyogrio.read_dataframe(path, **names).geometry.tolist()
    layers = [name for name, _ in pyogrio.list_layers(path) if not name.endswith("_points")]
    frames = [pyogrio.read_dataframe(path, layer=name) for name in layers]
    assert all(frame.crs.to_epsg() == 4326 for frame in frames)
    return [shape for frame in frames for shape in frame.geometry]


@pytest.mark.parametrize("origin", [(51.4, -2.6), (-16.8, 179.99995)])
def test_every_vector_export_opens_and_lies_on_the_survey(tmp_path, origin):
    trip = Voyage(lawn(2, 60, 45), [Thing(20 + 8j), Thing(30 - 8j)], origin=origin)
    folder = make_survey(tmp_path / "survey", trip)
    for name in VECTOR_FILES:
        shapes = shapes_in(exported(folder, name))
        places = [trip.place_at(y, x) for x, y in shapely.get_coordinates(shapes)]
        assert places, name
        assert max(abs(np.array(places) - (30 + 22j))) < 90, name
        if name.startswith(("contacts", "detections")):
            assert sorted(places, key=abs) == pytest.approx([20 + 8j, 30 - 8j], abs=0.05), name
        if name.endswith((".geojson", ".gpkg", ".parquet")):
            assert np.ptp(shapely.bounds(shapes)[:, ::2], axis=1).max() < 0.01, name


def test_a_survey_that_saw_nothing_still_exports(tmp_path):
    folder = make_survey(tmp_path / "survey")
    for name in VECTOR_FILES:
        assert shapes_in(exported(folder, name)) == [], name
    assert "No ground was searched" in exported(folder, "report.html").read_text("utf-8")
    for name in ("mosaic.tif", "heatmap.tif", "chips.zip"):
        with pytest.raises(UserError, match="has no"):
            exported(folder, name)


@pytest.mark.parametrize("note", NOTES)
def test_a_note_stays_text(folder, note):
    review(folder, BODY, "confirmed", note)

    assert gpxpy.parse(exported(folder, "a.gpx").read_text("utf-8")).waypoints[0].comment == note
    for name in ("a.geojson", "a.gpkg"):
        assert pyogrio.read_dataframe(exported(folder, name), layer=0)["remarks"][0] == note
    assert pq.read_table(exported(folder, "a.parquet"))["remarks"][0].as_py() == note

    marks = pyogrio.read_dataframe(exported(folder, "a.kml"), layer="contacts")
    balloon = Page(marks.rename(columns=str.lower)["description"][0])
    assert set(balloon.tags) == {"br"}
    assert balloon.text.endswith(note.replace("\n", ""))

    with exported(folder, "a.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert row["remarks"] == ("'" + note if note.strip()[0] in "=@" else note)
    assert float(row["longitude"]) < 0  # a negative number is not taken for a formula

    report = Page(exported(folder, "a.html").read_text("utf-8"))
    review(folder, BODY, "confirmed", "plain")
    assert report.tags == Page(exported(folder, "b.html").read_text("utf-8")).tags
    assert note in report.text


def test_control_characters_and_a_boats_name_cannot_break_a_file(tmp_path):
    folder = make_survey(tmp_path / "a&b", voyage(vessel="=<b>\x0b"))
    review(folder, BODY, "confirmed", "bell\x07")
    assert (
        gpxpy.parse(exported(folder, "a.gpx").read_text("utf-8")).waypoints[0].comment
        == "bell\ufffd"
    )
    assert len(shapes_in(exported(folder, "tracks.gpx"))) == 4
    assert len(shapes_in(exported(folder, "contacts.kml"))) == 3
    assert pyogrio.read_dataframe(exported(folder, "a.csv"))["vessel"][0] == "'=<b>\ufffd"


def test_waypoints_suit_a_chartplotter(folder):
    review(folder, ROCK, "rejected")
    points = gpxpy.parse(exported(folder, "a.gpx", units="ft").read_text("utf-8")).waypoints
    assert [point.name for point in points] == [
        f"{rank:02d}-{contact_at(folder, thing).id[:7]}" for rank, thing in ((1, BODY), (2, FISH))
    ]
    assert "Body-like object" in points[0].description
    assert "5.2 x 2.0 ft" in points[0].description
    assert 0 < (points[0].time - datetime.fromtimestamp(START_S, UTC)).total_seconds() < 600


def test_a_geopackage_holds_every_layer_and_follows_the_standard(folder):
    with closing(sqlite3.connect(exported(folder, "a.gpkg"))) as db:
        assert db.execute("PRAGMA application_id").fetchone() == struct.unpack(">i", b"GPKG")
        layers = [name for (name,) in db.execute("SELECT table_name FROM gpkg_contents")]
        assert set(layers) == {"contacts", "cells", "detections", "tracks", "gaps", "lines"}
        assert db.execute("SELECT count(*) FROM cells").fetchone() == (
            len(read_frame(folder, "cells")),
        )
        rows = db.execute("SELECT rank, label, passes_detected FROM contacts").fetchall()
    assert rows[0] == (1, "body", 4)


def test_frames_keep_their_types(folder):
    contacts, cells = read_frame(folder), read_frame(str(folder), "cells")
    assert contacts["rank"].tolist() == [1, 2, 3]
    assert str(contacts["time"].dt.tz) == "UTC"
    middle = cells.geometry[0].centroid
    assert h3.latlng_to_cell(middle.y, middle.x, 14) == cells["h3"][0]
    with pytest.raises(UserError, match="contacts, cells"):
        read_frame(folder, "boats")


def test_geotiffs_are_cloud_optimised_and_agree_with_the_cells(folder):
    cells = read_frame(folder, "cells")

    def values(name, latitudes, longitudes):
        path = exported(folder, name)
        with Image.open(path) as image:  # libtiff, with the GeoTIFF tags read by hand
            pixels, (pixel_m, *_), tie = np.asarray(image), image.tag_v2[33550], image.tag_v2[33922]
        with rasterio.open(path) as file:
            assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert file.crs.to_epsg() == 32630
        x, y = np.array(Transformer.from_crs(4326, 32630).transform(latitudes, longitudes))
        return pixels[((tie[4] - y) // pixel_m).astype(int), ((x - tie[3]) // pixel_m).astype(int)]

    searched = cells[cells["searched"] > 0]
    centres = np.transpose([h3.cell_to_latlng(cell) for cell in searched["h3"]])
    assert values("heatmap.tif", *centres) == pytest.approx(100 * searched["confidence"], abs=0.51)
    assert values("pod.tif", *centres) == pytest.approx(100 * searched["pod"], abs=0.51)
    assert values("heatmap.tif", *voyage().degrees([26 + 26j])) == [255]
    echo, bed, outside = values("mosaic.tif", *voyage().degrees([BODY.place, -10 - 10j, 26 + 26j]))
    assert echo > bed > outside == 0


def test_the_report_stands_alone_and_says_how_it_was_made(folder):
    with Store(folder) as store:
        facts = {"format": "xtf", "device": "", "bytes": 1, "pings": 1, "first_us": 0, "last_us": 1}
        store.add_inputs([Input(path="line 1.xtf", sha256="ab" * 32, **facts)])
    page = Page(exported(folder, "report.html").read_text("utf-8"))
    assert all(link.startswith("data:image/") for link in page.links)
    assert len(page.links) == 1 + sum(
        contact_at(folder, t).passes_looked for t in (BODY, FISH, ROCK)
    )
    assert "script" not in page.tags
    for words in ("line 1.xtf", "ab" * 32, "body from 0.50", "nms_overlap", "modelled", "Not seen"):
        assert words in page.text
