"""swathmap beside the alternatives, in one run: python -m benchmarks.speed [ROWS...]

It prints the table in docs/speed.md. A first run also installs the peers and simulates the
reference hour, under .cache/.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Annotated, NamedTuple

import typer

from . import peers
from .common import SHARED, Usage, median, print_table, scratch, simulated, swathmap, tell, warm

PEER_PIXEL_M = 0.04
WINDOW_STEP_PX = 30
SHAPES = ((384, 384), (640, 384), (640, 640), (1024, 1024))
BOATS = 50


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    result: str
    target: str
    met: bool | None


def _processed(recording: Path, runs: int) -> tuple[Usage, dict, float]:
    """The middle run of `process`, its summary, and the ground that its passes saw."""
    from swathmap.pipeline.survey.outputs import OUTPUT_FILES

    with scratch() as folder:
        outs = [folder / str(run) for run in range(runs)]
        usage = median([swathmap("process", recording, "--out", out) for out in outs])
        if missing := [name for name in OUTPUT_FILES if not (outs[0] / name).exists()]:
            raise RuntimeError(f"process left out {missing}")
        summary = json.loads((outs[0] / "summary.json").read_text(encoding="utf-8"))
        return usage, summary, _swept_m2(outs[0])


def _swept_m2(folder: Path) -> float:
    """Each pass counts for itself, as a detector must read it. Tile overlap and turns do not."""
    import numpy as np
    from pyproj import Geod
    from swathmap.pipeline.survey.store import Store

    earth, total = Geod(ellps="WGS84"), 0.0
    with Store(folder) as store:
        for stretch in (s for evidence in store.evidence() for s in evidence.stretches):
            steps_m = earth.line_lengths(stretch.track.longitude, stretch.track.latitude)
            total += sum(np.subtract(s.far_m, s.near_m) @ steps_m for s in stretch.swaths)
    return total


@dataclass
class Bench:
    runs: int
    duration_s: int

    @cached_property
    def reference(self) -> Path:
        return simulated() if self.duration_s == 3600 else simulated(duration=self.duration_s)

    @cached_property
    def hour(self) -> tuple[Usage, dict, float]:
        return _processed(warm(self.reference), self.runs)

    @property
    def hour_name(self) -> str:
        part = "" if self.duration_s == 3600 else f"{self.duration_s} s of "
        return f"`process` of {part}the reference hour (simulated)"

    @cached_property
    def yolo_pixel_s(self) -> float:
        """At whichever input size suits it best."""
        return min(peers.onnx_cpu_s(peers.yolo11n(), (1, 3, h, w)) / (h * w) for h, w in SHAPES)

    @property
    def peer_pixels(self) -> float:
        return self.hour[2] / PEER_PIXEL_M**2


def paper(bench: Bench) -> Iterator[Row]:
    model = peers.xception()
    window_s = min(peers.onnx_cpu_s(model, (n, 3, 196, 196), bench.runs) / n for n in (1, 8))
    windows = bench.peer_pixels / WINDOW_STEP_PX**2
    ours, theirs_s = bench.hour[0], windows * window_s
    yield Row(
        bench.hour_name,
        f"{ours.cpu_s:.1f} s CPU",
        f"Xception, inference alone: {theirs_s:,.0f} s CPU "
        f"({windows:,.0f} windows at {window_s * 1e3:.1f} ms)",
        f"{theirs_s / ours.cpu_s:.0f} times less CPU",
        "200 times less",
        theirs_s >= 200 * ours.cpu_s,
    )


def yolo(bench: Bench) -> Iterator[Row]:
    ours, theirs_s = bench.hour[0], bench.peer_pixels * bench.yolo_pixel_s
    yield Row(
        bench.hour_name,
        f"{ours.cpu_s:.1f} s CPU",
        f"YOLO11n, inference alone: {theirs_s:.1f} s CPU ({bench.peer_pixels / 1e6:.0f} Mpixel)",
        f"{ours.cpu_s / theirs_s:.2f} times its CPU",
        "less CPU",
        ours.cpu_s < theirs_s,
    )


def realtime(bench: Bench) -> Iterator[Row]:
    ours, summary, _ = bench.hour
    pace = bench.duration_s / ours.wall_s
    yield Row(
        bench.hour_name,
        f"{ours.wall_s:.1f} s, {ours.peak_mb:.0f} MB",
        f"real time: {bench.duration_s:,} s, {summary['pings']:,} pings",
        f"{pace:.0f} times real time",
        "500 times, under 600 MB",
        pace >= 500 and ours.peak_mb < 600,
    )


def detector(bench: Bench) -> Iterator[Row]:
    """Ours is timed from grey pixels to boxes at every scale, and YOLO's network alone."""
    import cv2
    import numpy as np
    from swathmap.models.detector import load_detector
    from swathmap.models.simulator.tiles import render_tile

    cv2.setNumThreads(1)
    model, times_s = load_detector(), []
    fine_m = model.card.scales[0].pixel_m
    image = render_tile(np.random.default_rng(0), fine_m, SHAPES[-1], ["body"] * 4).image
    for _ in range(6):
        began = time.thread_time()
        for scale in model.card.scales:
            shrink = fine_m / scale.pixel_m
            model.scan([cv2.resize(image, None, None, shrink, shrink, cv2.INTER_AREA)], scale)
        times_s.append(time.thread_time() - began)
    ours_s, theirs_s = min(times_s), bench.yolo_pixel_s * image.size
    yield Row(
        "The bundled detector, all classes, 1024 x 1024 pixels, one thread",
        f"{ours_s * 1e3:.1f} ms",
        f"YOLO11n: {theirs_s * 1e3:.0f} ms",
        f"{theirs_s / ours_s:.1f} times faster",
        "5 times faster",
        theirs_s >= 5 * ours_s,
    )


