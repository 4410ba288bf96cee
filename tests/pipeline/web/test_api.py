import json
import math
import shutil
import sqlite3
import time
from contextlib import closing

import cv2
import httpx
import numpy as np
import pytest
from support.evidence import CARD, Voyage, lawn
from support.surveys import BODY, FISH, contact_at, make_survey, pictured, voyage
from swathmap.pipeline.survey import mapstore
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.outputs import write_outputs
from swathmap.pipeline.survey.store import Store, writing
from swathmap.pipeline.web.server import serving
from swathmap.schemas.settings import Settings
from swathmap.schemas.topics.status import StationStatus


def image(response):
    return cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_UNCHANGED)


def degrees(place):
    return dict(zip(("latitude", "longitude"), voyage().degrees(place), strict=True))


def test_reviews_survive_a_restart_and_reprocessing(client, folder):
    fish = contact_at(folder, FISH).id
    client.post("api/reviews", json={"id": fish, "remarks": "by the buoy"}).raise_for_status()
    client.post("api/reviews", json={"id": fish, "status": "confirmed"}).raise_for_status()
    mark = client.post("api/contacts", json=degrees(-10 - 10j) | {"label": "wreck"}).json()["id"]
    client.post("api/reviews", json={"id": mark, "remarks": "a boat?"}).raise_for_status()
    expected = {fish: ("confirmed", "by the buoy"), mark: ("confirmed", "a boat?")}

    def first_two(contacts):
        return {c["id"]: (c["status"], c["remarks"]) for c in contacts[:2]}

    features = json.loads((folder / "contacts.geojson").read_text())["features"]
    assert first_two([feature["properties"] for feature in features]) == expected

    with writing(folder, Settings(layback_m=1.0), CARD) as store:
        Fuser(store).settle()
    with serving(folder, 0) as url:
        listed = httpx.get(url + "api/contacts", trust_env=False, timeout=120).json()["contacts"]
    assert first_two(listed) == expected
    [look] = [c["cover"]["pass_id"] for c in listed if c["id"] == mark]
    chip = client.get("api/chip", params={"id": mark, "look": look})
    assert image(chip)[160, 160, 3] == 255


def test_bad_requests_are_refused_and_change_nothing(client, folder):
    known, before = contact_at(folder, BODY).id, client.get("api/status").json()["version"]
    for path, body, code in (
        ("reviews", {"id": "nobody", "status": "rejected"}, 409),
        ("reviews", {"id": known, "status": "maybe"}, 400),
        ("reviews", {"id": known, "remarks": "x" * 2001}, 400),
        ("reviews", {"id": known, "remarks": "x" * 100_000}, 413),
        ("contacts", degrees(0j) | {"label": "../x"}, 409),
        ("contacts", {"latitude": 91, "longitude": 0, "label": "body"}, 400),
    ):
        assert client.post(f"api/{path}", json=body).status_code == code, body
    for path, code in (
        ("api/place?latitude=nan&longitude=0", 400),
        ("api/hexes?zoom=20&left=0&top=0&width=1e9&height=1", 400),
        ("api/hexes?zoom=0&left=0&top=6e10&width=1&height=1", 200),
        ("api/chip?id=nobody", 404),
        ("api/strip?vessel=boat&start_us=0&range_m=15", 404),
        ("export/survey.db", 404),
    ):
        assert client.get(path).status_code == code, path
    assert client.get("api/status").json()["version"] == before


def test_replay_shows_only_what_was_known(client):
    def looked(passes):
        query = degrees(1 + 24j) | {"passes": passes}
        return client.get("api/place", params=query).json()["cell"] is not None

    assert [looked(passes) for passes in (1, 2, 3, 0)] == [False, False, True, True]
    best = [client.get(f"api/contacts?passes={n}").json()["contacts"][0] for n in (1, 3, 0)]
    assert [contact["passes_detected"] for contact in best] == [1, 3, 4]


