"""How well a detector finds bodies and wrecks, and how often it cries wolf.

    python -m benchmarks.detector [--model FILE] [--only sdvd] [--peer yolo11n.onnx]

The bundled weights were trained on all of SDVD and both seabeds, so those rows are fair only for
the `without-*.onnx` files that `python -m swathmap.pipeline.rebuild` leaves beside them.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from swathmap.models.boxes import Boxes
from swathmap.models.detector import Detector, load_detector
from swathmap.models.evaluation.scores import Outcomes, Score, box_outcomes
from swathmap.models.images import detect_image
from swathmap.models.recipe.sdvd import PIXEL_M, Tile, read_tiles
from swathmap.models.simulator.shapes import TARGETS
from swathmap.models.simulator.tiles import render_tile
from swathmap.pipeline.rebuild import SEABEDS, windows_of
from swathmap.schemas.images import read_image
from swathmap.schemas.maps import SurveyMap
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.cells import searched_m2
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.sonar.assembly import assemble_tiles
from swathmap.transforms.sonar.observe import observe

from .common import SHARED

Rows = Iterator[tuple[str, str]]
CHIP_M = 32  # klsg2 states no scale, so each chip's longer side is taken to be this


def labelled(detector: Detector, boxes: Boxes, label: str) -> Boxes:
    return boxes.take(boxes.label == list(detector.card.labels).index(label))


def body_outcomes(
    detector: Detector,
    tiles: Sequence[Tile],
    change: Callable[[np.ndarray], np.ndarray] = lambda image: image,
    min_iou: float | None = None,
) -> Outcomes:
    """Clutter tiles have no stated side, so they are read both ways, as `detect` would."""
    parts = []
    for tile in tiles:
        side = None if tile.mask is None else "starboard"
        found = detect_image(
            detector, change(tile.image), PIXEL_M, side, threshold=detector.card.floor
        )
        found = labelled(detector, found, "body")
        parts.append(box_outcomes(found.xyxy, found.confidence, tile.boxes, min_iou))
    return Outcomes.join(parts)


def describe(score: Score) -> str:
    return (
        f"F1 {score.f1:.3f}, precision {score.precision:.3f}, recall {score.recall:.3f} "
        f"({score.hits} found, {score.misses} missed, {score.false_alarms} false)"
    )


def sdvd(detector: Detector, split: str) -> Rows:
    tiles = read_tiles(SHARED / "labelled/sdvd", [split])
    threshold = detector.card.labels["body"].threshold
    for name, min_iou in (("centre in box", None), ("IoU 0.5", 0.5)):
        outcomes = body_outcomes(detector, tiles, min_iou=min_iou)
        best = max((score.f1 for _, score in outcomes.curve()), default=0)
        figures = f"AP {outcomes.average_precision():.3f}, best F1 at any threshold {best:.3f}"
        yield f"SDVD {split}, {name}", f"{describe(outcomes.at(threshold))}; {figures}"


def with_noise(rng: np.random.Generator, image: np.ndarray, psnr_db: float) -> np.ndarray:
    """A Rayleigh variable's mean square is twice its scale squared."""
    noise = rng.rayleigh(255 * 10 ** (-psnr_db / 20) / np.sqrt(2), image.shape)
    return np.rint(image + noise).clip(0, 255).astype(np.uint8)


def with_pings_every(image: np.ndarray, spacing_m: float) -> np.ndarray:
    """Rows are dropped and not averaged, as when a boat outruns a narrow beam."""
    rows = np.arange(spacing_m / 2, len(image) * PIXEL_M, spacing_m) / PIXEL_M
    return cv2.resize(image[rows.astype(int)], image.shape[::-1], interpolation=cv2.INTER_CUBIC)


def degraded(detector: Detector, split: str) -> Rows:
    tiles = read_tiles(SHARED / "labelled/sdvd", [split])
    threshold, rng = detector.card.labels["body"].threshold, np.random.default_rng(0)
    changes = {
        f"Rayleigh noise at {db} dB": lambda x, db=db: with_noise(rng, x, db) for db in (35, 25)
    }
    changes |= {
        f"pings {m} m apart": lambda x, m=m: with_pings_every(x, m)
        for m in (0.1, 0.15, 0.2, 0.25, 0.3, 0.4)
    }
    for name, change in changes.items():
        yield (
            f"SDVD {split}, {name}",
            describe(body_outcomes(detector, tiles, change).at(threshold)),
        )


