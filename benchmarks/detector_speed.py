"""The bundled detector's CPU time beside YOLO11n's, on the same pixels and one thread.

    python -m benchmarks.detector_speed

Ours is all that `scan` does, for every label: levelling, both scales, verification and decoding.
YOLO11n's is its network alone, at its cheapest rate for a pixel, with no padding charged.
"""

import time

import cv2
from swathmap.models.detector import load_detector
from swathmap.models.simulator import simulate
from swathmap.models.simulator.scenarios import reference
from swathmap.pipeline.rebuild import SEABEDS, windows_of
from swathmap.schemas.settings import Settings
from swathmap.transforms.sonar.assembly import assemble_tiles
from swathmap.transforms.sonar.tiles import Tile
from swathmap.transforms.sonar.windows import cut_windows

from . import peers
from .common import SHARED


def tiles_of(ground: str) -> list[Tile]:
    if ground in SEABEDS:
        windows = windows_of(SHARED / SEABEDS[ground])
    else:
        windows = cut_windows("boat", simulate(reference(duration_s=600)))
    card = load_detector().card
    return [tile for window in windows for tile in assemble_tiles(window, Settings(), card).tiles]


def milliseconds(ground: str = "reference", model: str = "bundled") -> tuple[float, float]:
    """Ours and YOLO11n's, for each million pixels at the finest scale."""
    cv2.setNumThreads(1)
    detector, tiles = load_detector(model), tiles_of(ground)
    times_s = []
    for _ in range(5):
        began = time.thread_time()
        for tile in tiles:
            detector.scan([tile.image], tile.scale)
        times_s.append(time.thread_time() - began)
    pixels = sum(tile.image.size for tile in tiles if tile.scale == detector.card.scales[0])
    theirs = min(peers.onnx_cpu_s(peers.yolo11n(), (1, 3, n, n)) / n**2 for n in (320, 640, 1024))
    return min(times_s) / pixels * 1e9, theirs * 1e9


if __name__ == "__main__":
    for name in ("reference", *(SEABEDS if SHARED.exists() else ())):
        ours, yolo = milliseconds(name)
        print(
            f"{name:10} {ours:5.1f} ms a Mpx, YOLO11n {yolo:5.1f}: {yolo / ours:.1f} times faster"
        )
