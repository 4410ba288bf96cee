"""Batch on a portable runner, with two worker processes that have only the installed wheel."""

import hashlib
import json
from dataclasses import replace

import geopandas
import pytest
from support import cluster as harness
from support.fleet import assert_same_map
from swathmap.models.simulator import Sonar, simulate
from swathmap.models.simulator.scenarios import repeated
from swathmap.schemas.formats.xtf import write_xtf

pytestmark = pytest.mark.cluster

PARTITIONED = ("--partition_hours=0", "--split_seconds=60")


def test_two_workers_give_the_local_map(command, cluster, recordings, local_survey, tmp_path):
    command.run("process", recordings, "--out", tmp_path / "run", *cluster.options, *PARTITIONED)

    assert len(cluster.pool.workers) == 2
    assert_same_map(tmp_path / "run", local_survey)
    assert len(list((tmp_path / "run/cells.parquet").iterdir())) == 3
    assert geopandas.read_parquet(tmp_path / "run/cells.parquet").is_valid.all()


def test_a_killed_worker_leaves_the_same_result(command, cluster, tmp_path):
    survey = replace(repeated(passes=16), sonar=Sonar(samples=512, ping_hz=20))
    write_xtf(tmp_path / "long.xtf", simulate(survey))
    command.run("process", tmp_path / "long.xtf", "--out", tmp_path / "local")
    out = tmp_path / "run"
    arguments = ("process", tmp_path / "long.xtf", "--out", out, *cluster.options, *PARTITIONED)

    with command.start(*arguments) as launcher:
        kept = harness.wait_for(lambda: list(out.glob("evidence/*/*.msgpack")), "some evidence")
        cluster.pool.running()[0].kill()
        assert not (out / "summary.json").exists()
        written = [path.stat().st_mtime_ns for path in kept]
        output = launcher.communicate()[0]
    # Prism has no retries: it fails the job, and the user runs the command again.
    if not harness.JOB_ENDPOINT:
        assert launcher.returncode == 1
        assert "the same command goes on from there" in output
        assert not (out / "summary.json").exists()
        command.run(*arguments)
        assert [path.stat().st_mtime_ns for path in kept] == written

    assert_same_map(out, tmp_path / "local")


def test_recordings_model_and_output_on_s3(command, installed, recordings, local_survey, tmp_path):
    (model,) = installed.parent.glob("lib/*/site-packages/swathmap/models/bundled/detector.onnx")
    (tmp_path / "s3").mkdir()
    with harness.s3_server(tmp_path / "s3") as (s3, variables):
        s3.upload_file(model, "sonar", "models/detector.onnx")
        s3.put_object(Bucket="sonar", Key="logs/notes.txt", Body=b"Wind rising.")
        for path in recordings.rglob("*.xtf"):
            s3.upload_file(path, "sonar", f"logs/{path.relative_to(recordings)}")
        environment = harness.bare_environment(**variables)
        with harness.cluster(tmp_path, installed / "python", environment) as (_, options):
            command.run(
                *("process", "s3://sonar/logs", "--model", "s3://sonar/models/detector.onnx"),
                *("--out", "s3://sonar/run", *options, *PARTITIONED),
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
