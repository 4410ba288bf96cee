"""`stream` on a real broker, with boats of the reference sonar (simulated).

python -m benchmarks.station live [--boats 50] [--seconds 1800]   latency at true speed
python -m benchmarks.station idle                                 no pings
python -m benchmarks.station replay [--hours 12]                  a long day, as fast as it goes
"""

import argparse
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import pairwise

import h3
import numpy as np
from swathmap.schemas.topics.features import decode_contact

from .common import print_table
from .station_rig import BOAT_DEGREES, Rig, rigged

Sample = dict[str, float]

_STAGES = 6
_WINDOWS_AN_HOUR = 600


@dataclass(frozen=True)
class Live:
    latencies_s: np.ndarray  # from the ping that closes a window to its last cell's arrival
    mapped_s: np.ndarray  # from abeam to the first contact message that holds that look
    samples: list[Sample]  # one a second

    @property
    def p99_s(self) -> float:
        return float(np.quantile(self.latencies_s, 0.99, method="higher"))

    @property
    def lag_growth_s(self) -> float:
        """The slowest boat's median lag in the last third of the run, less that in the first."""
        first, _, last = np.array_split([s.get("boat_lag_seconds", 0) for s in self.samples], 3)
        return float(np.median(last) - np.median(first))


def live(boats: int = 50, seconds: float = 60) -> Live:
    with rigged() as rig, rig.subscribing(), ThreadPoolExecutor(1) as pool:
        sailing, samples = pool.submit(rig.sail, boats, seconds), []
        while not wait([sailing], 1).done:
            samples.append(rig.sample())
        sailing.result()
        ended = time.time()
    return Live(_latencies(rig, ended), _times_to_map(rig, ended), samples)


def idle(seconds: float = 20) -> float:
    """The share of a core that `stream` uses with no pings arriving, its web map included."""
    with rigged() as rig:
        before = rig.sample()
        time.sleep(seconds)
        return _share(before, rig.sample(), "cpu_s")


def replay(hours: int) -> list[Sample]:
    """A sample before the first hour, and one as each has been mapped."""
    with rigged() as rig, ThreadPoolExecutor(1) as pool:
        samples = [rig.sample()]
        sending = pool.submit(rig.flood, 1_800_000_000_000_000, hours * 3600)
        while len(samples) <= hours:
            time.sleep(0.25)
            if (sample := rig.sample())["windows_total"] >= len(samples) * _WINDOWS_AN_HOUR - 2:
                samples.append(sample)
            if sending.done():
                sending.result()
    return samples


def _latencies(rig: Rig, ended: float) -> np.ndarray:
    """A boat's cells belong to its latest closed window, which holds while lag stays small."""
    cells = [
        (at, h3.cell_to_latlng(key.decode())[1])
        for at, kind, key, _ in rig.heard
        if kind == "cells" and at < ended
    ]
    west = min(longitude for _, longitude in cells)
    latest = {}
    for at, longitude in cells:
        if (window := int(np.searchsorted(rig.closings, at)) - 1) >= 0:
            latest[round((longitude - west) / BOAT_DEGREES), window] = at - rig.closings[window]
    return np.array(list(latest.values()))


def _times_to_map(rig: Rig, ended: float) -> np.ndarray:
    """For each contact's clearest look. A weak one is left out, as it waits for support."""
    first: dict[str | None, float] = {}
    clearest = set()
    for at, kind, _, value in rig.heard:
        if kind == "contacts" and value and at < ended:
            contact = decode_contact(value)
            for look in contact.looks:
                first.setdefault(look.detection_id, at - look.time_us / 1e6)
            if contact.best and not contact.best.detection.weak:
                clearest.add(contact.best.detection.id)
    return np.array([first[name] for name in clearest & first.keys()])


def _share(before: Sample, after: Sample, name: str) -> float:
    return (after[name] - before[name]) / (after["time_s"] - before["time_s"])


def print_stages(samples: Sequence[Sample]) -> None:
    rows = []
    for before, after in pairwise(samples):
        windows = max(after["windows_total"] - before["windows_total"], 1)
        graph_s = after["window_cpu_seconds_total"] - before["window_cpu_seconds_total"]
        rows.append(
            [
                f"{after['time_s'] - samples[0]['time_s']:.0f}",
                f"{after['windows_total']:.0f}",
                f"{1000 * graph_s / windows:.1f}",
                f"{1000 * (after['cpu_s'] - before['cpu_s']) / windows:.1f}",
                f"{after['memory_mb']:.0f}",
                f"{_share(before, after, 'cpu_s'):.0%}",
                f"{_share(before, after, 'broker_cpu_s'):.0%}",
            ]
        )
    header = ["After s", "Windows", "Graph CPU ms a window", "All CPU ms a window", "Memory MB"]
    print_table([*header, "Station's core share", "Broker's"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=("live", "idle", "replay"), nargs="?", default="live")
    parser.add_argument("--boats", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--hours", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.what == "idle":
        print(f"With no pings arriving, stream uses {idle():.1%} of a core.")
    elif arguments.what == "replay":
        print_stages(replay(arguments.hours))
    else:
        run = live(arguments.boats, arguments.seconds)
        marks = np.linspace(0, len(run.samples) - 1, _STAGES + 1).round().astype(int)
        print_stages([run.samples[mark] for mark in marks])
        median_ms, worst_ms = 1000 * np.quantile(run.latencies_s, [0.5, 1])
        print(
            f"\n{len(run.latencies_s)} windows, from closing ping to cells heard: median "
            f"{median_ms:.0f} ms, p99 {1000 * run.p99_s:.0f} ms, worst {worst_ms:.0f} ms. "
            f"Lag grew by {run.lag_growth_s:.2f} s."
        )
        if len(run.mapped_s):
            print(
                f"{len(run.mapped_s)} objects, from abeam to the topic: median "
                f"{np.median(run.mapped_s):.1f} s, worst {run.mapped_s.max():.1f} s."
            )


if __name__ == "__main__":
    main()
