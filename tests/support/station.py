"""Small surveys for the live tests, and ways to compare maps."""

import functools
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import pyarrow as pa
from swathmap.models.simulator import Sonar, scenarios, simulate
from swathmap.pipeline.batch.run import process_recordings
from swathmap.pipeline.survey.mapstore import read_map
from swathmap.pipeline.survey.store import Store
from swathmap.schemas.formats.archive import write_archive
from swathmap.schemas.pings import with_vessel
from swathmap.schemas.settings import Settings
from swathmap.schemas.topics import features, topics_of
from swathmap.schemas.topics.status import StationStatus

from support.cli import SWATHMAP
from support.kafka import read_compacted


@functools.cache
def search(vessel="alpha", seed=0, **sonar):
    """The pings of four passes round a body: under four minutes of a light sonar."""
    survey = replace(scenarios.demo(seed), sonar=Sonar(samples=512, ping_hz=20, **sonar))
    return with_vessel(pa.concat_batches(list(simulate(survey))), vessel)


def processed(folder, *batches, model="anomaly"):
    """The map that `process` makes of these pings. The anomaly detector finds many contacts."""
    archive = folder.with_suffix(".parquet")
    write_archive(archive, batches)
    process_recordings([archive], folder, Settings(model=model), workers=1)
    return map_in(folder)


def pieces(batch, size):
    return [batch.slice(start, size) for start in range(0, len(batch), size)]


def map_in(folder):
    """A survey folder's map, as each topic would carry it."""
    with Store(folder) as store:
        found = read_map(store)
    layers = {
        "cells": features.cell_features(found.cells),
        "contacts": map(features.contact_feature, found.contacts),
        "detections": map(features.detection_feature, found.detections),
    }
    return {
        kind: {each.id: json.loads(msgspec.json.encode(each)) for each in layer}
        for kind, layer in layers.items()
    }


def map_on(address, survey):
    topics = topics_of(survey)
    kinds = ("cells", "contacts", "detections")
    return {kind: read_compacted(address, getattr(topics, kind)) for kind in kinds}


def assert_same_map(found, expected):
    assert expected["cells"], "an empty map proves nothing"
    for kind, wanted in expected.items():
        assert sorted(found[kind].keys() ^ wanted.keys()) == [], kind
        for key, feature in wanted.items():
            assert found[kind][key] == feature, f"{found[kind][key]}\n{feature}"


def cell_count(folder):
    """So far, in a folder that is being written."""
    if not (folder / "survey.db").exists():
        return 0
    with Store(folder) as store:
        return read_map(store).cells.num_rows


def status_of(folder):
    if not (folder / "survey.db").exists():
        return None
    with Store(folder) as store:
        return store.get("status", StationStatus, None)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@contextmanager
def running(*arguments, program=SWATHMAP, **options):
    """A command in the background. `said()` is its output so far, and `ends()` waits for it."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "a") as output:  # noqa: PTH123
        command = [program, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)

        def said():
            log.seek(0)
            return log.read()

        def ends(status=0):
            assert process.wait(300) == status, said()
            assert "Traceback" not in said(), said()
            return said()

        process.said, process.ends = said, ends
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def eventually(check, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found
