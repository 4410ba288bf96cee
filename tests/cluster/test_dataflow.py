"""Dataflow's runner translates both graphs, with no credentials and no network but loopback."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import cluster as harness
from support.fleet import assert_same_map
from support.servers import bare_environment

pytestmark = pytest.mark.cluster

ISOLATED = ["unshare", "--map-root-user", "--net"]
SERVICE = [
    *("--runner=DataflowRunner", "--project=example", "--region=europe-west1", "--job_name=sonar"),
    *("--temp_location=gs://example/temp", "--no_use_public_ips", "--no_auth", "--dry_run=true"),
]
CHAIN = ("AssembleTiles", "DetectPatches", "SuppressOverlaps", "Align", "Cells", "Find")


@pytest.fixture
def translate(installed, tmp_path):
    if subprocess.run([*ISOLATED, "true"], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no network namespace can be made")

    def run(*options, **parameters):
        script = Path(harness.__file__).with_name("dataflow_dry_run.py")
        given = [f"--{name}={value}" for name, value in parameters.items()]
        done = subprocess.run(
            [*ISOLATED, installed / "python", "-I", script, *given, *SERVICE, *options],
            env=bare_environment(TMPDIR=str(tmp_path)),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        job = json.loads(done.stdout.splitlines()[-1])
        assert parameters.keys() <= set(job["parameters"])
        assert all(any(name in step for step in job["steps"]) for name in CHAIN)
        return job

    return run


def test_batch_translates_and_its_package_installs(translate, recordings, local_survey, tmp_path):
    setup = harness.copy_source(tmp_path / "source") / "setup.py"

    job = translate(
        f"--setup_file={setup}",
        recordings="gs://example/logs/**.xtf",
        out="gs://example/run",
        model="bundled",
        crs="EPSG:32633",
        layback=20,
        target="wreck",
    )

    assert job["type"] == "JOB_TYPE_BATCH"
    (package,) = (path for path in job["staged"] if path.endswith(".tar.gz"))
    clean = harness.install(tmp_path / "clean", package)
    subprocess.run(
        [clean / "swathmap", "process", recordings, "--out", tmp_path / "survey"],
        env=bare_environment(),
        cwd=clean,
        check=True,
    )
    assert_same_map(tmp_path / "survey", local_survey)


def test_streaming_translates(translate):
    job = translate(
        "--sdk_container_image=example.invalid/swathmap:1",
        "--sdk_location=container",
        kafka="localhost:9092",
        survey="fleet",
        kafka_config="gs://example/kafka.toml",
        out="gs://example/fleet",
    )

    assert job["type"] == "JOB_TYPE_STREAMING"
    assert {"beam:requirement:pardo:splittable_dofn:v1", "beam:requirement:pardo:stateful:v1"} <= {
        *job["requirements"]
    }
