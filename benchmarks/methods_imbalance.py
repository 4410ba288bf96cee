"""The second paper's ResNet-50 window recipe at each imbalance, beside the bundled model.

    python -m benchmarks.methods_imbalance [--fine-tune RATIO] [MODEL.onnx ...]

Both are scored on the test passes of the SDVD split. The network stays as ImageNet left it, its
pooled features are made once (in bfloat16, and kept on disk), and a softmax head is fitted to
convergence for each ratio. Windows are 196 px every 30 px, the floor is 0.5 and NMS is at 0.2.
`--fine-tune` adds a row for the whole recipe as `train` runs it, stopped by the validation split.

The bundled weights have seen the test passes, so name the models that `make model` builds
without them, such as .cache/model/without-river.onnx.
"""

import argparse
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from swathmap.models.boxes import Boxes, intersections
from swathmap.models.detector import load_detector
from swathmap.models.evaluation.scores import Outcomes, box_outcomes
from swathmap.models.images import detect_image
from swathmap.models.recipe.sdvd import PIXEL_M, Tile, read_tiles
from swathmap.models.window import FLOOR, STEP_PX, WINDOW_PX, Layout, cut, frame, grid, locate

from .common import CACHE, SHARED, print_table, tell

RATIOS = (1, 2, 4, 8, 16, 32)
REPEATS = 10  # of the choice of background, as in the paper
BACKGROUND_STEP_PX = 36  # the paper's 100 px would not reach 1:32 on these small tiles


def windows_at(tile: Tile, places: np.ndarray) -> list[np.ndarray]:
    framed = frame(tile.image, WINDOW_PX)
    return [cut(framed, x, y, WINDOW_PX) for x, y in places]


def training_windows(tiles: Sequence[Tile]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    objects, empty = [], []
    for tile in tiles:
        objects += windows_at(tile, (tile.boxes[:, :2] + tile.boxes[:, 2:]).astype(int) // 2)
        places = grid(tile.image.shape, BACKGROUND_STEP_PX)
        cores = np.hstack([places - 0.3 * WINDOW_PX, places + 0.3 * WINDOW_PX])
        empty += windows_at(tile, places[~intersections(cores, tile.boxes).any(axis=1)])
    objects += [window[::-1] for window in objects]
    chosen = np.random.default_rng(0).permutation(len(empty))[: len(objects) * max(RATIOS)]
    return objects, [empty[i] for i in chosen]


def features_of(windows: Sequence[np.ndarray]) -> np.ndarray:
    pixels = np.array(windows)[:, None]
    path = CACHE / "features" / f"resnet50-{hashlib.sha256(pixels).hexdigest()[:12]}.npy"
    if not path.exists():
        from swathmap.models.learning.networks import pretrained, torch

        tell(f"Running ResNet-50 on {len(pixels):,} windows")
        network = pretrained("resnet50", input_px=WINDOW_PX).to(memory_format=torch.channels_last)
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            parts = [network(batch.float()).float() for batch in torch.tensor(pixels).split(8)]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, torch.cat(parts).numpy())
    return np.load(path)


def figures(tiles: Sequence[Tile], found: Sequence[Boxes], threshold: float) -> list[float]:
    pairs = zip(found, tiles, strict=True)
    outcomes = Outcomes.join([box_outcomes(b.xyxy, b.confidence, t.boxes) for b, t in pairs])
    score = outcomes.at(threshold)
    return [score.precision, score.recall, score.f1, max(s.f1 for _, s in outcomes.curve())]


def every_window(tiles: Sequence[Tile]) -> list[np.ndarray]:
    return [w for tile in tiles for w in windows_at(tile, grid(tile.image.shape, STEP_PX))]


def window_figures(tiles: Sequence[Tile], scores: np.ndarray) -> list[float]:
    """`scores` has a row for each of `every_window`."""
    places = [grid(tile.image.shape, STEP_PX) for tile in tiles]
    parts = np.split(scores, np.cumsum([*map(len, places)])[:-1])
    found = [
        locate(frame(tile.image, WINDOW_PX), *own, Layout(), FLOOR)
        for tile, *own in zip(tiles, places, parts, strict=True)
    ]
    return figures(tiles, found, FLOOR)


def window_rows(training: Sequence[Tile], test: Sequence[Tile]) -> Iterator[tuple[str, list]]:
    objects, empty = map(features_of, training_windows(training))
    tested = features_of(every_window(test))
    for ratio in RATIOS:
        repeats = []
        for seed in range(REPEATS if ratio < max(RATIOS) else 1):
            chosen = np.random.default_rng(seed).permutation(len(empty))[: ratio * len(objects)]
            taught = np.concatenate([objects, empty[chosen]])
            head = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
            head.fit(taught, np.arange(len(taught)) < len(objects))
            repeats.append(window_figures(test, head.predict_proba(tested)[:, 1:]))
        yield f"ResNet-50, 1:{len(chosen) / len(objects):.0f}", np.mean(repeats, axis=0).tolist()


def fine_tuned_row(splits: Sequence[Sequence[Tile]], ratio: int) -> tuple[str, list]:
    from swathmap.models.learning.networks import pretrained, torch
    from swathmap.models.learning.transfer import Recipe, fine_tune, outputs

    def progress(title: str, done: int, total: int) -> None:
        if done == total:
            tell(title)

    *seen, test = splits
    rows = []
    for held, tiles in enumerate(seen):
        objects, empty = training_windows(tiles)
        taken = objects + empty[: ratio * len(objects)]
        rows += [(window, i < len(objects), bool(held)) for i, window in enumerate(taken)]
    windows, label, held = map(np.array, zip(*rows, strict=True))
    torch.manual_seed(0)
    network, rng = pretrained("resnet50", input_px=WINDOW_PX), np.random.default_rng(0)
    model = fine_tune(network, windows, label, held, Recipe(), True, rng, progress)
    scores = outputs(model, np.array(every_window(test)), 8).numpy()
    return f"ResNet-50, fine-tuned, 1:{ratio}", window_figures(test, scores[:, 1:])


def detector_row(model: str, label: str, test: Sequence[Tile]) -> tuple[str, list]:
    """Clutter tiles have no known side, so these read them both ways; the windows read one."""
    detector, found = load_detector(model), []
    for tile in test:
        side = "starboard" if len(tile.boxes) else None
        boxes = detect_image(detector, tile.image, PIXEL_M, side, threshold=0)
        found.append(boxes.take(boxes.label == list(detector.card.labels).index(label)))
    return model, figures(test, found, detector.card.labels[label].threshold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL.onnx")
    parser.add_argument("--fine-tune", type=int, choices=RATIOS, action="append", default=[])
    given = parser.parse_args()
    splits = [read_tiles(SHARED / "labelled/sdvd", [s]) for s in ("train", "validation", "test")]
    training, _, test = splits
    tell(f"{len(test)} test tiles, {sum(len(tile.boxes) for tile in test)} with the effigy")
    rows = [*window_rows(training, test), *(fine_tuned_row(splits, n) for n in given.fine_tune)]
    rows.append(detector_row("anomaly", "anomaly", test))
    rows += [detector_row(model, "body", test) for model in given.models]
    header = ["Detector", "Precision", "Recall", "F1", "F1 at its best threshold"]
    print_table(header, [[name, *(f"{value:.3f}" for value in own)] for name, own in rows])
