"""Times the web map and the exports on a large synthetic survey.

    python -m benchmarks.web [--cells 1000000] [--exports]

The survey is lawn-mower passes at 30 m range with a rock every 3,000 m², fused by the real engine
from evidence made without pings. It is built once, and kept.
"""

import argparse
import math
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from playwright.sync_api import Browser, Page
from swathmap.pipeline.survey import mapstore
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.outputs import write_outputs
from swathmap.pipeline.survey.store import FORMAT_VERSION, Store, writing
from swathmap.schemas.settings import Settings

from .common import CACHE, ROOT, SWATHMAP, print_table, scratch, swathmap, tell

sys.path.insert(0, str(ROOT / "tests"))

from support.browser import chromium
from support.evidence import CARD, Voyage, lawn, rocks

_CELL_M2 = 6.27
_RANGE_M, _SPACING_M = 30.0, 52.0
_RUNS = 3
_EXPORTS = (
    "contacts.gpx",
    "contacts.csv",
    "all.kml",
    "report.html",
    "cells.parquet",
    "cells.csv",
    "all.gpkg",
    "heatmap.tif",
)


def survey(cells: int) -> Path:
    folder = CACHE / f"web-{cells}@{FORMAT_VERSION}"
    if (folder / "summary.json").exists():
        return folder
    tell(f"Building a survey of {cells:,} cells")
    for stale in CACHE.glob(f"web-{cells}@*"):
        shutil.rmtree(stale)
    side_m, rng = math.sqrt(1.1 * cells * _CELL_M2), np.random.default_rng(0)
    things = rocks(rng, int(side_m**2 / 3000), (0, side_m), (0, side_m))
    trip = Voyage(lawn(math.ceil(side_m / _SPACING_M), side_m, _SPACING_M), things, far_m=_RANGE_M)
    image = cv2.imencode(".jpg", rng.normal(80, 6, (60, 300)).astype(np.uint8))[1].tobytes()
    with writing(folder, Settings(), CARD) as store:
        with store.transaction():
            for evidence in trip.evidence():
                store.add_evidence(evidence.with_images([image] * 2 * len(evidence.stretches)))
        Fuser(store).settle()
        write_outputs(store, mapstore.read_map(store))
    return folder


@contextmanager
def served(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [SWATHMAP, "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.findall(r"http\S+", server.stdout.readline())[0], psutil.Process(server.pid)
        finally:
            server.terminate()


def open_page(page: Page, url: str) -> None:
    """Usable: the hexes are painted, and the ranked list is there to tap."""
    page.goto(url, wait_until="commit")
    wait(page, "document.querySelector('canvas.hexes') && document.querySelector('#list button')")


def wait(page: Page, condition: str) -> None:
    page.evaluate(
        f"async () => {{ do await new Promise(requestAnimationFrame); while (!({condition})); }}"
    )


def repaint(page: Page, action: Callable[[], None]) -> None:
    page.evaluate("() => { window.old = document.querySelector('canvas.hexes'); }")
    action()
    wait(page, "!window.old.isConnected")


def children_cpu_s() -> float:
    """Of the server, the browser and its driver together."""
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def time_page(browser: Browser, folder: Path) -> Iterator[tuple[str, float, float]]:
    """Each step's name, wall time and CPU time, on a server that has just started."""
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(300_000)

    def look() -> None:
        page.dispatch_event("#list button", "click")
        wait(page, "document.querySelector('.looks img')?.naturalWidth")

    def reject() -> None:
        page.dispatch_event("button.rejected", "click")
        wait(page, "document.querySelector('button.rejected[aria-pressed=true]')")

    def gaps() -> None:
        page.dispatch_event("#tabs [value=gaps]", "click")
        wait(page, "document.querySelector('.headline')")

    def sonar() -> None:
        page.dispatch_event("#modes [value=sonar]", "click")
        tiles = "[...document.querySelectorAll('.mosaic img')]"
        wait(page, f"{tiles}.length && {tiles}.every((tile) => tile.complete)")

    began, cpu_s = time.perf_counter(), children_cpu_s()
    with served(folder) as (url, server):
        yield "`serve` starts", time.perf_counter() - began, children_cpu_s() - cpu_s
        steps: dict[str, Callable[[], None]] = {
            "Page usable, first visit": lambda: open_page(page, url),
            "Zoom in": lambda: repaint(page, lambda: page.dispatch_event("#zoom-in", "click")),
            "Whole mosaic": sonar,
            "Gaps and lines": gaps,
            "A contact's looks": look,
            "A review": reject,
            "Replay of ten passes": lambda: repaint(page, lambda: page.fill("#slider", "10")),
        }
        for name, step in steps.items():
            began, cpu_s = time.perf_counter(), children_cpu_s()
            step()
            yield name, time.perf_counter() - began, children_cpu_s() - cpu_s
            page.wait_for_timeout(500)
        tell(f"The server holds {server.memory_info().rss / 1e6:.0f} MB")
    page.context.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=_RUNS)
    parser.add_argument("--exports", action="store_true", help="time the exports instead")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    with scratch() as place:
        folder = shutil.copytree(survey(options.cells), place / "survey")
        with Store(folder) as store:
            print(f"{len(mapstore.read_cells(store)):,} cells, {mapstore.totals(store)}\n")
        if options.exports:
            runs = ((name, swathmap("export", folder, "--to", place / name)) for name in _EXPORTS)
            print_table(("Export", "Whole command"), runs)
            return
        with chromium() as browser:
            timed = [list(time_page(browser, folder)) for _ in range(options.runs)]
    rows = [
        (steps[0][0], *(f"{statistics.median(step[k] for step in steps):.2f}" for k in (1, 2)))
        for steps in zip(*timed, strict=True)
    ]
    print_table(("Step", "Wall, s", "CPU of server and browser, s"), rows)


if __name__ == "__main__":
    main()
