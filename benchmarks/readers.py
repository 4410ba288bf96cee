"""Each reader beside the PyPI readers of its format, and memory against a recording's size.

python -m benchmarks.readers [--seconds 180] [--megabytes 50 500]
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from swathmap.models.simulator.files import WRITERS
from swathmap.schemas.formats import open_recording, read_pings

from .common import SHARED, measure, print_table, scratch, simulated, swathmap, warm
from .peers import readers_python

OTHERS = {
    ".xtf": ("pyxtf",),
    ".dat": ("pingverter",),
    ".sl2": ("sonarlight", "sllib"),
    ".sl3": ("sonarlight", "sllib"),
    ".jsf": ("pyjsf",),
    ".svlog": ("brping",),
    ".logdoc": (),
    ".parquet": (),
}
REAL = ("xtf-wreck/scotsman-iver2.xtf", "lowrance-sl3/40MCAL3.sl3")

_TIMED = Path(__file__).with_name("readers_timed.py")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def _timed(python: object, reader: str, path: Path) -> dict[str, float]:
    return json.loads(measure(python, _TIMED, reader, path, env=_ONE_THREAD).stdout)


def _compared(name: str, path: Path, same_pings: bool = True) -> tuple:
    size_mb = sum(Path(file).stat().st_size for file in open_recording(str(path)).files) / 1e6
    ours = _timed(sys.executable, "swathmap", path)
    row = (name, f"{size_mb:.0f}", f"{size_mb / ours['cpu_s']:,.0f}")
    others = {other: _timed(readers_python(), other, path) for other in OTHERS[path.suffix]}
    if not others:
        return *row, "none", "", ""
    if same_pings and any(abs(theirs["pings"] - ours["pings"]) > 1 for theirs in others.values()):
        raise RuntimeError(f"the readers of {name} disagree: {ours}, {others}")
    fastest = min(others, key=lambda other: others[other]["cpu_s"])
    cpu_s = others[fastest]["cpu_s"]
    return *row, fastest, f"{size_mb / cpu_s:,.0f}", f"{cpu_s / ours['cpu_s']:.1f}"


def speeds(source: Path) -> Iterator[tuple]:
    for suffix in OTHERS:
        with scratch() as folder:
            path = folder / f"survey{suffix}"
            WRITERS[suffix](path, read_pings(open_recording(str(source))))
            yield _compared(f"simulated {suffix}", path)
    for name in REAL:
        if (path := SHARED / "recordings" / name).exists():
            yield _compared(f"real {path.suffix}", path, same_pings=path.suffix == ".xtf")


def memory(source: Path, megabytes: list[int]) -> Iterator[tuple]:
    """Longer files are the same packets again and again."""
    data = source.read_bytes()
    header_bytes = open_recording(str(source)).first_byte  # type: ignore[attr-defined]
    for size_mb in megabytes:
        with scratch() as folder:
            path = folder / "long.xtf"
            with path.open("wb") as file:
                file.write(data[:header_bytes])
                while (missing := size_mb * 10**6 - file.tell()) > 0:
                    file.write(memoryview(data)[header_bytes:][:missing])
            usage = swathmap("inspect", warm(path), "--json")
            pings = json.loads(usage.stdout)["pings"]
            yield f"{size_mb:,}", f"{pings:,}", f"{usage.cpu_s:.2f}", f"{usage.peak_mb:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=180, help="of the reference survey")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[50, 500])
    options = parser.parse_args()
    source = simulated(duration=options.seconds)
    header = ("Recording", "MB", "swathmap MB/s", "Fastest other", "Its MB/s", "Times as fast")
    print_table(header, speeds(source))
    print()
    header = ("XTF MB", "Pings", "inspect CPU s", "Peak MB")
    print_table(header, memory(source, options.megabytes))


if __name__ == "__main__":
    main()
