"""The page, in a real browser."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext

import cv2
import gpxpy
import numpy as np
import pytest
from playwright.sync_api import expect
from support.browser import chromium
from support.cli import SWATHMAP
from support.kafka import new_survey, shared_broker
from support.surveys import BODY, FISH, contact_at, contacts_of, publish
from swathmap.models.simulator import Scene, Sonar, Survey, Thing, lawnmower, simulate
from swathmap.pipeline.kafka.settings import load_kafka_settings
from swathmap.pipeline.live.sources import replay
from swathmap.pipeline.live.station import run_station
from swathmap.pipeline.web.server import serving
from swathmap.schemas.settings import Settings

PATIENCE_MS = 120_000
NOTE = "=1+1 <b>rope</b>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, url, width=1180, height=820, expected="no error"):
    """A tablet's page, which may log no other error and ask nothing of any other server."""
    with browser.new_context(
        viewport={"width": width, "height": height}, has_touch=True
    ) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))

        def heard(said):
            if not re.search(expected, text := f"{said.text} {said.location['url']}"):
                faults.append(text)

        page.on("console", heard)
        page.on("request", lambda r: r.url.startswith(url.split("?")[0]) or faults.append(r.url))
        page.goto(url)
        yield page
        assert not faults


def loaded(images):
    expect(images.first).not_to_have_js_property("naturalWidth", 0)


def colour_at(page, x, y):
    shot = page.screenshot(clip={"x": x - 2, "y": y - 2, "width": 4, "height": 4})
    return cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR_RGB).mean(axis=(0, 1))


def test_watch_a_live_survey_review_a_contact_and_download_the_gpx(browser, tmp_path):
    scene = Scene((Thing("body", 6, 0, strength=3),))
    survey = Survey(scene=scene, lines=lawnmower(1, 80), sonar=Sonar(samples=512, ping_hz=25))
    batches, folder = list(simulate(survey)), tmp_path / "live"
    made, go, finish = (threading.Event() for _ in range(3))

    def boat():
        go.wait()
        yield from batches[:-1]
        finish.wait()
        yield batches[-1]

    def view(_):
        made.set()
        return nullcontext("")

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(lambda: (go.set(), finish.set()))
        station = pool.submit(
            run_station, replay(boat()), folder, Settings(model="anomaly"), view=view
        )
        assert made.wait(120)
        url = stack.enter_context(serving(folder, 0, token="a-long-enough-token"))
        # A contact from a window that is not yet whole may go before its picture is fetched.
        page = stack.enter_context(opened(browser, url, expected=r"404 .*/api/chip\?"))
        expect(page.locator("#no-contacts")).to_be_visible()
        expect(page.locator("canvas.hexes")).to_have_attribute("data-hexes", "0")

        go.set()
        expect(page.locator("#live")).to_be_visible()
        expect(page.locator(".boat .hull")).to_be_visible()
        expect(page.locator("canvas.hexes")).to_have_attribute("data-hexes", re.compile(r"\d{3}"))
        expect(page.locator("#strips .box").first).to_be_visible()
        loaded(page.locator("#strips img"))

        page.locator("#list button").first.tap()
        loaded(page.locator(".looks img"))
        position = r"\d\d° \d\d\.\d{3}' N\s*\d{3}° \d\d\.\d{3}' E"
        expect(page.locator("#detail .position")).to_have_text(re.compile(position))
        page.get_by_label("Remarks").fill(NOTE)
        page.get_by_role("button", name="Confirm").tap()
        expect(page.get_by_role("button", name="Confirmed")).to_be_visible()

        finish.set()
        station.result(120)
        expect(page.locator("#live")).to_be_hidden()
        page.reload()
        expect(page.locator("#list .remarks")).to_have_text(NOTE)
        page.get_by_role("button", name="Export").tap()
        with page.expect_download() as download:
            page.get_by_role("button", name="Waypoints").tap()
        first = gpxpy.parse(download.value.path().read_text("utf-8")).waypoints[0]
    assert download.value.suggested_filename == "live-contacts.gpx"
    assert (first.comment, "confirmed" in first.description) == (NOTE, True)
    assert first.latitude == pytest.approx(contacts_of(folder)[0].latitude, abs=1e-6)


