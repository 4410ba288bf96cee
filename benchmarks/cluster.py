"""What a cluster run costs, and how it scales: python -m benchmarks.cluster [PART...]

stages   CPU and bytes of each step of a batch run, for one hour of the reference survey
scaling  one worker against two, and ten times the input, on Flink or Beam's multi-process runner
memory   one worker on Flink, for up to a hundred hours
stream   CPU for each live boat, on Flink with a real broker

Flink and the broker need Java and Maven.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import psutil
import pyarrow as pa

from .common import ROOT, SWATHMAP, print_table, scratch, simulated, tell, warm

sys.path.append(str(ROOT / "tests"))  # for the servers that the tests start

_SETTLE_S = 25
_COLUMNS = ("Minutes", "Workers", "Wall s", "CPU s", "Worker MB", "Launcher MB", "Java MB")


def stages(minutes: int) -> None:
    from swathmap.pipeline.batch.plan import plan_splits, read_split
    from swathmap.pipeline.batch.sources import assign_vessels, index_recording
    from swathmap.pipeline.cluster import batch
    from swathmap.pipeline.cluster.evidence import StoreEvidence
    from swathmap.pipeline.cluster.fusion import Fusion
    from swathmap.pipeline.cluster.results import Results
    from swathmap.pipeline.cluster.run import Job
    from swathmap.pipeline.cluster.stages import pack, pack_items, unpacked
    from swathmap.schemas.settings import Settings
    from swathmap.transforms.sonar.observe import observe

    cpu_s, shuffled = Counter[str](), Counter[str]()

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        began = time.process_time()
        yield
        cpu_s[step] += time.process_time() - began

    path, settings = warm(simulated(duration=60 * minutes)), Settings()
    with scratch() as folder:
        job = Job.prepare(str(folder), settings)
        detector, sink = job.load_detector(settings.model), StoreEvidence(job)
        fusion = Fusion(settings, job.card, batch.REGION_RESOLUTION, batch.REGION_RESOLUTION)
        held: dict[str, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        with timed("IndexRecordings"):
            splits = plan_splits(assign_vessels([index_recording(str(path), settings)], settings))
        sink.start_bundle()
        facts: list[bytes] = []
        with timed("ReadPings"):
            windows = [window for split in splits for window in read_split(split, settings)]
        for window in windows:
            with timed("GatherEvidence"):
                evidence = observe(window, detector, settings)
            with timed("StoreEvidence"):
                facts += map(msgspec.msgpack.encode, sink.process(evidence))
        with timed("StoreEvidence"):
            sink.finish_bundle()
            held["Chain"]["boat"].append(pack(facts))
        for stage in (*fusion.stages(fusion.chain), *Results(job).stages()):
            for key, values in held[stage.name].items():
                shuffled[stage.name] += sum(map(len, values))
                with timed(stage.name):
                    for item in pack_items(stage.apply(key, unpacked(values))):
                        held[item.stage][item.key].append(item.value)
        written = {part.name: _size(part.rglob("*")) for part in sorted(folder.iterdir())}

    hourly = 60 / minutes
    cpu_s["All"], shuffled["All"] = cpu_s.total(), shuffled.total()
    print_table(
        ["Step", "CPU s an hour", "MB shuffled to it"],
        [[k, f"{s * hourly:.2f}", f"{shuffled[k] * hourly / 1e6:.2f}"] for k, s in cpu_s.items()],
    )
    sizes = {"recording": path.stat().st_size, **written}
    print_table(["Files", "MB an hour"], [[k, f"{n * hourly / 1e6:.2f}"] for k, n in sizes.items()])


def scaling(minutes: int, runner: str, rounds: int, keep: Path | None) -> None:
    """Each worker has one core, which the launcher and the runner share. A day is an outing."""
    with scratch() as folder:
        days = (keep or folder) / f"{minutes} minutes"
        if not (days / "9.xtf").exists():
            one = simulated(duration=60 * minutes)
            for day in range(10):
                _move(one, days / f"{day}.xtf", day)
        for path in days.iterdir():
            warm(path)
        cases = [(minutes, days / "0.xtf", 1), (10 * minutes, days, 1), (10 * minutes, days, 2)]
        runs = [[_run(*case, runner) for case in cases] for _ in range(rounds)]
    rows = np.median(runs, axis=0)
    print_table(_COLUMNS, [[f"{value:.4g}" for value in row] for row in rows])
    small, large, shared = rows
    each = ", ".join(f"{one[2] / two[2]:.2f}" for _, one, two in runs)
    print(f"Two workers: {large[2] / shared[2]:.2f} times one worker's throughput ({each}).")
    print(
        f"Ten times the input: {large[2] / small[2]:.1f} times as long, {large[4] / small[4]:.2f} "
        f"times the worker's memory and {large[5] / small[5]:.2f} times the launcher's."
    )


def memory() -> None:
    """A coarser sonar makes as much evidence from a tenth of the bytes."""
    one, rows = simulated(duration=3600, samples=512, ping_rate=20), []
    for hours in (1, 10, 30, 100):
        with scratch() as days:
            for day in range(hours):
                _move(one, days / f"{day}.xtf", day)
            rows.append(_run(60 * hours, days, 1, "flink"))
    print_table(_COLUMNS, [[f"{value:.4g}" for value in row] for row in rows])


def stream(boats: int = 4, seconds: int = 60) -> None:
    from support.kafka import new_survey, read_topic, shared_broker
    from support.servers import wait_for

    address, survey = shared_broker().address, new_survey()
    topics = ("--kafka", address, "--survey", survey)
    with scratch() as folder, ExitStack() as stack:
        for boat in range(boats):
            _move(simulated(duration=180), folder / f"{boat}.xtf", boat)
        pool, options = stack.enter_context(_flink(folder, 2))

        def start(*arguments: object) -> None:
            child = subprocess.Popen([SWATHMAP, *map(str, arguments)])
            stack.callback(child.wait)
            stack.callback(child.kill)

        def cores(span_s: float) -> float:
            workers = [psutil.Process(worker.pid) for worker in pool.running()]
            before = sum(sum(worker.cpu_times()[:2]) for worker in workers)
            time.sleep(span_s)
            return (sum(sum(worker.cpu_times()[:2]) for worker in workers) - before) / span_s

        start("stream", *topics, "--out", folder / "run", *options)
        wait_for(pool.running, "a worker")
        time.sleep(_SETTLE_S)
        idle = cores(10)
        for boat in range(boats):
            start("feed", folder / f"{boat}.xtf", *topics, "--speed=1", f"--vessel=boat-{boat}")
        time.sleep(_SETTLE_S)
        busy = cores(seconds)
        cells = len(read_topic(address, f"{survey}.cells"))
    if not cells:
        raise RuntimeError("The job published no cells, so its cost says nothing.")
    print_table(
        ["Boats", "Workers' cores, idle", "With the boats", "For each boat", "Cell messages"],
        [[boats, f"{idle:.3f}", f"{busy:.3f}", f"{(busy - idle) / boats:.3f}", cells]],
    )


@contextmanager
def _flink(folder: Path, size: int) -> Iterator[tuple[Any, list[str]]]:
    from support.cluster import workers
    from support.flink import Flink
    from support.servers import bare_environment

    with (
        Flink(folder, size) as flink,
        workers(flink, folder, sys.executable, bare_environment()) as pool,
    ):
        yield pool, [*flink.options, *pool.options, "--environment_cache_millis=10000"]


def _run(minutes: int, source: Path, workers: int, runner: str) -> list[float]:
    """From the command's start to its end. Flink is already up, and has run no job yet."""
    this = psutil.Process()
    with scratch() as folder, ExitStack() as stack:
        stack.callback(this.cpu_affinity, cores := this.cpu_affinity())
        this.cpu_affinity(cores[-workers:])
        if runner == "flink":
            _, options = stack.enter_context(_flink(folder, workers))
        else:
            options = ["--runner=FnApiRunner", "--direct_running_mode=multi_processing"]
            options += [f"--direct_num_workers={workers}"]
        java = {one.pid: sum(one.cpu_times()[:2]) for one in this.children()}
        command = [SWATHMAP, "process", source, "--out", folder / "run", "--partition_hours=0"]
        began = time.perf_counter()
        launcher = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
        peak_mb, cpu_s = Counter[int](), {}
        while launcher.poll() is None:
            time.sleep(0.2)
            for member in this.children(recursive=True):
                with suppress(psutil.Error):
                    peak_mb[member.pid] = max(peak_mb[member.pid], _peak_mb(member.pid))
                    cpu_s[member.pid] = sum(member.cpu_times()[:2]) - java.get(member.pid, 0)
        wall_s = time.perf_counter() - began
    if launcher.returncode:
        raise RuntimeError("swathmap process failed")
    launcher_mb, java_mb = peak_mb.pop(launcher.pid), sum(peak_mb.pop(pid) for pid in java)
    row = [minutes, workers, wall_s, sum(cpu_s.values()), max(peak_mb.values())]
    row += [launcher_mb, java_mb]
    tell(" ".join(f"{value:.4g}" for value in row))
    return row


