"""Streaming from a real broker on Flink, with two workers that have only the wheel."""

import json
import random
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import cycle

import pyarrow.parquet as pq
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from support.fleet import assert_same_map
from support.kafka import new_survey, read_compacted, read_topic, shared_broker
from support.servers import wait_for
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


def test_a_disordered_topic_gives_the_local_map(command, flink, pool, messages, expected, tmp_path):
    topics, rng = Topics(), random.Random(0)
    jumbled = [*messages, *rng.sample(messages, 20), b"not a ping"]
    rng.shuffle(jumbled)
    topics.send(jumbled)

    out, options = tmp_path / "run", (*flink.options, *pool.options)
    command.run("stream", *topics.options, "--out", out, "--until-idle=1", *options)

    one, other = pool.steps()
    assert one & other >= {"Observe", "Chain", "Outline", "Place", "Bin", "Cells", "Find"}
    assert topics.differences(expected) == []
    (rejection,) = read_topic(topics.address, f"{topics.survey}.rejected")
    assert json.loads(rejection.value)["reason"] == "undecodable"
    command.run("gather", out, "--out", tmp_path / "survey")
    assert_same_map(tmp_path / "survey", expected)
    refusal = command.run(
        "stream", *topics.options, "--out", tmp_path / "other", *options, status=1
    )
    assert "hold a map that was not made in" in refusal


def test_pings_lost_to_retention_are_reported(command, flink, pool, messages, tmp_path):
    topics = Topics()
    topics.send(messages[:30], partitions=[0])
    with closing(KafkaAdminClient(bootstrap_servers=topics.address)) as admin:
        admin.delete_records({TopicPartition(f"{topics.survey}.pings", 0): 7})

    options = ("--until-idle=0", *flink.options, *pool.options)
    command.run("stream", *topics.options, "--out", tmp_path / "run", *options)

    (rejection,) = read_topic(topics.address, f"{topics.survey}.rejected")
    assert json.loads(rejection.value)["detail"].startswith("7 messages that retention deleted")
    assert topics.read("cells")


@contextmanager
def streaming(command, *arguments):
    """Yields a function that waits for something while the command goes on."""

    def meanwhile(condition, what):
        wait_for(lambda: launcher.poll() is not None or condition(), what, 300, 0.5)
        assert launcher.poll() is None, launcher.communicate()[0]

    with command.start("stream", *arguments) as launcher:
        try:
            yield meanwhile
        finally:
            launcher.kill()


def test_the_map_is_live_and_survives_a_killed_worker_and_task_manager(
    command, flink, pool, messages, expected, tmp_path
):
    topics, third, out = Topics(), len(messages) // 3, tmp_path / "run"
    options = (*flink.options_without_job_server, *pool.options, "--checkpointing_interval=2000")

    def checkpoints(kind):
        return flink.about_last_job("checkpoints")["counts"][kind]

    topics.send(messages[:third])
    with (
        streaming(command, *topics.options, "--out", out, *options) as wait,
        closing(KafkaAdminClient(bootstrap_servers=topics.address)) as admin,
    ):
        wait(lambda: topics.read("cells") and topics.read("contacts"), "a map of a part")
        begun = checkpoints("total")
        wait(lambda: checkpoints("completed") > begun, "a checkpoint")
        # From now on, only that checkpoint knows of the first third.
        sent = Counter(number % 3 for number in range(third))
        admin.delete_records({TopicPartition(f"{topics.survey}.pings", k): sent[k] for k in sent})

        before, stored = len(topics.read("cells")), len(list(out.rglob("*.msgpack")))
        topics.send(messages[2 * third :])
        wait(lambda: len(list(out.rglob("*.msgpack"))) > stored, "work on the last third")
        pool.running()[0].kill()
        wait(lambda: checkpoints("restored") > 0, "a restart")
        wait(lambda: len(topics.read("cells")) > before, "the last third")

        # A backlog fills the hole in each boat's day, on a partition that is new to the job.
        admin.create_partitions({f"{topics.survey}.pings": 4})
        wait(lambda: topics.partitions() == 4, "the new partition")
        restored, stored = checkpoints("restored"), len(list(out.rglob("*.msgpack")))
        topics.send(messages[third : 2 * third], partitions=[3])
        wait(lambda: len(list(out.rglob("*.msgpack"))) > stored, "work on the backlog")
        flink.kill_and_replace_task_manager()
        wait(lambda: checkpoints("restored") > restored, "another restart")
        wait(lambda: topics.differences(expected) == [], "the whole map")

    assert read_topic(topics.address, f"{topics.survey}.rejected") == []
    command.run("gather", out, "--out", tmp_path / "survey")
    assert_same_map(tmp_path / "survey", expected)


def test_nothing_is_published_that_a_restart_could_undo(command, flink, pool, messages, tmp_path):
    topics, day_ms = Topics(), 86_400_000
    never = (f"--checkpointing_interval={day_ms}", f"--min_pause_between_checkpoints={day_ms}")
    options = (*flink.options, *pool.options, *never)

    def held_back():
        steps = flink.about_last_job("")["vertices"]
        return any(
            "AwaitCheck" in step["name"] and step["metrics"]["read-records"] for step in steps
        )

    topics.send(messages[:60])
    with streaming(command, *topics.options, "--out", tmp_path / "run", *options) as wait:
        wait(lambda: any("Cells" in steps for steps in pool.steps()), "cells to be fused")
        wait(held_back, "cells to reach the last step")
        time.sleep(3)
        assert topics.read("cells") == {}
        flink.about_last_job("checkpoints", "POST")
        wait(lambda: topics.read("cells"), "cells to be published")


def test_old_passes_leave_the_map(command, flink, pool, messages, tmp_path):
    topics, config = Topics(), tmp_path / "short memory.toml"
    config.write_text(f"[kafka]\nretention_days = {15 / 86400}")
    options = (*flink.options, *pool.options, "--checkpointing_interval=1000", "--config", config)

    with streaming(command, *topics.options, "--out", tmp_path / "run", *options) as wait:
        wait(pool.running, "a worker")
        topics.send(messages[:60])
        wait(lambda: read_topic(topics.address, f"{topics.survey}.cells"), "a map")
        wait(lambda: not any(map(topics.read, ("cells", "contacts", "detections"))), "it to go")