def test_finds_are_red_clear_ground_blue_and_hexes_roll_up(browser, url):
    with opened(browser, url) as page:
        hexes = page.locator("canvas.hexes")
        expect(hexes).to_have_attribute("data-resolution", "14")
        page.get_by_role("button", name="Tracks").tap()
        pin = page.get_by_title("1. Body-like object").bounding_box()
        x, y = pin["x"] + 22, pin["y"] + 48
        page.locator(".leaflet-marker-pane").evaluate("pane => pane.hidden = true")
        red, _, blue = colour_at(page, x, y)
        assert red > 2 * blue
        red, _, blue = colour_at(page, x - 90, y + 90)
        assert blue > 2 * red
        assert colour_at(page, x + 350, y).min() > 190

        for _ in range(3):
            with page.expect_response(re.compile("api/hexes")):
                page.get_by_label("Zoom out").tap()
        expect(hexes).to_have_attribute("data-resolution", "13")
        page.get_by_role("button", name="Sonar").tap()
        loaded(page.locator(".mosaic img"))
        expect(hexes).to_be_hidden()


def test_replay_units_gaps_and_an_operators_own_contact(browser, url, folder):
    with opened(browser, url, 820, 1180) as page:
        first = page.locator("#list button").first
        expect(first).to_contain_text("Seen in 4 of 4 passes")
        for control in page.locator("button:visible, input:visible").all():
            assert min(control.bounding_box()[side] for side in ("width", "height")) >= 44

        page.get_by_label("Passes shown").fill("2")
        expect(first).to_contain_text("Seen in 2 of 2 passes")
        expect(page.locator("#replaying")).to_be_visible()
        page.get_by_role("button", name="Replay").tap()
        expect(page.locator("#slider-text")).to_have_text("All 4 passes")
        page.get_by_label("Feet").tap()
        expect(first).to_contain_text(re.compile(r"5\.2 . 2\.0\sft"))

        fish = contact_at(folder, FISH)
        page.get_by_title(f"{fish.rank}. Body-like object").tap()
        expect(page.locator(".looks figure")).to_have_count(fish.passes_looked)
        expect(page.locator(".looks figure", has_text="Not seen").first).to_be_visible()
        expect(page.locator(".advice")).to_contain_text("second look")
        page.get_by_role("button", name="Reject").tap()
        expect(page.locator(".pin.rejected")).to_have_text("3")
        page.get_by_role("button", name="Next to review").tap()
        expect(page.locator("#detail .rank")).to_have_text("1")

        page.get_by_role("button", name="Not searched").tap()
        expect(page.locator("#gaps")).to_contain_text("modelled chance of detection")
        expect(page.locator("#legend")).to_contain_text("body-like object (modelled)")

        page.locator("#map").tap(position={"x": 560, "y": 330})
        page.get_by_label("What it looks like").select_option("wreck")
        page.get_by_role("button", name="Add a contact here").tap()
        expect(page.locator("#detail")).to_contain_text("Marked by the operator")
    added = [contact for contact in contacts_of(folder) if contact.best is None]
    assert [contact.label for contact in added] == ["wreck"]
    assert contact_at(folder, BODY).status == "unreviewed"


def test_a_lost_connection_is_told_and_loses_no_remark(browser, folder):
    with ExitStack() as server:
        url = server.enter_context(serving(folder, 0))
        with opened(browser, url, expected="net::ERR_") as page:
            page.locator("#list button").first.tap()
            expect(page.locator(".looks figure")).to_have_count(4)
            server.close()
            expect(page.get_by_role("alert")).to_contain_text("No connection")
            page.get_by_label("Remarks").fill("in the weed")
            expect(page.locator(".saved")).to_contain_text("Not saved")

            server.enter_context(serving(folder, int(url.strip("/").rpartition(":")[2])))
            expect(page.locator(".saved")).to_have_text("Saved")
            expect(page.get_by_role("alert")).to_be_hidden()
    assert contacts_of(folder)[0].remarks == "in the weed"


def test_an_export_that_cannot_be_made_says_why(browser, url):
    with opened(browser, url, expected="409") as page:
        page.get_by_role("button", name="Export").tap()
        page.get_by_role("button", name="Reviewed chips").tap()
        expect(page.locator("#exports .failed")).to_contain_text("Confirm or reject")


def test_serve_kafka_shows_a_map_without_any_folder(browser, folder):
    address, name = shared_broker().address, new_survey()
    publish(load_kafka_settings(address, None), name, folder)
    command = [SWATHMAP, "serve", "--kafka", address, "--survey", name, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run, ExitStack() as stack:
        stack.callback(run.terminate)
        page = stack.enter_context(opened(browser, re.search(r"http\S+", run.stdout.readline())[0]))
        expect(page.locator("canvas.hexes")).to_have_attribute("data-hexes", re.compile(r"\d{3}"))
        page.locator("#list button").first.tap()
        expect(page.locator(".looks figure")).to_have_count(4)
        expect(page.get_by_role("button", name="Confirm")).to_be_hidden()
        page.get_by_role("button", name="Not searched").tap()
        expect(page.locator("#gaps")).to_contain_text("needs the survey folder")
    assert run.returncode == 0
