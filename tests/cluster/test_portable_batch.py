"""Batch on Flink, with two worker processes that have only the installed wheel."""

import hashlib
import json
from dataclasses import replace

import geopandas
import pytest
from support import cluster as harness
from support.fleet import assert_same_map
from support.servers import bare_environment, wait_for
from swathmap.models.simulator import Sonar, simulate
from swathmap.models.simulator.scenarios import repeated
from swathmap.schemas.formats.xtf import write_xtf

pytestmark = pytest.mark.cluster

SAME_WORKERS = "--environment_cache_millis=10000"  # Flink would start new ones for each stage
PARTITIONED = ("--partition_hours=0", "--split_seconds=60")


def test_two_workers_share_the_steps_and_give_the_local_map(
    command, flink, pool, recordings, local_survey, tmp_path
):
    options = (*flink.options, *pool.options, *PARTITIONED, SAME_WORKERS)
    command.run("process", recordings, "--out", tmp_path / "run", *options)

    one, other = pool.steps()
    assert one & other >= {"Observe", "Outline", "Place", "Bin", "Find", "Cells"}
    assert_same_map(tmp_path / "run", local_survey)
    assert len(list((tmp_path / "run/cells.parquet").iterdir())) == 3
    assert geopandas.read_parquet(tmp_path / "run/cells.parquet").is_valid.all()


def test_a_killed_worker_leaves_the_same_result(command, flink, pool, tmp_path):
    survey = replace(repeated(passes=32), sonar=Sonar(samples=512, ping_hz=20))
    write_xtf(tmp_path / "long.xtf", simulate(survey))
    command.run("process", tmp_path / "long.xtf", "--out", tmp_path / "local")
    out, options = tmp_path / "run", (*flink.options, *pool.options, *PARTITIONED)

    with command.start("process", tmp_path / "long.xtf", "--out", out, *options) as launcher:
        kept = wait_for(lambda: list(out.rglob("*.msgpack")) or launcher.poll(), "some evidence")
        assert launcher.poll() is None, launcher.communicate()[0]
        pool.running()[0].kill()
        assert not (out / "summary.json").exists()
        written = [path.stat().st_mtime_ns for path in kept]
        output = launcher.communicate()[0]

    assert launcher.returncode == 0, output
    assert flink.failures() > 0
    assert [path.stat().st_mtime_ns for path in kept] == written
    assert_same_map(out, tmp_path / "local")


@pytest.mark.parametrize("way", ["options", "options_without_job_server"])
def test_a_mistake_that_only_a_worker_sees_ends_the_retries(command, flink, pool, way, tmp_path):
    (tmp_path / "notes.xtf").write_text("Wind rising.")
    options = (*getattr(flink, way), *pool.options)

    output = command.run(
        "process", tmp_path / "notes.xtf", "--out", tmp_path / "run", *options, status=1
    )

    assert "notes.xtf is a text file" in output.partition("swathmap: The job failed")[2]
    assert "Traceback" not in output


def test_recordings_model_and_output_on_s3(
    command, flink, installed, recordings, local_survey, tmp_path
):
    (model,) = installed.parent.glob("lib/*/site-packages/swathmap/models/bundled/detector.onnx")
    (tmp_path / "s3").mkdir()
    with harness.s3_server(tmp_path / "s3") as (s3, variables):
        s3.upload_file(model, "sonar", "models/detector.onnx")
        s3.put_object(Bucket="sonar", Key="logs/notes.txt", Body=b"Wind rising.")
        for path in recordings.rglob("*.xtf"):
            s3.upload_file(path, "sonar", f"logs/{path.relative_to(recordings)}")
        environment = bare_environment(**variables)
        with harness.workers(flink, tmp_path, installed / "python", environment) as pool:
            command.run(
                *("process", "s3://sonar/logs", "--model", "s3://sonar/models/detector.onnx"),
                *("--out", "s3://sonar/run", *flink.options, *pool.options, *PARTITIONED),
                SAME_WORKERS,
                variables=variables,
            )
        for found in s3.list_objects_v2(Bucket="sonar", Prefix="run/")["Contents"]:
            (tmp_path / found["Key"]).parent.mkdir(parents=True, exist_ok=True)
            s3.download_file("sonar", found["Key"], tmp_path / found["Key"])
        command.run("gather", "s3://sonar/run/", "--out", tmp_path / "survey", variables=variables)
        short = ("process", "s3://sonar/logs/day one/a.xtf", "--out", "s3://sonar/short")
        command.run(*short, variables=variables)
        assert s3.get_object(Bucket="sonar", Key="short/survey.db")["Body"].read(6) == b"SQLite"

        def refusal(source, out, given=variables):
            output = command.run("process", source, "--out", out, status=1, variables=given)
            assert "Traceback" not in output
            return output

        assert "other recordings" in refusal("s3://sonar/logs/day*/*.xtf", "s3://sonar/run")
        assert "left as it is" in refusal("s3://sonar/logs", "s3://sonar/models")
        assert "no such file" in refusal("s3://sonar/lugs", "s3://sonar/other")
        keyless = {"AWS_ENDPOINT_URL": variables["AWS_ENDPOINT_URL"]}
        assert "Unable to locate credentials" in refusal("s3://sonar/logs", tmp_path / "x", keyless)

    assert_same_map(tmp_path / "run", local_survey)
    assert_same_map(tmp_path / "survey", local_survey)
    inputs = json.loads((tmp_path / "run/summary.json").read_text())["inputs"]
    hashes = {hashlib.sha256(path.read_bytes()).hexdigest() for path in recordings.rglob("*.xtf")}
    assert {found["sha256"] for found in inputs} == hashes
    command.run("export", tmp_path / "survey", "--to", tmp_path / "contacts.gpx")
    assert "<wpt" in (tmp_path / "contacts.gpx").read_text()
