"""What the benchmarks share: measuring a command, cached simulated inputs, and tables."""

import hashlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache" / "benchmarks"
SHARED = Path(os.environ.get("SWATHMAP_DATA", ROOT.parent / "shared"))
SWATHMAP = str(Path(sys.executable).with_name("swathmap"))

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_SAMPLE_S = 0.1


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float  # user and system, children included
    peak_mb: float  # of all its processes together; 1 MB is a million bytes
    stdout: str = ""

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} s CPU, {self.peak_mb:.0f} MB"


class _Family:
    """Samples a process and its descendants, some of which nobody may ever wait for."""

    def __init__(self, pid: int) -> None:
        self.peak_bytes = 0
        self.cpu_s: dict[int, float] = {}
        self.ended = threading.Event()
        self._head = psutil.Process(pid)

    def watch(self) -> None:
        while not self.ended.wait(_SAMPLE_S):
            with suppress(psutil.Error):
                children = self._head.children(recursive=True)
                # Pages that children share with the head count once.
                extra = sum(child.memory_full_info().uss for child in children)
                together = self._head.memory_info().rss + extra
                self.peak_bytes = max(self.peak_bytes, together, self._high_water_bytes())
                for member in (self._head, *children):
                    self.cpu_s[member.pid] = sum(member.cpu_times()[:2])

    def _high_water_bytes(self) -> int:
        """Linux remembers a peak that fell between two samples."""
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{self._head.pid}/status").read_text()
            return 1024 * int(status.partition("VmHWM:")[2].split()[0])
        return 0


def measure(
    *command: object, env: dict[str, str] | None = None, visit: Callable[[], None] | None = None
) -> Usage:
    """Runs a command to its end. A failure raises, with what the command said.

    A server has no end, so it is stopped when `visit` returns.
    """
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(words, stdout=out, stderr=errors, env=os.environ | (env or {}))
        family = _Family(child.pid)
        watcher = threading.Thread(target=family.watch, daemon=True)
        watcher.start()
        visited = None
        try:
            if visit:
                visit()
                visited = time.perf_counter()
        finally:
            if visit:
                os.kill(child.pid, signal.SIGTERM)
            _, status, used = os.wait4(child.pid, 0)
        wall_s = (visited or time.perf_counter()) - began
        child.returncode = os.waitstatus_to_exitcode(status)
        family.ended.set()
        watcher.join()
        out.seek(0)
        errors.seek(0)
        if child.returncode and not visit:
            raise RuntimeError(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
        # A child's own high-water mark starts at its parent's, so it only tells when it is higher.
        ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        exact = used.ru_maxrss > ours or not family.peak_bytes
        peak_bytes = max(family.peak_bytes, used.ru_maxrss * _MAXRSS_BYTES * exact)
        cpu_s = max(used.ru_utime + used.ru_stime, sum(family.cpu_s.values()))
        return Usage(wall_s, cpu_s, peak_bytes / 1e6, out.read())


def swathmap(*arguments: object) -> Usage:
    return measure(SWATHMAP, *arguments)


def median(runs: Iterable[Usage]) -> Usage:
    """The run with the middle wall time."""
    ordered = sorted(runs, key=lambda run: run.wall_s)
    return ordered[len(ordered) // 2]


def simulated(scenario: str = "reference", suffix: str = ".xtf", **options: object) -> Path:
    """A recording from `swathmap simulate`, made once. `duration=600` gives `--duration 600`.

    With no arguments it is the reference hour. Its truth is beside it, as `.truth.geojson`.
    """
    sources = sorted((ROOT / "models" / "simulator").glob("*.py"))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    stem = "-".join([scenario, *(f"{name}{value}" for name, value in options.items())])
    path = CACHE / "inputs" / f"{stem.replace('.', '_')}@{version}{suffix}"
    if not path.exists():
        for stale in path.parent.glob(f"{stem.replace('.', '_')}@*{suffix}"):
            stale.unlink()
        tell(f"Simulating {path.name}")
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        swathmap("simulate", path, "--scenario", scenario, *flags)
    return path


def warm(path: Path) -> Path:
    """Reads a file once, so that what is timed next is not the disk."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder on the checkout's disk, since /tmp may be memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
