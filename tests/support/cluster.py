"""A cluster on loopback: a job server, workers that have only the installed wheel, and S3.

The job server is Prism, built once from Beam's Go module. To use another, such as Flink's, start it
yourself and set SWATHMAP_JOB_ENDPOINT=localhost:8099.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_fn_api_pb2_grpc as fn_grpc
from apache_beam.portability.api import beam_provision_api_pb2 as provision_api
from apache_beam.portability.api import beam_provision_api_pb2_grpc as provision_grpc
from google.protobuf import json_format

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
BEAM_VERSION = version("apache-beam")
JOB_ENDPOINT = os.environ.get("SWATHMAP_JOB_ENDPOINT")
LAUNCHER_VARIABLES = {"PYTHONPATH": str(Path(__file__).with_name("prism"))}
_PACKAGED = ("schemas", "models", "transforms", "pipeline", "pyproject.toml", "setup.py")
# Prism keeps one table of metric ids for a whole job, and panics if two workers choose the same.
_WORKER = """
import os
from apache_beam.runners.worker import sdk_worker, sdk_worker_main
sdk_worker.SHORT_ID_CACHE._last_short_id = os.getpid() << 32
sdk_worker_main.main([])
"""
_TWO_WORKERS = ["--runner=two_workers.Runner", "--experiments=prism_disable_sdf_split"]
if JOB_ENDPOINT:
    _TWO_WORKERS = ["--runner=PortableRunner", "--parallelism=2", "--sdk_worker_parallelism=2"]


def prism_binary():
    folder = CACHE / "prism" / BEAM_VERSION
    if not (folder / "prism").exists():
        module = f"github.com/apache/beam/sdks/v2/go/cmd/prism@v{BEAM_VERSION}"
        # Without optimisation or debugging data, the build is quicker.
        command = ["go", "install", "-gcflags=all=-N -l", "-ldflags=-s -w", module]
        subprocess.run(command, env={**os.environ, "GOBIN": str(folder)}, check=True)
    return folder / "prism"


def weed_binary():
    if found := shutil.which("weed"):
        return found
    folder = CACHE / "seaweedfs"
    if not (folder / "bin/weed").exists():
        command = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "seaweedfs"]
        subprocess.run(command, check=True)
    return folder / "bin/weed"


def copy_source(folder):
    """What the package is built from, so that a build leaves nothing in the checkout."""
    folder.mkdir(exist_ok=True)
    for path in [*(ROOT / name for name in _PACKAGED), *ROOT.glob("[A-Z]*.md"), *ROOT.glob("LIC*")]:
        if path.is_dir():
            shutil.copytree(path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, folder)
    return folder


def install(environment, package):
    """Installs a package, and nothing but what it needs, in an environment of its own."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    if not environment.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    command = [*uv, "pip", "install", "--compile-bytecode", "--python", environment]
    subprocess.run([*command, "--reinstall-package=swathmap", package], check=True)
    return environment / "bin"


def installed_wheel():
    """The `bin` of an environment that holds a wheel of today's source, with its cloud extras."""
    with tempfile.TemporaryDirectory() as folder:
        return install(CACHE / "cluster-worker", f"{copy_source(Path(folder))}[aws,gcp]")


def bare_environment(**variables):
    """Variables that lead to no checkout, no credentials and no outside service."""
    return {
        "PATH": os.defpath,
        "HOME": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "ORT_DISABLE_TELEMETRY": "1",
        **variables,
    }


def free_ports(count):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def wait_for(condition, what, timeout_s=180, pause_s=0.05):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause_s)
    return result


@contextmanager
def _server(command, port, log):
    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=bare_environment(), cwd=log.parent
        )
    try:
        wait_for(listening, log.stem)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def job_server(folder):
    """Yields the address of a job server."""
    if JOB_ENDPOINT:
        yield JOB_ENDPOINT
        return
    (port,) = free_ports(1)
    command = [prism_binary(), f"-job_port={port}", "-serve_http=false", "-log_kind=text"]
    with _server(command, port, folder / "prism.log"):
        yield f"localhost:{port}"


@contextmanager
def s3_server(folder):
    """Yields the variables that lead an S3 client to a SeaweedFS with one bucket, `sonar`."""
    import boto3

    key, secret = "dummy-key", "dummy-secret"
    credentials = [{"accessKey": key, "secretKey": secret}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{s}.port{g}" for s in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    ports = free_ports(len(names))
    command = [
        *(weed_binary(), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=40"),
        *("-volume.minFreeSpace=100MiB", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
    with _server(command, ports[0], folder / "weed.log"):
        endpoint, region = f"http://127.0.0.1:{ports[0]}", "us-east-1"
        client = boto3.Session(key, secret, region_name=region).client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="sonar")
        variables = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": region,
        }
        yield client, variables


class WorkerPool(fn_grpc.BeamFnExternalWorkerPoolServicer):
    """Starts Beam's Python worker when a runner asks, as the boot program of Beam's image does."""

    def __init__(self, python, folder, environment):
        self.python, self.folder, self.environment = python, folder, environment
        self.workers = {}

    def StartWorker(self, request, context):
        with grpc.insecure_channel(request.provision_endpoint.url) as channel:
            reply = provision_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
                provision_api.GetProvisionInfoRequest(), metadata=[("worker_id", request.worker_id)]
            )
        environment = {
            **self.environment,
            "WORKER_ID": request.worker_id,
            "PIPELINE_OPTIONS": json_format.MessageToJson(reply.info.pipeline_options),
            "CONTROL_API_SERVICE_DESCRIPTOR": f'url: "{request.control_endpoint.url}"',
            "LOGGING_API_SERVICE_DESCRIPTOR": f'url: "{request.logging_endpoint.url}"',
        }
        command = [self.python, "-I", "-c", _WORKER]
        with (self.folder / "workers.log").open("ab") as log:
            worker = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdout=log, stderr=log
            )
        self.workers[request.worker_id] = worker
        return fn_api.StartWorkerResponse()

    def StopWorker(self, request, context):
        self.workers[request.worker_id].kill()
        return fn_api.StopWorkerResponse()

    def running(self):
        return [worker for worker in self.workers.values() if worker.poll() is None]


@contextmanager
def cluster(folder, python, environment):
    """Yields the pool of workers, and the options that send a job to them."""
    pool = WorkerPool(python, folder, environment)
    server = grpc.server(ThreadPoolExecutor(1))
    fn_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with job_server(folder) as endpoint:
            yield (
                pool,
                [
                    *_TWO_WORKERS,
                    f"--job_endpoint={endpoint}",
                    "--environment_type=EXTERNAL",
                    f"--environment_config=127.0.0.1:{port}",
                    "--sdk_location=container",
                ],
            )
    finally:
        server.stop(0).wait()
        for worker in pool.workers.values():
            with suppress(ProcessLookupError):
                worker.kill()
            worker.wait()