def survey(detector: Detector, folder: Path) -> SurveyMap:
    evidence = [observe(window, detector, Settings()) for window in windows_of(folder)]
    return fuse(evidence, Settings(), detector.card)


def recordings(detector: Detector, _: str) -> Rows:
    for name, folder in (SEABEDS | {"Scotsman": "recordings/xtf-wreck"}).items():
        found = survey(detector, SHARED / folder)
        hectares = searched_m2(found.cells) / 1e4
        labels = [contact.label for contact in found.contacts]
        counts = ", ".join(f"{labels.count(label)} {label}" for label in detector.card.labels)
        rate = labels.count("body") / hectares
        yield f"Contacts, {name}", f"{counts} in {hectares:.2f} ha: {rate:.1f} body-like a hectare"


def klsg2(detector: Detector, _: str) -> Rows:
    for kind in ("ship", "seafloor"):
        images = [read_image(path) for path in sorted((SHARED / "labelled/klsg2" / kind).iterdir())]
        found = [detect_image(detector, image, CHIP_M / max(image.shape)) for image in images]
        count = sum(len(labelled(detector, boxes, "wreck").label) > 0 for boxes in found)
        yield f"klsg2 {kind} chips with a wreck", f"{count} of {len(images)}"


def simulated(detector: Detector, _: str) -> Rows:
    """One whole target among clutter in each tile. Its claims on other labels' tiles are false."""
    rng = np.random.default_rng(2024)
    parts: dict[str, list[Outcomes]] = {label: [] for label in detector.card.labels}
    for kind in TARGETS * 100:
        pixel_m = 0.25 if kind == "wreck" else 0.05
        tile = render_tile(rng, pixel_m, targets=[kind], centred=True)
        found = detect_image(detector, tile.image, pixel_m, "starboard", threshold=0)
        for label in parts:
            if (label == "wreck") == (kind == "wreck"):
                claims, truth = labelled(detector, found, label), tile.boxes[: label == kind]
                parts[label].append(box_outcomes(claims.xyxy, claims.confidence, truth))
    for name, label in detector.card.labels.items():
        yield f"Simulated {name}", describe(Outcomes.join(parts[name]).at(label.threshold))
    every = Outcomes.join([part for found in parts.values() for part in found])
    for low, high in ((0.15, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1)):
        hits = every.hit[(every.confidence > low) & (every.confidence <= high)]
        yield f"Simulated, confidence {low} to {high}", f"{hits.sum()} of {len(hits)} are right"


def cost(detector: Detector, _: str) -> Rows:
    """Rough ground sends more to the verifier. `benchmarks.speed` has the row beside YOLO11n."""
    for name, folder in SEABEDS.items():
        windows = windows_of(SHARED / folder)
        tiles = [t for w in windows for t in assemble_tiles(w, Settings(), detector.card).tiles]
        began = time.thread_time()
        for tile in tiles:
            detector.scan([tile.image], tile.scale)
        pixels = sum(tile.image.size for tile in tiles if tile.scale == detector.card.scales[0])
        yield (
            f"CPU, {name}, all labels",
            f"{(time.thread_time() - began) / pixels * 1e9:.1f} ms a Mpx",
        )


PARTS = {part.__name__: part for part in (sdvd, degraded, recordings, klsg2, simulated, cost)}


def main(
    model: str = "bundled",
    only: Annotated[list[str] | None, typer.Option(help=", ".join(PARTS))] = None,
    split: str = "test",
    peer: Annotated[Path | None, typer.Option(help="From detector_peer.py.")] = None,
) -> None:
    cv2.setNumThreads(1)
    for name in only or PARTS:
        for what, figure in PARTS[name](load_detector(model), split):
            print(f"{what:42}{figure}", flush=True)
    if peer:
        for what, figure in sdvd(load_detector(str(peer)), split):
            print(f"{'YOLO11n, ' + what:42}{figure}")


if __name__ == "__main__":
    typer.run(main)
