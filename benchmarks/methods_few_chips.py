"""Classifying from 20 chips a class: `learn` beside the first paper's other methods.

    python -m benchmarks.methods_few_chips [--data klsg2 ...] [--methods learn dinov2-base ...]

Each draw trains on 20 random chips of each class and tests on all the others. Figures are means
over classes and draws, and every chip gets its best class, with no threshold. A method that is
not listed in METHODS is a backbone for `learn`.

`learn` was designed on the even-numbered klsg2 chips and on shapes from another seed, so klsg2
also has figures for the odd-numbered chips alone.
"""

import argparse
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from swathmap.models.cores import usable_cores
from swathmap.models.evaluation.scores import class_scores
from swathmap.models.learning.cascade import fit_cascade
from swathmap.models.learning.features import (
    ADAPTED,
    BUNDLED,
    describe,
    load_backbone,
    mirror_averaged,
)
from swathmap.models.learning.learn import STAND_INS, views_of
from swathmap.models.learning.samples import simulated_background
from swathmap.models.learning.svm import fit_svm, folds
from swathmap.models.learning.views import rim
from swathmap.models.recipe.stocks import MINES
from swathmap.models.simulator.artefacts import artefact
from swathmap.models.simulator.noise import speckle
from swathmap.models.simulator.shapes import SHAPES
from swathmap.models.simulator.tiles import render_tile
from swathmap.models.window import as_window
from swathmap.schemas.images import images_under, read_image

from .common import CACHE, SHARED, print_table, tell
from .methods_baselines import Predictor, sift_words, sparse_reconstruction

TRAINING_CHIPS = 20
TRUNCATED_DRAWS = 4  # as in the paper; each is a training run


@dataclass(frozen=True)
class Chips:
    images: list[np.ndarray]
    label: np.ndarray  # 0 is background, where there is any
    pixel_m: float
    sided: bool
    apart: np.ndarray | None = None  # the chips that no design choice has seen


def klsg2() -> Chips:
    """All at one size, since a chip's own size gives its class away."""
    folders = [images_under(SHARED / "labelled/klsg2" / n) for n in ("seafloor", "plane", "ship")]
    rows = [(path, own, i % 2) for own, paths in enumerate(folders) for i, path in enumerate(paths)]
    paths, label, odd = zip(*rows, strict=True)
    images = [as_window(read_image(path), 224) for path in paths]
    return Chips(images, np.array(label), 0.15, False, np.array(odd, bool))


def shapes(names: Sequence[str], pixel_m: float, one_sonar: bool) -> Chips:
    """60 of each, as in the paper, at any heading and range, on varied beds among clutter.

    Each chip has a sonar of its own (blur, speckle, noise, stripes, tone) unless `one_sonar`.
    """
    rng, images, label = np.random.default_rng(2024), [], []
    for own, name in enumerate(names, 1):
        while label.count(own) < 60:
            tile = render_tile(rng, pixel_m, (128, 128), [name], centred=True)
            if (tile.contrast >= 0.3).any():  # an object that cannot be seen makes no chip
                plain = np.sqrt(cv2.GaussianBlur(tile.power, (0, 0), 0.8) + 0.03)
                plain *= speckle(rng, plain.shape, (1.5, 1.5))
                plain = cv2.convertScaleAbs(plain, alpha=80 / float(plain.mean()))
                images.append(plain if one_sonar else tile.image)
                label.append(own)
    return Chips(images, np.array(label), pixel_m, True)


def new_shapes() -> Chips:
    """Eight families of made-up objects that the bundled features were not trained on."""
    families = {f"new{family}": partial(artefact, family) for family in range(1000, 1008)}
    SHAPES.update(families)
    return shapes(list(families), 0.04, one_sonar=False)


def learn(chips: Chips, name: str = BUNDLED) -> Predictor:
    """The classifier of `swathmap learn`, stand-in background included, on features made once."""
    rng, backbone = np.random.default_rng(0), load_backbone(name)
    side = min(len(chips.images[0]), backbone.input_px)
    windows = [as_window(image, side) for image in chips.images]
    views = [v for w in windows for v in (*views_of(w, backbone.views, rng), rim(w, rng))]
    views += simulated_background(STAND_INS, side, chips.pixel_m, (), rng)
    features = describe(mirror_averaged(backbone, chips.sided), views, usable_cores())
    own = features[:-STAND_INS].reshape(len(windows), backbone.views + 1, -1)

    def predict(rows: np.ndarray, label: np.ndarray) -> np.ndarray:
        varied = own[rows, :-1].reshape(-1, own.shape[2])
        taught = np.concatenate([varied, own[rows[label > 0], -1], features[-STAND_INS:]])
        labels = np.pad(label.repeat(backbone.views), (0, len(taught) - len(varied)))
        margins = fit_cascade(backbone, backbone.views, taught, labels).margins(own[:, 0])
        return label.min() + margins[:, label.min() :].argmax(axis=1)

    return predict


