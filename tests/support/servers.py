"""Servers that tests start on free ports, and waiting for them."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager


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
def running(command, log):
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=bare_environment(), cwd=log.parent
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for_port(process, port, log):
    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listening, log.stem)
