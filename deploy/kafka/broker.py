"""One Apache Kafka node on loopback, from the jars in pom.xml. It needs Java 17 and Maven.

python deploy/kafka/broker.py [--port 9092] [--data FOLDER]
"""

import argparse
import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

POM = Path(__file__).resolve().with_name("pom.xml")
CACHE = POM.parents[2] / ".cache" / "kafka"

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_CLUSTER_ID = "c3dhdGhtYXAtbG9jYWwtMQ"
_JVM = (
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # starts in half the time, and a broker mostly moves bytes
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
_STARTED = b"Kafka Server started"
_START_TIMEOUT_S = 300


class BrokerError(Exception):
    pass


def missing_tools() -> list[str]:
    needed = ("java",) if _jar_folder().exists() else ("java", "mvn")
    return [tool for tool in needed if not shutil.which(tool)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _jar_folder() -> Path:
    return CACHE / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"


def _fetch_jars() -> Path:
    folder = _jar_folder()
    if not folder.exists():
        print("Fetching Kafka's jars with Maven, once", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, "jars")
            maven = [shutil.which("mvn") or "mvn", "-q", "-B", "-f", str(POM), _COPY_JARS]
            _run([*maven, "-DincludeScope=runtime", f"-DoutputDirectory={draft}"])
            if not folder.exists():
                draft.rename(folder)
    return folder


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


class Broker:
    """Keeps its topics in `folder`, so it can be stopped and started again.

    `listeners` adds ports by security protocol, and `properties` adds broker settings.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.ports = {"PLAINTEXT": port or free_port(), **(listeners or {})}
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.properties = properties or {}
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if missing := missing_tools():
            raise BrokerError(f"Kafka needs Java 17 and Maven. Install {' and '.join(missing)}.")
        java = ["java", *_JVM, "-cp", str(_fetch_jars() / "*")]
        config, log = self._write_config(), self.folder / "broker.log"
        if not (self.folder / "data" / "meta.properties").exists():
            _run([*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", config])
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", config], stdout=output, stderr=subprocess.STDOUT
            )
        deadline = time.monotonic() + _START_TIMEOUT_S
        while _STARTED not in log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(kill=True)
                tail = log.read_text(errors="replace")[:2000]
                raise BrokerError(f"Kafka did not start on {self.address}. From {log}:\n{tail}")
            time.sleep(0.1)

    def stop(self, *, kill: bool = False) -> None:
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()
            self.process = None

    def _write_config(self) -> str:
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        controller = f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self.ports)]
            ),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": (self.folder / "data").as_posix(),
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
            # A lone node has no replica, so what it acknowledges must already be on the disk.
            "log.flush.interval.messages": 1,
            **self.properties,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / "server.properties"
        lines = (f"{name}={value}\n" for name, value in properties.items())
        path.write_text("".join(lines), encoding="latin-1", errors="backslashreplace")
        return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs one Kafka node on loopback until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, default=CACHE / "node", help="where topics are kept")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    broker = Broker(arguments.data, arguments.port)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            broker.start()
            print(f"Kafka is listening on {broker.address}. Ctrl-C stops it.", flush=True)
            if broker.process and broker.process.wait():
                raise BrokerError(f"Kafka stopped. See {broker.folder / 'broker.log'}.")
    except BrokerError as error:
        sys.exit(str(error))
    finally:
        broker.stop()


if __name__ == "__main__":
    main()
