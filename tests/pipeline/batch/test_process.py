import json
import shutil
import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pytest
import rasterio
from msgspec.structs import replace
from PIL import Image
from support.cli import swathmap
from support.plates import Line, batch, hold_fixes
from swathmap.pipeline.batch.plan import plan_splits, read_split
from swathmap.pipeline.batch.run import process_recordings
from swathmap.pipeline.batch.sources import assign_vessels, index_recording
from swathmap.pipeline.survey.mapstore import read_contacts
from swathmap.pipeline.survey.outputs import OUTPUT_FILES
from swathmap.pipeline.survey.store import Store, writing
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import open_recording, read_pings
from swathmap.schemas.formats.archive import write_archive
from swathmap.schemas.formats.xtf import write_xtf
from swathmap.schemas.maps import Review
from swathmap.schemas.settings import Settings
from swathmap.transforms.sonar.windows import cut_windows

SETTINGS = Settings(model="anomaly")
PINGS = hold_fixes(Line().steady(80, [(20, 7), (41, -6)]))
COUNT = len(PINGS["time_us"])


def write(path, pings=PINGS, rows=slice(None), **changes):
    write_xtf(path, [batch(pings, rows, **changes)])
    return path


def process(out, *inputs, settings=SETTINGS, workers=1, **options):
    return process_recordings(inputs, out, settings, workers=workers, **options)


def answer(folder):
    return [(folder / name).read_bytes() for name in ("contacts.geojson", "cells.parquet")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name in OUTPUT_FILES}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write(tmp_path_factory.mktemp("in") / "Été sur l'eau.XTF")


