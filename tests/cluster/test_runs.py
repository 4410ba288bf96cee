"""Runs and their folders, on the runner that needs no server."""

import io
import json
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import pytest
from apache_beam.transforms.userstate import is_stateful_dofn
from msgspec.structs import replace
from support.cli import swathmap
from support.fleet import CORNER, assert_same_map, map_in
from swathmap.pipeline.batch.run import process_recordings
from swathmap.pipeline.cluster import batch, opener, streaming
from swathmap.pipeline.cluster.batch import process_on_runner
from swathmap.pipeline.cluster.broker import Broker
from swathmap.pipeline.cluster.choice import wants_runner
from swathmap.pipeline.cluster.gather import gather_run
from swathmap.pipeline.cluster.run import Job, read_run
from swathmap.pipeline.cluster.runner import cause_in, new_pipeline, read_options
from swathmap.pipeline.kafka.settings import KafkaSettings
from swathmap.pipeline.survey.mapstore_plan import search_area
from swathmap.pipeline.survey.outputs import OUTPUT_FILES
from swathmap.pipeline.survey.store import Store
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats.storage import read_at
from swathmap.schemas.settings import Settings

LOCAL = ["--runner=FnApiRunner"]
PARTITIONED = [*LOCAL, "--partition_hours=0", "--split_seconds=45"]