def _peak_mb(pid: int) -> float:
    """Sampling would miss the moments in which Beam copies a buffer."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024e-6
    return 0.0


def _move(recording: Path, to: Path, days: int) -> None:
    """The same survey on a later day, a little further north."""
    import pyarrow.compute as pc
    from swathmap.schemas.formats import open_recording, read_pings
    from swathmap.schemas.formats.xtf import write_xtf

    def moved(batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, step in (("time_us", days * 86_400_000_000), ("latitude", days * 0.05)):
            place = batch.schema.get_field_index(name)
            batch = batch.set_column(place, name, pc.add(batch[name], step))
        return batch

    to.parent.mkdir(parents=True, exist_ok=True)
    write_xtf(to, map(moved, read_pings(open_recording(str(recording)))))


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["stages", "scaling"], metavar="PART")
    parser.add_argument("--minutes", type=int, default=60, help="of the smaller input")
    parser.add_argument("--runner", choices=["flink", "local"], default="flink", help="for scaling")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is given")
    parser.add_argument("--keep", type=Path, help="a folder in which scaling's input stays")
    arguments = parser.parse_args()
    parts = {
        "stages": partial(stages, arguments.minutes),
        "scaling": partial(
            scaling, arguments.minutes, arguments.runner, arguments.rounds, arguments.keep
        ),
        "memory": memory,
        "stream": stream,
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
