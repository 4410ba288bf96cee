import json
import tomllib
import zipfile

import cv2
import pytest
from support.cli import swathmap
from support.surveys import BED, BODY, ROCK, contact_at, review, voyage
from swathmap.pipeline.exports import export, gpx
from swathmap.pipeline.exports.frames import read_frame
from swathmap.schemas.errors import UserError


def test_the_extension_chooses_the_format_and_the_name_the_layer(folder, tmp_path):
    out = tmp_path / "new" / "place"
    done = swathmap("export", folder, "--to", out / "Day 1.GPX", "--to", out / "day1-cells.csv")
    assert "(contacts)" in done.stderr
    assert b"<wpt" in (out / "Day 1.GPX").read_bytes()
    assert (out / "day1-cells.csv").read_text("utf-8-sig").startswith('"h3"')
    assert len(list(out.iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--to", "a.docx"], ".gpx, .kml"),
        (["--to", "contacts"], "extension"),
        (["--to", "a.gpx", "--layer", "mosaic"], "contacts or lines or tracks"),
        (["--to", "a.gpx"], "not a survey folder"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, cause):
    done = swathmap("export", tmp_path, *arguments, check=False, cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


def test_gaps_are_those_of_the_area_given_and_its_file_is_safe(folder, tmp_path):
    latitudes, longitudes = voyage().degrees([40, 90, 90 + 40j, 40 + 40j, 40])
    area = tmp_path / "area.geojson"
    ring = list(zip(longitudes, latitudes, strict=True))
    area.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    export(folder, tmp_path / "gaps.geojson", area=str(area))
    [gap] = json.loads((tmp_path / "gaps.geojson").read_text())["features"]
    assert gap["properties"]["area_m2"] == pytest.approx(50 * 40, rel=0.05)
    assert read_frame(folder, "gaps")["area_m2"].sum() < 1000  # the survey did not take it on
    with pytest.raises(UserError, match="inputs"):
        export(folder, area, area=str(area))
    assert json.loads(area.read_text())["type"] == "Polygon"


@pytest.mark.parametrize("name", ["contacts.geojson", "Mosaic.TIF", "pings/boat/1.parquet"])
def test_a_surveys_own_files_are_never_written(folder, name):
    with pytest.raises(UserError, match="belongs to a survey"):
        export(folder, folder / name)
    assert not (folder / name).exists()


def test_a_failed_export_leaves_the_old_file(folder, tmp_path, monkeypatch):
    def fill_the_disk(root, path):
        path.write_text("<gpx")
        raise OSError(28, "No space left on device")

    old = tmp_path / "out" / "a.gpx"
    export(folder, old)
    before = old.read_bytes()
    monkeypatch.setattr(gpx, "save", fill_the_disk)
    with pytest.raises(UserError, match="No space left"):
        export(folder, old)
    assert old.read_bytes() == before
    assert list(old.parent.iterdir()) == [old]


def test_reviews_become_class_folders(folder, tmp_path):
    chips = tmp_path / "chips"
    with pytest.raises(UserError, match="Confirm or reject"):
        export(folder, chips)
    review(folder, BODY, "confirmed")
    review(folder, ROCK, "rejected")
    export(folder, chips)

    assert tomllib.loads((chips / "chips.toml").read_text()) == {
        "pixel_m": 0.05,
        "side": "starboard",
    }
    for name, thing in (("body", BODY), ("background", ROCK)):
        images = [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in (chips / name).iterdir()]
        assert len(images) == contact_at(folder, thing).passes_detected
        assert all(i.shape == (80, 80) and i[40, 40] > 2 * BED > 4 * i[40, 60] for i in images)

    export(folder, tmp_path / "chips.zip")
    with zipfile.ZipFile(tmp_path / "chips.zip") as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {
            "body",
            "background",
            "chips.toml",
        }
    with pytest.raises(UserError, match="left as it is"):
        export(folder, chips)
