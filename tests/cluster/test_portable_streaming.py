"""Streaming from a real broker on a portable runner, with two workers that have only the wheel."""

import json
import random
from contextlib import closing
from itertools import cycle

import pyarrow.parquet as pq
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from support import cluster as harness
from support.fleet import assert_same_map
from support.kafka import new_survey, read_compacted, read_topic, shared_broker
from swathmap.pipeline.kafka.settings import KafkaSettings
from swathmap.pipeline.kafka.topics import ensure_topics
from swathmap.schemas.formats.archive import write_archive
from swathmap.schemas.topics.pings import encode_pings

pytestmark = pytest.mark.cluster

CELL_COLUMNS = ("label", "passes_detected", "passes_looked", "confidence", "pod")


@pytest.fixture(scope="module")
def expected(command, boats, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    write_archive(folder / "pings.parquet", [batch for boat in boats for batch in boat])
    command.run("process", folder / "pings.parquet", "--out", folder / "survey")
    return folder / "survey"


@pytest.fixture(scope="module")
def messages(boats):
    """Both boats' pings, two seconds to a message, in the order of time."""
    parts = [b.slice(k, 40) for boat in boats for b in boat for k in range(0, len(b), 40)]
    parts.sort(key=lambda part: part["time_us"][0].as_py())
    return [value for part in parts for value in encode_pings(part)]


class Topics:
    def __init__(self):
        self.address, self.survey = shared_broker().address, new_survey()
        self.options = ("--kafka", self.address, "--survey", self.survey)
        self.partitions()

    def partitions(self):
        settings = KafkaSettings(servers=self.address, partitions=3)
        return len(ensure_topics(settings, self.survey)["pings"].partitions)

    def send(self, values, partitions=(0, 1, 2)):
        """Over all partitions, so that not even one boat's pings keep their order."""
        with closing(KafkaProducer(bootstrap_servers=self.address)) as producer:
            for partition, value in zip(cycle(partitions), values):
                producer.send(f"{self.survey}.pings", value, partition=partition)
            producer.flush()

    def read(self, kind):
        return read_compacted(self.address, f"{self.survey}.{kind}")

    def differences(self, folder):
        cells = {name: feature["properties"] for name, feature in self.read("cells").items()}
        rows = pq.read_table(folder / "cells.parquet").to_pylist()
        contacts = json.loads((folder / "contacts.geojson").read_text())["features"]
        found = self.read("detections").values()
        strong = {feature["id"] for feature in found if not feature["properties"].get("weak")}
        sides = {
            "cells": (
                {name: _rounded(cell) for name, cell in cells.items()},
                {row["h3"]: _rounded(row) for row in rows},
            ),
            "contacts": (self.read("contacts"), {contact["id"]: contact for contact in contacts}),
            "detections": (
                strong,
                {*pq.read_table(folder / "detections.parquet")["id"].to_pylist()},
            ),
        }
        return [kind for kind, (ours, theirs) in sides.items() if ours != theirs]


def _rounded(cell):
    return [round(v, 4) if isinstance(v, float) else v for v in map(cell.get, CELL_COLUMNS)]


def test_a_disordered_topic_gives_the_local_map(command, cluster, messages, expected, tmp_path):
    topics, rng = Topics(), random.Random(0)
    jumbled = [*messages, *rng.sample(messages, 20), b"not a ping"]
    rng.shuffle(jumbled)
    topics.send(jumbled)

    out = tmp_path / "run"
    command.run("stream", *topics.options, "--out", out, "--until-idle=1", *cluster.options)

    assert len(cluster.pool.workers) == 2
    assert topics.differences(expected) == []
    (rejection,) = read_topic(topics.address, f"{topics.survey}.rejected")
    assert json.loads(rejection.value)["reason"] == "undecodable"
    command.run("gather", out, "--out", tmp_path / "survey")
    assert_same_map(tmp_path / "survey", expected)
    refusal = command.run(
        "stream", *topics.options, "--out", tmp_path / "other", *cluster.options, status=1
    )
    assert "hold a map that was not made in" in refusal


def test_pings_lost_to_retention_are_reported(command, cluster, messages, tmp_path):
    topics = Topics()
    topics.send(messages[:30], partitions=[0])
    with closing(KafkaAdminClient(bootstrap_servers=topics.address)) as admin:
        admin.delete_records({TopicPartition(f"{topics.survey}.pings", 0): 7})

    options = ("--until-idle=0", *cluster.options)
    command.run("stream", *topics.options, "--out", tmp_path / "run", *options)

    (rejection,) = read_topic(topics.address, f"{topics.survey}.rejected")
    assert json.loads(rejection.value)["detail"].startswith("7 messages that retention deleted")
    assert topics.read("cells")


def test_the_map_is_live_and_survives_a_killed_worker(
    command, cluster, messages, expected, tmp_path
):
    topics, third = Topics(), len(messages) // 3
    arguments = ("stream", *topics.options, "--out", tmp_path / "run", *cluster.options)

    def wait_for(condition, what):
        harness.wait_for(lambda: launcher.poll() is not None or condition(), what, 400, 1)
        assert launcher.poll() is None, launcher.communicate()[0]

    launcher = command.start(*arguments)
    try:
        topics.send(messages[:third])
        wait_for(lambda: topics.read("cells") and topics.read("contacts"), "a map of a part")
        cluster.pool.running()[0].kill()
        topics.send(messages[2 * third :])
        # Prism has no retries or checkpoints: it fails the job, and the user starts it again.
        if not harness.JOB_ENDPOINT:
            assert "The job failed" in launcher.communicate()[0]
            launcher = command.start(*arguments)
        before = len(topics.read("cells"))
        wait_for(lambda: len(topics.read("cells")) > before, "the last third")
        # A backlog fills the hole in each boat's day, on a partition that is new to the job.
        with closing(KafkaAdminClient(bootstrap_servers=topics.address)) as admin:
            admin.create_partitions({f"{topics.survey}.pings": 4})
        harness.wait_for(lambda: topics.partitions() == 4, "the new partition")
        topics.send(messages[third : 2 * third], partitions=[3])
        wait_for(lambda: topics.differences(expected) == [], "the whole map")
    finally:
        launcher.kill()
        launcher.communicate()
    command.run("gather", tmp_path / "run", "--out", tmp_path / "survey")
    assert_same_map(tmp_path / "survey", expected)
