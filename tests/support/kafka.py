"""A real Kafka broker for tests. One serves the whole run; each test takes a survey of its own."""

import atexit
import functools
import json
import os
import runpy
import shutil
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaConsumer, TopicPartition

_LAUNCHER = runpy.run_path(str(Path(__file__).parents[2] / "deploy" / "kafka" / "broker.py"))
Broker, free_port = _LAUNCHER["Broker"], _LAUNCHER["free_port"]


def require_java():
    if missing := _LAUNCHER["missing_tools"]():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"a real Kafka broker needs {' and '.join(missing)}")


@functools.cache
def shared_broker():
    """Started on first use and stopped at exit. Its `address` is HOST:PORT."""
    require_java()
    folder = Path(tempfile.mkdtemp(prefix="swathmap-kafka-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    broker = Broker(folder)
    atexit.register(broker.stop, kill=True)
    broker.start()
    return broker


def new_survey():
    return f"test-{uuid.uuid4().hex[:12]}"


def read_topic(address, topic):
    """Every record that a topic holds now, by a plain consumer."""
    options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
    with closing(KafkaConsumer(bootstrap_servers=address, **options)) as consumer:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends, records = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < ends[partition] for partition in partitions):
            for found in consumer.poll(500, max_records=10_000).values():
                records += found
        return records


def read_compacted(address, topic):
    """What compaction would leave: the last feature for each key that has no tombstone."""
    last = {record.key.decode(): record.value for record in read_topic(address, topic)}
    return {key: json.loads(value) for key, value in last.items() if value is not None}