@pytest.fixture(scope="module")
def survey(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "survey"
    process(folder, recording)
    return folder


def test_the_folder_holds_every_file(survey):
    summary = json.loads((survey / "summary.json").read_text())
    assert (summary["pings"], summary["passes"], summary["rejected"]) == (COUNT, 1, {})
    assert 0.6 < summary["searched_m2"] / (80 * 2 * 14.8) < 1
    cells = geopandas.read_parquet(survey / "cells.parquet")
    assert {"h3", "label", "confidence", "passes_detected", "passes_looked", "pod"} <= set(cells)
    searched = cells[cells.searched > 0].to_crs(cells.estimate_utm_crs())
    assert searched.area.sum() == pytest.approx(summary["searched_m2"], rel=0.01)
    detections = geopandas.read_parquet(survey / "detections.parquet")
    assert {"id", "label", "confidence", "vessel", "pass_id", "side", "time"} <= set(detections)
    contacts = geopandas.read_file(survey / "contacts.geojson")
    assert list(contacts["rank"]) == list(range(1, summary["contacts"] + 1))
    best = Line().locate(contacts.geometry.y[:2], contacts.geometry.x[:2])
    assert np.abs(best[best[:, 0].argsort()] - [(20, 7), (41, -6)]).max() < 0.5
    assert Image.open(survey / "map.png").size == (1400, 1000)


def test_the_mosaic_shows_each_object_in_its_place(survey):
    with rasterio.open(survey / "mosaic.tif") as mosaic:
        assert mosaic.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        latitude, longitude, _ = Line().place([20, 41, 20, 41, 30], [7, -6, -7, 6, 17])
        places = geopandas.points_from_xy(longitude, latitude, crs=4326).to_crs(mosaic.crs)
        grey = np.concatenate(list(mosaic.sample(zip(places.x, places.y, strict=True))))
    assert grey[:2].min() > 200 > grey[2:4].max()
    assert grey[2:4].min() > grey[4] == 0


@pytest.mark.parametrize("span", [1, 3, 8, 9, 10, 1000])
def test_any_splitting_gives_the_same_windows(recording, span):
    sources = assign_vessels([index_recording(str(recording), SETTINGS)], SETTINGS)
    split = [w for s in plan_splits(sources, span) for w in read_split(s, SETTINGS)]
    whole = list(cut_windows("boat", read_pings(open_recording(str(recording)))))

    def held(window):
        return window.index, [block["time_us"].to_pylist() for block in window.blocks]

    assert list(map(held, split)) == list(map(held, whole))


def test_worker_processes_give_the_same_answer(recording, survey, tmp_path):
    done = swathmap(
        "process", recording, "--out", tmp_path / "s", "--model", "anomaly", "--workers", 3
    )
    assert answer(tmp_path / "s") == answer(survey)
    assert f"{COUNT:,} pings, 1 pass" in done.stdout
    assert done.stderr.strip() == f"{COUNT:,} of {COUNT:,} pings"


@pytest.mark.parametrize("together", [True, False])
def test_a_line_cut_into_files_is_one_pass_in_one_run_or_several(survey, tmp_path, together):
    files = [
        write(tmp_path / "b.xtf", rows=slice(650, None)),
        write(tmp_path / "a.xtf", rows=slice(650)),
    ]
    for inputs in [files] if together else [files[:1], files[1:]]:
        process(tmp_path / "s", *inputs)
    assert answer(tmp_path / "s") == answer(survey)


def test_the_same_pings_twice_are_one_pass(recording, survey, tmp_path):
    copy, part = (
        shutil.copy(recording, tmp_path / "copy.xtf"),
        write(tmp_path / "p.xtf", rows=slice(300)),
    )
    summary = process(tmp_path / "s", recording, copy, part)
    assert (summary["pings"], summary["skipped"]) == (COUNT, {"repeated pings": 300})
    process(tmp_path / "s", copy, vessel="other")
    assert answer(tmp_path / "s") == answer(survey)


@pytest.mark.parametrize("together", [True, False])
def test_two_boats_at_one_time_stay_two(recording, tmp_path, together):
    other = write(tmp_path / "other.xtf", Line(latitude=48.203).steady(80))
    for inputs in [[recording, other]] if together else [[recording], [other]]:
        summary = process(tmp_path / "s", *inputs)
    assert (summary["pings"], summary["passes"]) == (2 * COUNT, 2)
    assert sorted(found["vessel"] for found in summary["inputs"]) == ["boat", "boat-2"]


def test_a_file_for_each_frequency_is_one_pass(recording, tmp_path):
    process(tmp_path / "s", recording)
    summary = process(tmp_path / "s", write(tmp_path / "low.xtf", frequency_khz=450.0))
    assert (summary["pings"], summary["passes"]) == (2 * COUNT, 1)


def test_each_run_keeps_its_own_layback(recording, tmp_path):
    process(tmp_path / "s", recording, settings=Settings(model="anomaly", layback_m=10))
    process(
        tmp_path / "s",
        write(tmp_path / "later.xtf", Line(latitude=49, start="2026-04-01").steady(30)),
    )
    contacts = geopandas.read_file(tmp_path / "s/contacts.geojson")
    along = Line().locate(contacts.geometry.y[:2], contacts.geometry.x[:2])[:, 0]
    assert sorted(along) == pytest.approx([10, 31], abs=0.5)


def test_one_wild_time_costs_one_ping(tmp_path):
    time_us = PINGS["time_us"].copy()
    time_us[500] = 86_400_000_000
    write_archive(tmp_path / "pings.parquet", [batch(PINGS, time_us=time_us)])
    summary = process(tmp_path / "s", tmp_path / "pings.parquet")
    assert (summary["pings"], summary["pings_used"], summary["passes"]) == (COUNT, COUNT - 1, 1)


def test_a_bad_file_does_not_stop_the_rest(recording, survey, tmp_path):
    shutil.copy(recording, tmp_path)
    (tmp_path / "letter.xtf").write_bytes(b"PK\x03\x04" + bytes(2000))
    done = swathmap("process", tmp_path, "--out", tmp_path / "s", "--model", "anomaly", check=False)
    assert done.returncode == 1
    assert "letter.xtf is a ZIP archive or an Office document" in done.stderr
    assert len(json.loads((tmp_path / "s/summary.json").read_text())["failed"]) == 1
    assert answer(tmp_path / "s") == answer(survey)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.xtf"], "missing.xtf: no such file"),
        (["empty.xtf"], "empty.xtf is empty"),
        (["good.xtf", "--layback", "9999"], "layback_m cannot be"),
        (["good.xtf", "--laybak", "9"], "--laybak is an option of neither"),
        (["good.xtf", "--model", "empty.xtf"], "empty.xtf is not a model"),
        (["good.xtf", "--target", "car"], "no label 'car'"),
        (["good.xtf", "--area", "none.kml"], "none.kml"),
    ],
)
def test_a_mistake_gives_a_message_and_writes_nothing(recording, tmp_path, arguments, cause):
    (tmp_path / "empty.xtf").touch()
    shutil.copy(recording, tmp_path / "good.xtf")
    done = swathmap("process", *arguments, "--out", "s", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
    assert not (tmp_path / "s").exists()


def test_what_exists_is_never_damaged(recording, survey, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(UserError, match="not a survey folder"):
        process(tmp_path, recording)
    assert contents(tmp_path) == {"summary.json": b"mine"}

    folder = shutil.copytree(survey, tmp_path / "s")
    with pytest.raises(UserError, match="another threshold"):
        process(folder, recording, settings=Settings(model="anomaly", threshold=0.9))
    with Store(folder) as store:
        card = store.card
    with writing(folder, SETTINGS, card), pytest.raises(UserError, match="another swathmap"):
        process(folder, recording)
    with closing(sqlite3.connect(folder / "survey.db")) as db, db:
        db.execute("UPDATE meta SET value = '2' WHERE key = 'format_version'")
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        process(folder, recording)
    assert contents(folder) == contents(survey)


def test_a_survey_goes_on_after_the_bundled_model_is_upgraded(tmp_path):
    halves = slice(COUNT // 2), slice(COUNT // 2, None)
    first, second = (write(tmp_path / f"{i}.xtf", rows=rows) for i, rows in enumerate(halves))
    process(tmp_path / "out", first, settings=Settings())
    with Store(tmp_path / "out") as store:
        store.put(card=replace(store.card, sha256="earlier"))
    for _ in range(2):
        summary = process(tmp_path / "out", second, settings=Settings())
        assert (summary["pings"], summary["passes"]) == (COUNT, 1)
        assert sum("bundled model (earlier)" in note for note in summary["notes"]) == 1
    with pytest.raises(UserError, match="another model"):
        process(tmp_path / "out", second)


def test_evidence_whose_recording_is_gone_is_not_replaced(tmp_path):
    process(tmp_path / "s", write(tmp_path / "first.xtf"))
    (tmp_path / "first.xtf").unlink()
    before = contents(tmp_path / "s")
    with pytest.raises(UserError, match="covers the same time"):
        process(tmp_path / "s", write(tmp_path / "other.xtf", Line(latitude=48.203).steady(80)))
    assert contents(tmp_path / "s") == before


def test_a_survey_with_nothing_searched_says_why(tmp_path):
    time_s = np.arange(400) / 20
    summary = process(
        tmp_path / "s", write(tmp_path / "moored.xtf", Line().pings(time_s, 0 * time_s))
    )
    assert (summary["searched_m2"], summary["rejected"]) == (0, {"stopped": 400})
    assert len(geopandas.read_parquet(tmp_path / "s/cells.parquet")) == 0
    assert len(geopandas.read_parquet(tmp_path / "s/detections.parquet")) == 0


def test_reviews_follow_a_survey_that_is_mapped_again(recording, survey, tmp_path):
    first = shutil.copytree(survey, tmp_path / "first")
    with Store(first) as store:
        best = read_contacts(store)[0]
        place = {"label": best.label, "latitude": best.latitude, "longitude": best.longitude}
        store.add_review(Review(contact_id="OLD", status="rejected", remarks="a log", **place))
    process(tmp_path / "again", recording, reviewed=first)
    with Store(tmp_path / "again") as store:
        last = read_contacts(store)[-1]
    assert (last.id, last.status, last.remarks) == (best.id, "rejected", "a log")

    with Store(first) as store:
        store.add_review(Review(contact_id="OLD", status="rejected", remarks="a stone", **place))
    process(tmp_path / "again", recording, reviewed=first)
    with Store(tmp_path / "again") as store:
        assert [review.remarks for review in store.reviews()] == ["a log"]
