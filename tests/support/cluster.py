"""What a job needs beside its runner: workers that have only the installed wheel, and S3."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api
from apache_beam.portability.api import beam_fn_api_pb2_grpc as fn_grpc
from apache_beam.portability.api import beam_provision_api_pb2 as provision_api
from apache_beam.portability.api import beam_provision_api_pb2_grpc as provision_grpc
from google.protobuf import json_format

from .servers import free_ports, running, wait_for_port

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
_PACKAGED = ("schemas", "models", "transforms", "pipeline", "pyproject.toml", "setup.py")
_WORKER = """
import logging, sys
from apache_beam.runners.worker import sdk_worker_main
log = logging.getLogger("swathmap")
log.setLevel(logging.DEBUG)
log.addHandler(logging.StreamHandler(sys.stdout))
log.propagate = False
sdk_worker_main.main([])
"""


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
    with running(command, folder / "weed.log") as weed:
        wait_for_port(weed, ports[0], folder / "weed.log")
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
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("wb") as output:
            # Each task manager numbers its workers from one.
            self.workers[context.peer(), request.worker_id] = subprocess.Popen(
                [self.python, "-I", "-c", _WORKER],
                env=environment,
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        return fn_api.StartWorkerResponse()

    def StopWorker(self, request, context):
        self.workers[context.peer(), request.worker_id].kill()
        return fn_api.StopWorkerResponse()

    def running(self):
        return [worker for worker in self.workers.values() if worker.poll() is None]

    def steps(self):
        """For each worker, the steps that it has logged work for."""
        logs = (path.read_text() for path in self.folder.glob("worker-*.log"))
        return [set(re.findall(r"^(\w+) ran for ", log, re.MULTILINE)) for log in logs]


@contextmanager
def workers(flink, folder, python, environment):
    """Yields a pool of workers, with the `options` that name it. Ends the jobs that are left."""
    pool = WorkerPool(python, folder, environment)
    server = grpc.server(ThreadPoolExecutor(1))
    fn_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    pool.options = [
        *("--environment_type=EXTERNAL", f"--environment_config={address}"),
        "--sdk_location=container",
    ]
    server.start()
    try:
        yield pool
    finally:
        try:
            flink.cancel_jobs()
        finally:
            server.stop(0).wait()
            for worker in pool.workers.values():
                worker.kill()
                worker.wait()
