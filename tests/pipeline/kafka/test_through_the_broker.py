"""`feed` and `stream` against a real broker."""

import json
import signal
import sys
from contextlib import closing

import jsonschema
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource
from support.cli import swathmap
from support.kafka import free_port, new_survey, read_compacted, read_topic, shared_broker
from support.shared import ROOT, shared_path
from support.station import (
    assert_same_map,
    eventually,
    map_in,
    map_on,
    pieces,
    processed,
    running,
    search,
)
from swathmap.pipeline.kafka.settings import KafkaSettings
from swathmap.pipeline.kafka.source import LOST, topic_source
from swathmap.pipeline.kafka.topics import TopicWatch, ensure_topics, find_topics
from swathmap.pipeline.live.feeding import run_feed
from swathmap.pipeline.live.sources import replay
from swathmap.pipeline.live.station import run_station
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.store import Store
from swathmap.schemas.formats.xtf import write_xtf
from swathmap.schemas.maps import Review
from swathmap.schemas.settings import Settings
from swathmap.schemas.topics import MAX_MESSAGE_BYTES
from swathmap.schemas.topics.pings import encode_pings


class Survey:
    def __init__(self):
        self.address, self.name = shared_broker().address, new_survey()
        self.kafka = KafkaSettings(servers=self.address, partitions=1)
        self.options = ("--kafka", self.address, "--survey", self.name)

    def feed(self, *batches):
        run_feed(replay(batches), self.kafka, self.name)

    def stream(self, out):
        with TopicWatch(self.kafka, self.name) as topics:
            settings = Settings(model="anomaly")
            return run_station(topic_source(topics), out, settings, topics=topics, until_idle_s=0.3)

    def read(self, kind):
        return read_topic(self.address, f"{self.name}.{kind}")

    def map(self):
        return map_on(self.address, self.name)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))


@pytest.fixture
def survey():
    return Survey()


def test_cells_come_while_pings_do_and_end_as_process_gives_them(survey, tmp_path):
    write_xtf(file := tmp_path / "search.xtf", [search()])
    swathmap("process", file, "--out", tmp_path / "batch")
    expected = map_in(tmp_path / "batch")
    with running("stream", *survey.options, "--out", tmp_path / "live") as station:
        with running("feed", file, *survey.options, "--speed", 2) as boat:
            eventually(lambda: "cells" in find_topics(survey.kafka, survey.name))
            eventually(lambda: survey.read("cells"))
            assert boat.poll() is None
        swathmap("feed", file, *survey.options)  # all again, in far larger batches
        eventually(lambda: survey.map()["cells"] == expected["cells"])
        station.send_signal(signal.SIGTERM)
        station.ends()
    live = map_in(tmp_path / "live")
    assert live["cells"] == expected["cells"]
    assert places(live) == places(expected) != []
    assert_same_map(survey.map(), live)

    swathmap("process", *survey.options, "--out", tmp_path / "history")
    assert_same_map(map_in(tmp_path / "history"), live)


def places(found):
    contacts = sorted(found["contacts"].values(), key=lambda each: each["properties"]["rank"])
    return [(each["geometry"], each["properties"]["confidence"]) for each in contacts]


@pytest.mark.parametrize("name", ["xtf-wreck", "humminbird-river"])
def test_a_real_recording_gives_the_map_that_process_does(survey, tmp_path, name):
    recording = shared_path(f"recordings/{name}")
    swathmap("process", recording, "--out", tmp_path / "batch", "--vessel", "real")
    swathmap("feed", recording, *survey.options, "--vessel", "real", "--speed", 100)
    swathmap("stream", *survey.options, "--out", tmp_path / "live", "--until-idle", 0.3)
    assert_same_map(map_in(tmp_path / "live"), map_in(tmp_path / "batch"))
    assert_same_map(survey.map(), map_in(tmp_path / "batch"))


def test_topics_are_made_with_compaction_and_retention(survey):
    topics = ensure_topics(KafkaSettings(servers=survey.address), survey.name)
    assert len(topics["pings"].partitions) == 6
    with survey.admin() as admin:
        wanted = [ConfigResource("TOPIC", f"{survey.name}.{kind}") for kind in topics]
        configs = admin.describe_configs(wanted)["topic"]
    policies = {
        kind: configs[f"{survey.name}.{kind}"]["cleanup.policy"]["value"] for kind in topics
    }
    assert {kind for kind in topics if policies[kind] == "compact"} == {
        "cells",
        "contacts",
        "detections",
    }
    assert configs[f"{survey.name}.pings"]["retention.ms"]["value"] == str(30 * 86_400_000)


