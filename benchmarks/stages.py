"""Where `process` spends its time: `python -m benchmarks.stages [RECORDING]`.

It times the whole command on the reference hour, and then each stage's plain function in turn on
one core. What the stages leave of the whole is imports, Beam and the second process.
"""

import io
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import median, print_table, scratch, simulated, swathmap, warm


def stage_seconds(recording: Path, folder: Path) -> tuple[Counter[str], float]:
    """CPU seconds by stage, and the seconds that the recording lasts."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    import rasterio  # noqa: F401  imports are not a stage's work
    from swathmap.models.detector import load_detector
    from swathmap.pipeline.batch import plan, sources
    from swathmap.pipeline.survey import fuser, mapstore, mosaic, picture, store, tables
    from swathmap.schemas.settings import Settings
    from swathmap.transforms.sonar import assembly, observe

    spent = Counter[str]()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        began = time.process_time()
        yield
        spent[name] += time.process_time() - began

    settings, detector = Settings(), load_detector()
    with stage("Index and hash"):
        source = sources.index_recording(str(recording), settings)
    if not isinstance(source, sources.Source):
        sys.exit(source.message)
    splits = plan.plan_splits(sources.assign_vessels([source], settings))
    windows = (window for split in splits for window in plan.read_split(split, settings))
    with store.writing(folder, settings, detector.card) as survey:
        with survey.transaction():
            while True:
                with stage("ReadPings"):
                    window = next(windows, None)
                if window is None:
                    break
                with stage("AssembleTiles"):
                    tiled = assembly.assemble_tiles(window, settings, detector.card)
                with stage("DetectPatches"):
                    scored = observe.detect_patches(tiled, detector)
                with stage("SuppressOverlaps"):
                    evidence = observe.suppress_overlaps(scored, settings)
                with stage("Store evidence"):
                    survey.add_evidence(evidence)
        with stage("BinLooks, FuseCells, contacts"):
            fuser.Fuser(survey).settle()
            found = mapstore.read_map(survey)
        with stage("mosaic.tif"):
            mosaic.write_mosaic(survey, found.passes, folder / "mosaic.tif")
        with stage("cells.parquet, map.png"):
            tables.write_cells(found.cells, io.BytesIO())
            picture.draw_map(found)
    return spent, (source.input.last_us - source.input.first_us) / 1e6


def main() -> None:
    recording = warm(Path(sys.argv[1]) if sys.argv[1:] else simulated())
    with scratch() as folder:
        whole = median(swathmap("process", recording, "--out", folder / str(n)) for n in range(3))
        spent, lasts_s = stage_seconds(recording, folder / "stages")
    spent["Imports, Beam, second process"] = whole.cpu_s - sum(spent.values())
    rows = [(name, f"{s:.2f}", f"{s / whole.cpu_s:.0%}") for name, s in spent.items()]
    print_table(("Stage", "CPU s", "Share"), rows)
    print(f"\nWhole command: {whole}; {lasts_s / whole.wall_s:.0f} times real time.")


if __name__ == "__main__":
    main()
