"""Every command on very different inputs: python -m benchmarks.speed_wide [COMMANDS...]

It looks for what is slow, or grows faster than its work. Two pairs of inputs differ only in being
ten times as long, so their CPU should differ by ten times at most, and their memory hardly at all.
`--full` takes the reference hour, ten of them (8 GB) and a hundred passes.
"""

import json
import math
import runpy
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

import typer

from . import peers
from .common import ROOT, SWATHMAP, Usage, measure, print_table, scratch, simulated, swathmap, tell

_KAFKA = runpy.run_path(str(ROOT / "deploy" / "kafka" / "broker.py"))
_FORMATS = (".jsf", ".DAT", ".sl2", ".sl3", ".svlog", ".logdoc", ".png", ".parquet")
_EXPORTS = ("a.gpx", "a.kml", "a.csv", "a.geojson", "a.gpkg", "a.parquet", "mosaic.tif")
_EXPORTS += ("heatmap.tif", "report.html")
_MOST_IMAGE_S = 1200  # of the reference sonar; a longer waterfall is past the limit for images
_held = ExitStack()


@dataclass
class Case:
    name: str
    scenario: str
    options: dict[str, Any]
    chips: int  # of each class, for `learn`
    folder: Path

    def recording(self, suffix: str = ".xtf") -> Path:
        if suffix == ".png" and self.options.get("duration", 0) > _MOST_IMAGE_S:
            raise peers.UnavailableError("too long for one image")
        return simulated(self.scenario, suffix, **self.options)

    @cached_property
    def processed(self) -> Usage:
        return swathmap("process", self.recording(), "--out", self.folder)

    @property
    def survey(self) -> Path:
        _ = self.processed
        return self.folder