def learn_with(name: str, chips: Chips) -> Predictor:
    """`learn --backbone`, on the chips alone. Features are made in bfloat16 and kept on disk."""
    pixels = np.array(chips.images)[:, None]
    key = hashlib.sha256(pixels.tobytes()).hexdigest()[:12]
    path = CACHE / "features" / f"{name}-{key}.npy"
    if not path.exists():
        from swathmap.models.learning.networks import pretrained, torch

        network, parts = pretrained(name), []
        mirrors = [()] if chips.sided else [(), (3,)]
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            for batch in torch.tensor(pixels).float().split(8):
                parts.append(sum(network(batch.flip(m)).float() for m in mirrors) / len(mirrors))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, torch.cat(parts).numpy())
    features = np.load(path)

    def predict(rows: np.ndarray, label: np.ndarray) -> np.ndarray:
        svm = fit_svm(features[rows], label - label.min())
        return label.min() + svm.margins(features).argmax(axis=1)

    return predict


def truncated(chips: Chips) -> Predictor:
    """`train --backbone resnet18 --stages 3 --batch 16`, on 64 px chips."""
    from swathmap.models.learning.networks import pretrained, torch
    from swathmap.models.learning.transfer import Recipe, fine_tune

    windows = np.array([as_window(image, 64) for image in chips.images])

    def predict(rows: np.ndarray, label: np.ndarray) -> np.ndarray:
        torch.manual_seed(0)
        taught, labels = np.concatenate([windows[rows], windows[rows, ::-1]]), np.tile(label, 2)
        labels, rng = labels - label.min(), np.random.default_rng(0)
        network = pretrained("resnet18.a1_in1k", input_px=64, stages=3)
        held = next(folds(labels, np.tile(rows, 2)))
        model = fine_tune(network, taught, labels, held, Recipe(batch=16), chips.sided, rng)
        with torch.no_grad():
            scores = model(torch.tensor(windows[:, None]).float())
        return label.min() + scores.argmax(dim=1).numpy()

    return predict


DATA = {
    "klsg2": klsg2,
    "shapes": lambda: shapes(MINES, 0.025, one_sonar=True),
    "shapes-many-sonars": lambda: shapes(MINES, 0.025, one_sonar=False),
    "new-shapes": new_shapes,
}
METHODS = {
    "learn": learn,
    ADAPTED: partial(learn, name=ADAPTED),
    "sift": lambda chips: sift_words(chips.images),
    "sparse": lambda chips: sparse_reconstruction(chips.images),
    "truncated": truncated,
}


def draw(chips: Chips, predict: Predictor, seed: int) -> list[float]:
    """Precision and recall, on all the chips left over and then on those kept apart."""
    rng, classes = np.random.default_rng(seed), np.unique(chips.label)
    chosen = (rng.permutation(np.flatnonzero(chips.label == own)) for own in classes)
    rows = np.concatenate([own[:TRAINING_CHIPS] for own in chosen])
    predicted, left = predict(rows, chips.label[rows]), np.ones(len(chips.label), bool)
    left[rows] = False
    figures = []
    for tested in [left] if chips.apart is None else [left, left & chips.apart]:
        scores = class_scores(chips.label[tested], predicted[tested], classes[-1] + 1)
        figures += [*np.mean([(s.precision, s.recall) for s in scores[classes[0] :]], axis=0)]
    return figures


def rows_of(data: Sequence[str], methods: Sequence[str], draws: int) -> list[list[object]]:
    table = []
    for name in data:
        chips = DATA[name]()
        for method in methods:
            began = time.process_time()
            predict = METHODS[method](chips) if method in METHODS else learn_with(method, chips)
            count = min(draws, TRUNCATED_DRAWS) if method == "truncated" else draws
            figures = np.array([draw(chips, predict, seed) for seed in range(count)])
            means = [f"{mean:.3f}" for mean in figures.mean(axis=0)]
            spread, apart = f"{figures[:, 1].std():.3f}", " / ".join(means[2:])
            table.append([name, method, count, *means[:2], spread, apart])
            tell(f"{table[-1]} in {time.process_time() - began:.0f} s of CPU")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--methods", nargs="+", default=["learn", "sift", "sparse"])
    parser.add_argument("--draws", type=int, default=40)
    given = parser.parse_args()
    header = ["Data", "Method", "Draws", "Precision", "Recall", "SD of recall", "Chips kept apart"]
    print_table(header, rows_of(given.data, given.methods, given.draws))