def _station() -> ModuleType:
    if not shutil.which("java"):
        raise peers.UnavailableError("the broker needs Java")
    from . import station

    return station


def boats(_: Bench) -> Iterator[Row]:
    run = _station().live(BOATS)
    yield Row(
        "`stream`, with the broker and the boats on the same machine",
        f"p99 {run.p99_s:.2f} s from a tile's last ping to its cells",
        f"{BOATS} reference boats at true speed (simulated)",
        f"lag changed by {run.lag_growth_s:+.2f} s",
        "lag not growing, p99 under 1 s",
        run.p99_s < 1 and run.lag_growth_s < 0.25,
    )


def idle(_: Bench) -> Iterator[Row]:
    share = _station().idle()
    used = f"{share:.1%} of a core"
    yield Row("`stream` with no pings arriving", used, "", used, "under 3%", share < 0.03)


def pingmapper(bench: Bench) -> Iterator[Row]:
    recording = SHARED / "recordings" / "humminbird-river" / "test.DAT"
    if not recording.exists():
        raise peers.UnavailableError(f"{recording} is missing; set SWATHMAP_DATA")
    with scratch() as folder:
        stock = peers.pingmapper_mosaic(recording, folder / "stock", waits=True)
        hurried = peers.pingmapper_mosaic(recording, folder / "hurried", waits=False)
        config = folder / "settings.toml"
        config.write_text("mosaic_pixel_m = 0.05\n")
        arguments = ("process", recording, "--config", config, "--out")
        ours = median([swathmap(*arguments, folder / str(run)) for run in range(bench.runs)])
    speed, memory = stock.wall_s / ours.wall_s, ours.peak_mb / stock.peak_mb
    yield Row(
        "`process` of `humminbird-river`: detection and a 0.05 m mosaic",
        str(ours),
        f"PINGMapper, mosaic alone: {stock}; {hurried.wall_s:.2f} s without its waits",
        f"{speed:.1f} times faster ({hurried.wall_s / ours.wall_s:.1f} without the waits), "
        f"{memory:.2f} of the memory",
        "5 times faster, half the memory",
        speed >= 5 and memory <= 0.5,
    )


def startup(bench: Bench) -> Iterator[Row]:
    for name, arguments, limit_s in (
        ("`--help`", ["--help"], 0.3),
        (
            f"`inspect` of {bench.reference.stat().st_size / 1e6:.0f} MB",
            ["inspect", warm(bench.reference)],
            0.7,
        ),
    ):
        ours = median([swathmap(*arguments) for _ in range(2 * bench.runs + 1)])
        yield Row(
            name,
            f"{ours.cpu_s:.2f} s CPU",
            "",
            f"{ours.wall_s:.2f} s",
            f"{limit_s} s",
            ours.wall_s <= limit_s,
        )


ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    rows.__name__: rows
    for rows in (paper, yolo, realtime, detector, pingmapper, boats, idle, startup)
}


def main(
    rows: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(ROWS)}.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Of each command; the median counts.")] = 3,
    duration: Annotated[int, typer.Option(min=10, help="Seconds of the reference survey.")] = 3600,
) -> None:
    if unknown := set(rows or ()) - set(ROWS):
        raise typer.BadParameter(f"no row {min(unknown)}; there are {', '.join(ROWS)}")
    bench, table, broken = Bench(runs, duration), [], False
    for name in rows or ROWS:
        tell(f"Timing {name}")
        try:
            table += ROWS[name](bench)
        except peers.UnavailableError as error:
            table.append(Row(name, "", "", f"not run: {error}", "", None))
        except RuntimeError as error:
            tell(str(error))
            table.append(Row(name, "", "", "failed; see above", "", None))
            broken = True
    verdicts = {True: "yes", False: "**no**", None: ""}
    header = ("Work", "swathmap", "Beside", "Result", "Target", "Met")
    print_table(header, [(*row[:-1], verdicts[row.met]) for row in table])
    raise typer.Exit(broken)


if __name__ == "__main__":
    typer.run(main)