def cases(full: bool, folder: Path) -> Iterator[Case]:
    span_s, passes = (3600, 100) if full else (90, 40)
    far = {"duration": span_s, "range": 150, "samples": 4096, "ping_rate": 10}
    for name, scenario, options, chips in (
        ("4 s", "reference", {"duration": 4}, 0),
        (f"{span_s} s", "reference", {"duration": span_s}, 20),
        (f"{10 * span_s} s", "reference", {"duration": 10 * span_s}, 200),
        (f"150 m range, {span_s} s", "reference", far, 0),
        (f"{passes // 10} passes", "repeated", {"passes": passes // 10}, 0),
        (f"{passes} passes", "repeated", {"passes": passes}, 0),
    ):
        yield Case(name, scenario, options, chips, folder / name)


def _simulate(case: Case) -> Usage:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in case.options.items()]
    with scratch() as folder:
        return swathmap("simulate", folder / "a.xtf", "--scenario", case.scenario, *flags)


def _mapping(
    command: str, case: Case, suffix: str = ".xtf", model: Callable = lambda: "bundled"
) -> Usage:
    with scratch() as folder:
        return swathmap(
            command, case.recording(suffix), "--model", model(), "--out", folder / "out"
        )


@cache
def _broker() -> Any:
    if missing := _KAFKA["missing_tools"]():
        raise peers.UnavailableError(f"a broker needs {' and '.join(missing)}")
    return _held.enter_context(_KAFKA["Broker"](_held.enter_context(scratch())))


def _feed(case: Case) -> Usage:
    survey = f"wide-{uuid.uuid4().hex[:8]}"
    return swathmap("feed", case.recording(), "--kafka", _broker().address, "--survey", survey)


def _export(case: Case, name: str) -> Usage:
    with scratch() as folder:
        return swathmap("export", case.survey, "--to", folder / name)


def _serve(case: Case) -> Usage:
    """From the command to all that the page first asks for, zoomed in on the start of the track."""
    truth = json.loads(case.recording().with_suffix(".truth.geojson").read_text())
    longitude, latitude = truth["features"][0]["geometry"]["coordinates"]
    zoom, port = 18, _KAFKA["free_port"]()
    x = (0.5 + longitude / 360) * 2**zoom
    y = (0.5 - math.asinh(math.tan(math.radians(latitude))) / 2 / math.pi) * 2**zoom
    view = f"zoom={zoom}&left={256 * x - 800}&top={256 * y - 500}&width=1600&height=1000"
    paths = ["", *(f"api/{name}" for name in ("survey", "contacts", "tracks", "plan"))]
    paths += [f"api/hexes?{view}", f"mosaic/{zoom}/{int(x)}/{int(y)}"]

    def visit() -> None:
        deadline, client = time.monotonic() + 120, build_opener(ProxyHandler({}))
        while paths:
            try:
                with client.open(f"http://127.0.0.1:{port}/{paths[0]}") as answer:
                    answer.read()
                del paths[0]
            except URLError as error:
                if isinstance(error, HTTPError) or time.monotonic() > deadline:
                    raise RuntimeError(f"/{paths[0]}: {error}") from error
                time.sleep(0.02)

    return measure(SWATHMAP, "serve", case.survey, "--port", port, visit=visit)


def _detect(case: Case) -> Usage:
    """The survey as one waterfall image, whose pixels are taken to be 0.02 m."""
    return swathmap("detect", case.recording(".png"), "--pixel-size", 0.02, "--side", "both")


@cache
def _learnt(chips: int) -> tuple[Usage, Path]:
    if not chips:
        raise peers.UnavailableError("it takes chips, not recordings")
    folder = _held.enter_context(scratch())
    swathmap("simulate", folder / "chips", "--chips", chips)
    return swathmap("learn", folder / "chips", "--out", folder / "m.onnx"), folder / "m.onnx"


_process = partial(_mapping, "process")
COMMANDS: dict[str, dict[str, Callable[[Case], Usage]]] = {
    "simulate": {"simulate": _simulate},
    "inspect": {"inspect": lambda case: swathmap("inspect", case.recording())},
    "process": {"process": lambda case: case.processed},
    "stream": {"stream, no broker": partial(_mapping, "stream")},
    "feed": {"feed": _feed},
    "serve": {"serve, first view": _serve},
    "export": {f"export {name}": partial(_export, name=name) for name in _EXPORTS},
    "detect": {"detect": _detect},
    "learn": {"learn, 20 and 200 chips a class": lambda case: _learnt(case.chips)[0]},
    "readers": {f"process {suffix}": partial(_process, suffix=suffix) for suffix in _FORMATS},
    "models": {
        "process, learnt model": partial(_process, model=lambda: _learnt(20)[1]),
        "process, YOLO11n": partial(_process, model=peers.yolo11n),
        "process, anomaly": partial(_process, model=lambda: "anomaly"),
    },
}


def _growth(small: Usage | str, large: Usage | str) -> str:
    if isinstance(small, str) or isinstance(large, str):
        return ""
    return f"{large.cpu_s / small.cpu_s:.1f} / {large.peak_mb / small.peak_mb:.1f}"


def _timed(name: str, run: Callable[[Case], Usage], case: Case) -> Usage | str:
    try:
        usage = run(case)
    except peers.UnavailableError:
        return "-"
    except RuntimeError as error:
        tell(str(error))
        return "failed"
    tell(f"{name}, {case.name}: {usage}")
    return usage


def main(
    commands: Annotated[list[str] | None, typer.Argument(help=", ".join(COMMANDS))] = None,
    full: bool = False,
) -> None:
    if unknown := set(commands or ()) - set(COMMANDS):
        raise typer.BadParameter(f"no command {min(unknown)}; there are {', '.join(COMMANDS)}")
    rows = []
    with _held, scratch() as folder:
        inputs = list(cases(full, folder))
        for name, run in (row for key in commands or COMMANDS for row in COMMANDS[key].items()):
            found = [_timed(name, run, case) for case in inputs]
            cells = [
                u if isinstance(u, str) else f"{u.wall_s:.1f} / {u.cpu_s:.1f} / {u.peak_mb:.0f}"
                for u in found
            ]
            rows.append([name, *cells, _growth(*found[1:3]), _growth(*found[4:6])])
    growth = [f"10 times {what}: CPU / memory" for what in ("as long", "the passes")]
    print_table(["Wall s / CPU s / MB", *(case.name for case in inputs), *growth], rows)
    raise typer.Exit(any("failed" in row for row in rows))


if __name__ == "__main__":
    typer.run(main)