def test_bad_messages_and_losses_are_told_and_the_rest_is_mapped(survey, tmp_path):
    survey.feed(*pieces(search()[:600], 100))
    with survey.admin() as admin:
        admin.delete_records({TopicPartition(f"{survey.name}.pings", 0): 2})
    roomy = {"bootstrap_servers": survey.address, "max_request_size": 2 * MAX_MESSAGE_BYTES}
    with KafkaProducer(**roomy) as producer:
        good = next(encode_pings(search()[600:700]))
        for value in (b"\x80\x04pickle", b" " * (MAX_MESSAGE_BYTES + 1), b"{}", None, good):
            producer.send(f"{survey.name}.pings", value, b"alpha")
    summary = survey.stream(tmp_path)
    assert summary["pings"] == 500
    told = [json.loads(record.value) for record in survey.read("rejected")]
    assert [(each["offset"], each["reason"]) for each in told] == [
        (6, "undecodable"), (7, "oversized"), (8, "invalid"), (9, "undecodable"),
    ]  # fmt: skip
    jsonschema.validate(
        told[0], json.loads((ROOT / "docs/topics/rejected.schema.json").read_text())
    )
    assert summary["skipped"][LOST] == summary["skipped"]["undecodable messages"] == 2

    assert survey.stream(tmp_path)["skipped"] == summary["skipped"]
    assert len(survey.read("rejected")) == 4


def test_the_topics_mirror_the_folder_whatever_they_held(survey, tmp_path):
    survey.feed(search()[:600])
    survey.stream(tmp_path)
    expected = map_in(tmp_path)
    contact, cell = next(iter(expected["contacts"])), next(iter(expected["cells"]))
    with KafkaProducer(bootstrap_servers=survey.address) as producer:  # as a power cut can leave
        producer.send(f"{survey.name}.contacts", b"{}", b"GONE")
        producer.send(f"{survey.name}.contacts", None, contact.encode())
        producer.send(f"{survey.name}.cells", b"{}", cell.encode())
    survey.stream(tmp_path)
    assert_same_map(survey.map(), expected)
    assert [record.value for record in survey.read("contacts") if record.key == b"GONE"][-1] is None


def test_a_running_station_follows_reviews_and_topics_that_are_made_again(survey, tmp_path):
    out, expected = tmp_path / "live", processed(tmp_path / "batch", search()[:1200])
    survey.feed(*pieces(search()[:600], 100))
    with running("stream", *survey.options, "--out", out, "--model", "anomaly") as station:
        eventually(lambda: (out / "summary.json").exists())
        before = find_topics(survey.kafka, survey.name)
        with survey.admin() as admin:
            admin.delete_topics([f"{survey.name}.pings", f"{survey.name}.cells"])
        survey.feed(*pieces(search()[600:1200], 50))
        eventually(
            lambda: (
                find_topics(survey.kafka, survey.name).get("cells", before["cells"])
                != before["cells"]
            )
        )
        eventually(lambda: survey.map() == expected)

        place = {"latitude": 53.4, "longitude": 14.6, "label": "anomaly", "added": True}
        with Store(out) as store:
            Fuser(store).review(Review(contact_id="MARK", status="confirmed", **place))
        eventually(lambda: "MARK" in read_compacted(survey.address, f"{survey.name}.contacts"))
        station.send_signal(signal.SIGINT)
        station.ends()


def test_the_examples_feed_and_follow_a_survey_without_this_package(survey, tmp_path):
    examples, file = ROOT / "examples", tmp_path / "map.geojson"
    assert not any(
        "import swathmap" in (text := p.read_text()) or "from swathmap" in text
        for p in examples.glob("*.py")
    )
    ensure_topics(survey.kafka, survey.name)
    where = (survey.address, survey.name)
    with running(examples / "subscribe_map.py", *where, file, program=sys.executable):
        with running(examples / "produce_pings.py", *where, 20, program=sys.executable) as boat:
            boat.ends()
        schema = json.loads((ROOT / "docs/topics/pings.schema.json").read_text())
        jsonschema.validate(json.loads(survey.read("pings")[0].value), schema)
        summary = survey.stream(tmp_path / "out")
        assert (summary["pings"], summary["passes"]) == (400, 1)
        assert summary["searched_m2"] > 200
        found = map_in(tmp_path / "out")

        def drawn():
            return file.exists() and {f["id"]: f for f in json.loads(file.read_text())["features"]}

        eventually(lambda: drawn() == found["cells"] | found["contacts"])


def test_an_unreachable_broker_gets_a_message_and_no_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SWATHMAP_KAFKA_CONNECT_TIMEOUT_S", "0.3")
    write_xtf(file := tmp_path / "search.xtf", [search()[:100]])
    options = ("--kafka", address := f"127.0.0.1:{free_port()}", "--survey", "pond")
    for command in (("feed", file), ("stream", "--out", tmp_path / "out")):
        done = swathmap(*command, *options, check=False)
        assert done.returncode == 1
        assert f"No Kafka broker answered at {address}" in done.stderr
    assert not (tmp_path / "out").exists()
