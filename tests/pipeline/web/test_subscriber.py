"""`serve --kafka` against a real broker."""

import json
import time
from contextlib import closing, contextmanager

import gpxpy
import httpx
from support.kafka import new_survey, read_compacted, shared_broker
from support.surveys import BODY, ROCK, contact_at, publish, voyage
from swathmap.pipeline.kafka.clients import producer
from swathmap.pipeline.kafka.settings import load_kafka_settings
from swathmap.pipeline.kafka.sinks import send_all
from swathmap.pipeline.web.server import serving
from swathmap.pipeline.web.topics import TopicSource
from swathmap.schemas.topics import topics_of

WORLD = "api/hexes?zoom=6&left=0&top=0&width=16384&height=16384"


@contextmanager
def subscribed(settings, name, folder=None):
    with (
        serving(TopicSource(settings, name, folder), 0) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=120) as client,
    ):
        yield client


def until(client, path, test):
    deadline = time.monotonic() + 120
    while not test(answer := client.get(path).json()):
        assert time.monotonic() < deadline, answer
        time.sleep(0.1)
    return answer


def test_the_topics_alone_give_the_folders_map(folder, client):
    settings, name = load_kafka_settings(shared_broker().address, None), new_survey()
    topics, expected = topics_of(name), client.get("api/status").json()
    with subscribed(settings, name) as remote:
        until(remote, "api/status", lambda status: "no map" in status["trouble"])
        publish(settings, name, folder)
        same = ("searched_m2", "contacts", "bounds", "trouble")
        until(remote, "api/status", lambda status: all(status[k] == expected[k] for k in same))
        assert remote.get(WORLD).content == client.get(WORLD).content
        ours, theirs = (gpxpy.parse(c.get("export/contacts.gpx").text) for c in (client, remote))
        assert [w.description for w in theirs.waypoints] == [w.description for w in ours.waypoints]
        body = contact_at(folder, BODY).id
        assert len(remote.get(f"api/contact?id={body}").json()["looks"]) == 4
        assert remote.post("api/reviews", json={"id": body}).status_code == 409

        cell, feature = next(iter(read_compacted(settings.servers, topics.cells).items()))
        changes = [
            (topics.cells, b"junk", b"{not json"),
            (topics.cells, b"ff", json.dumps(feature).replace(cell, "ff").encode()),
            (topics.cells, b"\xff", None),
            (topics.contacts, b"junk", b"[]"),
            (topics.cells, cell.encode(), None),
            (topics.contacts, body.encode(), None),
        ]
        with closing(producer(settings)) as sender:
            send_all(sender, changes)
        status = until(
            remote,
            "api/status",
            lambda status: (
                status["contacts"] == 2 and status["searched_m2"] < expected["searched_m2"]
            ),
        )
        assert "could not be read" in status["trouble"]
        assert [c["rank"] for c in remote.get("api/contacts").json()["contacts"]] == [1, 2]


def test_with_the_folder_a_review_reaches_the_topic(folder):
    settings, name = load_kafka_settings(shared_broker().address, None), new_survey()
    publish(settings, name, folder)
    rock = contact_at(folder, ROCK).id
    with subscribed(settings, name, folder) as remote:
        change = {"id": rock, "status": "confirmed", "remarks": "<b>"}
        remote.post("api/reviews", json=change).raise_for_status()
        until(remote, f"api/contact?id={rock}", lambda found: found and found["rank"] == 1)
        assert len(remote.get("api/tracks").json()) == len(voyage().lines)
    published = read_compacted(settings.servers, topics_of(name).contacts)[rock]["properties"]
    assert (published["status"], published["remarks"]) == ("confirmed", "<b>")