def test_it_follows_a_writer_and_a_folder_that_is_made_again(tmp_path):
    folder = make_survey(tmp_path / "survey")
    with (
        serving(folder, 0) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=120) as client,
    ):
        areas = []
        with Store(folder) as store:
            for evidence in pictured(voyage())[:8]:
                areas.append(client.get("api/status").json()["searched_m2"])
                Fuser(store).add(evidence)
            expected = mapstore.totals(store)["searched_m2"]
        assert areas[0] == 0
        assert np.all(np.diff(areas) > 0)
        assert client.get("api/status").json()["searched_m2"] == pytest.approx(expected, 1e-3)

        shutil.rmtree(folder)
        assert client.get("api/status").status_code == 409
        make_survey(folder, Voyage(lawn(1, 12)))
        status = client.get("api/status").json()
        assert status["contacts"] == 0
        assert 0 < status["searched_m2"] < 12 * 30


def test_a_station_that_died_is_not_shown_as_live(client, folder):
    def after(silent_s):
        heartbeat_us = int((time.time() - silent_s) * 1e6)
        with Store(folder) as store:
            store.put(status=StationStatus(time_us=heartbeat_us, running=True, boats=[]))
        status = client.get("api/status").json()
        return status["live"], "has stopped" in (status["trouble"] or "")

    assert [after(0), after(600)] == [(True, False), (False, True)]


def test_waterfall_boxes_lie_on_their_echoes(client):
    sides = set()
    for passes in (1, 2):
        for strip in client.get(f"api/waterfall?passes={passes}").json()["strips"]:
            picture = image(client.get("api/strip", params=strip["image"]))
            height, width, _ = picture.shape
            for box in strip["boxes"]:
                row = min(int(box["y"] * height), height - 1)
                assert picture[row, int(box["x"] * width)].min() > 200
                sides.add(box["x"] > 0.5)
    assert sides == {False, True}


@pytest.mark.parametrize("finished", [False, True])
def test_mosaic_tiles_put_the_echo_where_the_contact_is(client, folder, finished):
    if finished:
        with Store(folder) as store:
            write_outputs(store, mapstore.read_map(store))

    def pixel(place, zoom):
        latitude, longitude = voyage().degrees(place)
        y = 0.5 - math.asinh(math.tan(math.radians(latitude))) / math.tau
        (x, column), (y, row) = (
            divmod(int(v * 512 * 2**zoom), 512) for v in (longitude / 360 + 0.5, y)
        )
        return image(client.get(f"mosaic/{zoom}/{x}/{y}"))[row, column]

    for zoom in (18, 21):
        assert pixel(BODY.place, zoom)[0] > 200 > pixel(BODY.place + 2 + 2j, zoom)[0] > 0
    assert pixel(26 + 26j, 18)[3] == 0


def test_a_base_map_comes_from_a_file_or_is_allowed_by_name(folder, tmp_path):
    chart = tmp_path / "chart #1.mbtiles"
    with closing(sqlite3.connect(chart)) as db:
        db.executescript(
            "CREATE TABLE metadata (name, value); INSERT INTO metadata VALUES ('format', 'png');"
            "CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data);"
            "INSERT INTO tiles VALUES (2, 1, 3, x'01');"
        )
    with serving(folder, 0, basemap=str(chart)) as url:
        assert httpx.get(url + "base/2/1/0", trust_env=False).content == b"\x01"
        assert httpx.get(url + "base/2/1/3", trust_env=False).status_code == 404
    with serving(folder, 0, basemap="https://{s}.tiles.example/{z}/{x}/{y}.png") as url:
        policy = httpx.get(url, trust_env=False).headers["content-security-policy"]
    assert policy.endswith("img-src 'self' data: https://*.tiles.example")


def test_gaps_are_those_of_an_area_given_to_the_server(folder, tmp_path):
    latitudes, longitudes = voyage().degrees([40, 90, 90 + 40j, 40 + 40j, 40])
    ring = list(zip(longitudes, latitudes, strict=True))
    area = tmp_path / "area.geojson"
    area.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    with serving(folder, 0, area=str(area)) as url:
        survey, plan = (
            httpx.get(f"{url}api/{name}", trust_env=False, timeout=120).json()
            for name in ("survey", "plan")
        )
    assert len(survey["area"][0][0]) == len(ring)
    assert plan["gaps_m2"] == pytest.approx(50 * 40, rel=0.05)
    assert all(
        39 < voyage().place_at(*end).real < 91
        for line in plan["lines"]
        for end in line["positions"]
    )
    assert plan["lines"]