@pytest.fixture(scope="module")
def expected(recordings, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    process_recordings([recordings], out, Settings(), workers=1)
    return out


@pytest.fixture(scope="module")
def retried(recordings, tmp_path_factory):
    """A partitioned run in which the runner did every bundle twice."""
    out = tmp_path_factory.mktemp("retried")
    options = [*PARTITIONED, "--direct_runner_bundle_repeat=1"]
    process_on_runner([str(recordings)], str(out), Settings(), options)
    return out


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def square(folder, latitude, longitude):
    ring = [[longitude + x, latitude + y] for x, y in ((0, 0), (0.001, 0), (0, 0.001), (0, 0))]
    (folder / "area.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    return str(folder / "area.geojson")


def test_retried_bundles_change_nothing(retried, expected):
    assert_same_map(retried, expected)
    assert len(list((retried / "cells.parquet").iterdir())) == 3


def test_a_short_run_leaves_a_survey_folder_and_names_a_bad_file(recordings, expected, tmp_path):
    (tmp_path / "bad.xtf").write_bytes(b"not a recording")
    out, options = tmp_path / "run", ["--area", square(tmp_path, *CORNER), *LOCAL]

    done = swathmap(
        "process", recordings, tmp_path / "bad.xtf", "--out", out, *options, check=False
    )

    assert done.returncode == 1
    assert "bad.xtf" in done.stderr
    assert all((out / name).is_file() for name in OUTPUT_FILES)
    assert_same_map(out, expected)
    (tmp_path / "area.geojson").unlink()
    with Store(out) as store:
        assert search_area(store).area > 0
    swathmap("export", out, "--to", tmp_path / "contacts.csv")


def test_gather_makes_a_survey_of_a_run_or_of_one_area(retried, expected, tmp_path):
    for _ in range(2):
        gather_run(str(retried), tmp_path / "whole")
    assert_same_map(tmp_path / "whole", expected)

    gather_run(str(retried), tmp_path / "part", square(tmp_path, *CORNER))
    assert map_in(tmp_path / "part")["cells"] == map_in(expected)["cells"]
    with pytest.raises(UserError, match="no evidence near"):
        gather_run(str(retried), tmp_path / "none", square(tmp_path, CORNER[0] + 0.1, CORNER[1]))
    with pytest.raises(UserError, match=r"has no run\.json"):
        gather_run(str(expected), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_an_existing_output_is_left_as_it_is(recordings, retried, expected, tmp_path):
    before = contents(retried) | contents(expected)
    everything, one = [str(recordings)], [str(recordings / "towed.xtf")]

    summary = process_on_runner(everything, str(retried), Settings(), LOCAL)
    assert summary == json.loads((retried / "summary.json").read_text())
    for inputs, out, settings, cause in [
        (one, retried, Settings(), "other recordings"),
        (everything, retried, Settings(layback_m=9), "other settings"),
        (everything, retried, Settings(model="anomaly"), "another model"),
        (everything, expected, Settings(), "files that no run on a runner made"),
        (everything, expected / "map.png", Settings(), "files that no run on a runner made"),
    ]:
        with pytest.raises(UserError, match=cause):
            process_on_runner(inputs, str(out), settings, LOCAL)
    assert contents(retried) | contents(expected) == before


def test_a_stream_goes_on_after_the_bundled_model_is_upgraded(tmp_path):
    job = Job.prepare(str(tmp_path), Settings())
    Job(job.folder, job.settings, replace(job.card, sha256="earlier")).claim(survey="coast")
    (tmp_path / "evidence").mkdir()
    (tmp_path / "evidence/some").touch()
    for _ in range(2):
        assert job.claim(survey="coast")
        run = read_run(job.folder)
        assert (run.card, run.earlier_models) == (job.card, ["earlier"])
    with pytest.raises(UserError, match="another model"):
        Job.prepare(str(tmp_path), Settings(model="anomaly")).claim(survey="coast")


def test_a_folder_is_free_after_a_failure_and_taken_after_a_result(recordings, tmp_path):
    path, out = tmp_path / "a.xtf", str(tmp_path / "run")
    path.write_bytes(b"not a recording")
    with pytest.raises(UserError, match=r"a\.xtf is a text file"):
        process_on_runner([str(path)], out, Settings(), PARTITIONED)

    shutil.copy(recordings / "day one/a.xtf", path)
    assert process_on_runner([str(path)], out, Settings(), PARTITIONED)["pings"] == 500

    shutil.copy(recordings / "towed.xtf", path)
    with pytest.raises(UserError, match="have changed since"):
        process_on_runner([str(path)], out, Settings(), PARTITIONED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--runner=Flunk"], "Unexpected pipeline runner"),
        (["--runner=PortableRunner", "--laybak=20"], "--laybak.*--layback"),
        ([*LOCAL, "--split_seconds=0"], "must be above zero"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(recordings, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        process_on_runner([str(recordings)], str(tmp_path / "run"), Settings(), options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("live", [False, True])
def test_nothing_is_pickled_on_its_way_between_workers(live, tmp_path):
    pipeline = new_pipeline(read_options(LOCAL, streaming=live))
    job = Job.prepare(str(tmp_path), Settings())
    if live:
        broker = Broker.of(KafkaSettings(servers="localhost:9"), "pond", None)
        streaming.build_graph(pipeline, job, broker, None)
    else:
        batch.build_graph(pipeline, job, None)
    coders = {}

    class Shuffles(beam.pipeline.PipelineVisitor):
        def visit_transform(self, step):
            stateful = isinstance(step.transform, beam.ParDo) and is_stateful_dofn(
                step.transform.fn
            )
            grouping = (
                isinstance(step.transform, beam.GroupByKey) and "Spread" not in step.full_label
            )
            if stateful or grouping:
                self.note(step)

        def enter_composite_transform(self, step):
            if isinstance(step.transform, beam.Reshuffle):
                self.note(step)

        def note(self, step):
            coders[step.full_label] = beam.coders.registry.get_coder(step.inputs[0].element_type)

    pipeline.visit(Shuffles())

    assert len(coders) >= 12
    assert not {step: coder for step, coder in coders.items() if "FastPrimitives" in repr(coder)}


def test_threads_that_read_one_object_do_not_move_each_others_place(monkeypatch):
    """A recording is hashed while it is indexed."""
    both_have_sought = threading.Barrier(2)

    class Remote(io.BytesIO):
        def read(self, size):
            both_have_sought.wait(30)
            return super().read(size)

    monkeypatch.setattr(opener, "open_file", lambda _: Remote(b"a" * 10**6 + b"b" * 10**6))
    with opener.BeamOpener() as files, ThreadPoolExecutor(2) as threads:
        found = threads.map(lambda at: read_at("s3://logs/a.xtf", files, at, 1), [0, 10**6])
        assert list(found) == [b"a", b"b"]


def test_only_a_runner_or_a_url_leaves_this_machine():
    assert wants_runner(["gs://bucket/logs"], [])
    assert wants_runner(["logs"], ["--runner", "FlinkRunner"])
    assert not wants_runner(["C://logs", "logs", None], ["--job_name=runner"])


def test_a_job_carries_no_kafka_secret(monkeypatch, tmp_path):
    launcher = KafkaSettings(servers="localhost:9", username="skipper", password="launcher's")
    broker = Broker.of(launcher, "pond", None)
    assert b"launcher's" not in pickle.dumps(broker)

    (tmp_path / "kafka.toml").write_text('[kafka]\nusername = "mate"\npassword = "filed"')
    assert Broker.of(launcher, "pond", str(tmp_path / "kafka.toml")).settings().password == "filed"
    monkeypatch.setenv("SWATHMAP_KAFKA_PASSWORD", "worker's")
    assert (broker.settings().password, broker.settings().protocol) == ("worker's", "SASL_SSL")


@pytest.mark.parametrize(
    ("options", "endless", "interval_ms"),
    [
        (["--runner=FlinkRunner"], True, 10_000),
        (["--runner=FlinkRunner"], False, None),
        (["--runner=PortableRunner", "--checkpointing_interval", "500"], True, 500),
        (["--runner=PortableRunner"], True, None),
    ],
)
def test_only_a_stream_on_flink_gets_checkpoints(options, endless, interval_ms):
    found = read_options(options, streaming=True, endless=endless).get_all_options()

    assert found["checkpointing_interval"] == interval_ms
    assert found["finish_bundle_before_checkpointing"] or not interval_ms


def test_the_cause_of_a_failure_is_picked_out_of_its_tracebacks():
    python = "Traceback (most recent call last):\n  File 'a.py'\nOSError: full [while running 'A']"
    java = "java.lang.RuntimeException: lost\nCaused by: java.io.IOException: closed\n\tat a.B"

    assert cause_in(f"Pipeline failed: {python}\n\tat a.B") == "OSError: full"
    assert cause_in(java) == "java.io.IOException: closed"
    assert cause_in("it ended as CANCELLED") == "it ended as CANCELLED"
