"""A Flink session cluster and Beam's job server, each part a process, from deploy/flink/pom.xml."""

import json
import shutil
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import yaml

from .servers import free_ports, running, wait_for, wait_for_port

_POM = Path(__file__).parents[2] / "deploy/flink/pom.xml"
_BUILD = _POM.parents[2] / ".cache/flink"
_AS_DEPLOYED = (
    "taskmanager.network",
    "taskmanager.runtime",
    "restart-strategy",
    "state.backend",
    "execution.checkpointing.incremental",
)
_JVM = (
    *(
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Djava.net.preferIPv4Stack=true",
    ),
    *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util")),
)
# Flink's start scripts work these out, and the jars come without them.
_MEMORY_MB = {
    "framework.heap.size": 128,
    "framework.off-heap.size": 128,
    "task.heap.size": 640,
    "task.off-heap.size": 0,
    "network.min": 64,
    "network.max": 64,
    "managed.size": 128,
    "jvm-metaspace.size": 256,
    "jvm-overhead.min": 192,
    "jvm-overhead.max": 192,
}


def job_server_jar():
    jar, built_from = _BUILD / "job-server.jar", _BUILD / "built-from.xml"
    if not built_from.exists() or built_from.read_text() != _POM.read_text():
        subprocess.run(["mvn", "-q", "-B", "-f", _POM, "package"], check=True)
        shutil.copy(_POM, built_from)
    return jar


class Flink(ExitStack):
    """Each task manager has one slot, and so one Python worker."""

    def __init__(self, folder, task_managers=2):
        super().__init__()
        self.folder, self.size, self.task_managers = folder, task_managers, []
        self.rest_port, self.rpc_port, self.job_port, self.artifact_port = free_ports(4)
        runner = ["--runner=FlinkRunner", f"--parallelism={task_managers}"]
        self.options = [*runner, f"--job_endpoint=localhost:{self.job_port}"]
        self.options_without_job_server = [
            *(*runner, f"--flink_master=127.0.0.1:{self.rest_port}", "--flink_submit_uber_jar"),
            f"--flink_job_server_jar={job_server_jar()}",
        ]

    def __enter__(self):
        (self.folder / "config.yaml").write_text(json.dumps(self._config()))
        with ExitStack() as stack:
            stack.push(super().__enter__())
            manager = self._start(
                "job-manager",
                "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint",
                *("--configDir", self.folder),
            )
            server = self._start(
                "job-server",
                "org.apache.beam.runners.flink.FlinkJobServerDriver",
                *(f"--flink-master=127.0.0.1:{self.rest_port}", f"--flink-conf-dir={self.folder}"),
                *(f"--job-port={self.job_port}", f"--artifact-port={self.artifact_port}"),
                *("--expansion-port=-1", f"--artifacts-dir={self.folder / 'artifacts'}"),
            )
            wait_for_port(manager, self.rest_port, self.folder / "job-manager.log")
            for _ in range(self.size):
                self._add_task_manager()
            wait_for(lambda: self.ask("/overview").get("taskmanagers") == self.size, "slots")
            wait_for_port(server, self.job_port, self.folder / "job-server.log")
            stack.pop_all()
        return self

    def kill_and_replace_task_manager(self):
        next(one for one in self.task_managers if one.poll() is None).kill()
        self._add_task_manager()

    def ask(self, path, method="GET"):
        with closing(HTTPConnection("127.0.0.1", self.rest_port)) as connection:
            connection.request(method, path, "{}" if method == "POST" else None)
            return json.load(connection.getresponse())

    def jobs(self):
        """Oldest first."""
        return sorted(self.ask("/jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def about_last_job(self, subject, method="GET"):
        return self.ask(f"/jobs/{self.jobs()[-1]['jid']}/{subject}", method)

    def failures(self):
        """Those that the last job has met."""
        return len(self.about_last_job("exceptions")["exceptionHistory"]["entries"])

    def cancel_jobs(self):
        for job in self.jobs():
            if job["end-time"] < 0:
                self.ask(f"/jobs/{job['jid']}?mode=cancel", "PATCH")
        wait_for(lambda: all(job["end-time"] > 0 for job in self.jobs()), "jobs to end")

    def _add_task_manager(self):
        name = f"task-manager-{len(self.task_managers)}"
        program = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
        # Beam heeds --environment_cache_millis only if it comes from Flink's own class path.
        options = ("--configDir", self.folder, "-Dclassloader.resolve-order=parent-first")
        self.task_managers.append(self._start(name, program, *options))

    def _start(self, name, *program):
        java = [shutil.which("java"), *_JVM, f"-Djava.io.tmpdir={self.folder}"]
        command = [*java, "-cp", job_server_jar(), *program]
        return self.enter_context(running(command, self.folder / f"{name}.log"))

    def _config(self):
        hosts = (
            *("jobmanager.rpc.address", "jobmanager.bind-host", "rest.address"),
            *("rest.bind-address", "taskmanager.host", "taskmanager.bind-host"),
        )
        manifest = next(yaml.safe_load_all(_POM.with_name("flink.yaml").read_text()))
        deployed = yaml.safe_load(manifest["data"]["FLINK_PROPERTIES"])
        return {
            **{name: value for name, value in deployed.items() if name.startswith(_AS_DEPLOYED)},
            **dict.fromkeys(hosts, "127.0.0.1"),
            **{f"taskmanager.memory.{part}": f"{mb}m" for part, mb in _MEMORY_MB.items()},
            "taskmanager.cpu.cores": 1,
            "jobmanager.rpc.port": self.rpc_port,
            "rest.port": self.rest_port,
            "web.refresh-interval": 100,  # answers are cached for this long
            "heartbeat.interval": 1000,
            "execution.checkpointing.dir": (self.folder / "checkpoints").as_uri(),
        }
