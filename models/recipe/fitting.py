"""What each network is shown, and what is asked of it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..boxes import areas, intersections, iou
from ..dense import CHIP_UNIT_PX, STRIDE_PX, centres, chip_zooms, cut_chip, peaks
from . import chips
from .descent import Course, Example, descend
from .networks import Classifier, Features, Screen, Verifier, as_input
from .scenes import SIDE_PX, UNSURE, Scene, compose
from .stocks import Real, StockMaker

BACKGROUND = -2
_STOCK = 200  # simulated targets at a time
_STOCK_SCENES = 7000  # before they are replaced
_SCREENED = 32  # scenes at once
_ROUND = 640  # scenes whose candidates compete for a place
_TRAINING_GATE = -4.5  # below any gate in use, so that the verifier has met all that it is sent


class Lesson(NamedTuple):
    """How one scale is trained and run."""

    stock: StockMaker
    zoom: float | None  # of the verifier's chips; see `dense.Stage`
    share: float  # of the verifier's training
    outputs: slice  # of the verifier's logits
    rarity: int  # what background counts for in calibration: at sea, targets are rarer


class Candidate(NamedTuple):
    scene: Scene
    box: np.ndarray
    logits: np.ndarray  # the screen's
    label: int  # or BACKGROUND
    truth: np.ndarray  # its object's box, or its own for background


def fit_features(rng: Generator, features: Features, real: Real, course: Course) -> None:
    def loss(network: nn.Module, images: Tensor, label: Tensor) -> Tensor:
        images[::2] = images[::2].flip(-2)
        return functional.cross_entropy(network(as_input(images)), label, label_smoothing=0.1)

    network = Classifier(features, len(chips.CLASSES))
    descend(rng, network, partial(chips.examples, real), loss, course)


def fit_screen(rng: Generator, screen: Screen, lesson: Lesson, real: Real, course: Course) -> None:
    descend(rng, screen, partial(_screen_examples, lesson, real), _loss, course)


def fit_verifier(
    rng: Generator,
    verifier: Verifier,
    screens: Sequence[nn.Module],
    lessons: Sequence[Lesson],
    real: Real,
    course: Course,
) -> None:
    descend(rng, verifier, partial(_verifier_examples, screens, lessons, real), _loss, course)


def scenes(rng: Generator, lesson: Lesson, real: Real) -> Iterator[Scene]:
    """Without end. The first stocks are small, so that a short course starts at once."""
    count = _STOCK // 16
    while True:
        stock = lesson.stock(rng, real, count)
        for _ in range(_STOCK_SCENES * count // _STOCK):
            yield compose(rng, stock)
        count = min(4 * count, _STOCK)


def _screen_examples(lesson: Lesson, real: Real, rng: Generator) -> Iterator[Example]:
    labels = lesson.outputs.stop - lesson.outputs.start
    for scene in scenes(rng, lesson, real):
        yield scene.levelled, *_grid_targets(scene.truth, labels)


def _verifier_examples(
    screens: Sequence[nn.Module], lessons: Sequence[Lesson], real: Real, rng: Generator
) -> Iterator[Example]:
    def examples(screen: nn.Module, lesson: Lesson) -> Iterator[Example]:
        stream = scenes(rng, lesson, real)
        while True:
            found = candidates(screen, stream, _ROUND, _TRAINING_GATE)
            for i in rng.choice(len(found), 2 * _ROUND, p=_priorities(found)):
                yield _example(rng, found[i], lesson, lessons[-1].outputs.stop)

    streams = [examples(*pair) for pair in zip(screens, lessons, strict=True)]
    while True:
        for i in rng.choice(len(streams), _ROUND, p=[lesson.share for lesson in lessons]):
            yield next(streams[i])


def candidates(
    screen: nn.Module, stream: Iterator[Scene], count: int, gate: float
) -> list[Candidate]:
    """The screen's peaks in the next `count` scenes, less those that only graze an object."""
    found = []
    for _ in range(-(-count // _SCREENED)):
        batch = list(islice(stream, _SCREENED))
        with torch.no_grad():
            grids = screen(as_input(np.stack([scene.levelled for scene in batch]))).numpy()
        # A screen that has barely begun to learn passes nothing, so its best few stand in.
        least = min(gate, float(np.quantile(grids[:, 4:], 0.998)))
        for scene, grid in zip(batch, grids, strict=True):
            boxes, logits = peaks(np.ascontiguousarray(grid), least)
            truth = scene.truth[:, :4]
            grazed = intersections(boxes, truth).sum(axis=1) > 0.15 * areas(boxes)
            for i, overlaps in enumerate(iou(boxes, truth)):
                if overlaps.max(initial=0) > 0.2:
                    *box, label = scene.truth[overlaps.argmax()]
                    found.append(Candidate(scene, boxes[i], logits[i], int(label), np.array(box)))
                elif not grazed[i]:
                    found.append(Candidate(scene, boxes[i], logits[i], BACKGROUND, boxes[i]))
    return [candidate for candidate in found if candidate.label != UNSURE]


def _priorities(found: Sequence[Candidate]) -> np.ndarray:
    """Half objects and half background, favouring real seabed and whatever fooled the screen."""
    sure = 1 / (1 + np.exp(-np.array([candidate.logits.max() for candidate in found])))
    background = np.array([candidate.label == BACKGROUND for candidate in found])
    real = np.array([candidate.scene.real for candidate in found])
    weights = np.where(background, (0.04 + sure) * (1 + real), 1.5 - sure)
    weights /= np.bincount(background, weights)[background.astype(int)]
    return weights / weights.sum()


def _example(rng: Generator, candidate: Candidate, lesson: Lesson, labels: int) -> Example:
    zoomed = chip_zooms(candidate.box[None], lesson.zoom)[0]
    zoomed *= np.exp(rng.normal(0, 0.03 if lesson.zoom else 0.15))
    box = candidate.box + np.tile(rng.normal(0, 3, 2), 2) / zoomed
    wanted, counted = np.zeros(4 + labels, np.float32), np.zeros(labels, np.float32)
    wanted[:4] = _encode(candidate.truth, centres(box[None])[0], CHIP_UNIT_PX / zoomed)
    counted[lesson.outputs] = 1
    if candidate.label != BACKGROUND:
        wanted[4 + lesson.outputs.start + candidate.label] = 1
    chip = cut_chip(candidate.scene.levelled, box, zoomed)
    return chip, wanted[:, None, None], counted[:, None, None]


def _encode(box: np.ndarray, origin: np.ndarray, unit_px: float) -> np.ndarray:
    """The inverse of `dense.decode`."""
    offset = (box[:2] + box[2:]) / 2 - origin
    return np.concatenate([offset / unit_px, np.log((box[2:] - box[:2]) / unit_px)])


def _grid_targets(truth: np.ndarray, labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells at an object's centre must fire. Others on it may, and the rest must not."""
    cells = SIDE_PX // STRIDE_PX
    grid, counted = (
        np.zeros((4 + labels, cells, cells), np.float32),
        np.ones((1, cells, cells), "f"),
    )
    middles = (np.indices((cells, cells))[::-1].transpose(1, 2, 0) + 0.5) * STRIDE_PX
    for row in truth:
        box, label = row[:4], int(row[4])
        away, half = np.abs(middles - (box[:2] + box[2:]) / 2), (box[2:] - box[:2]) / 2
        counted[0, (away <= np.maximum(0.8 * half, STRIDE_PX)).all(axis=2)] = 0
        if label != UNSURE:
            near = (away <= np.maximum(0.35 * half, 0.65 * STRIDE_PX)).all(axis=2)
            for y, x in np.argwhere(near):
                grid[:4, y, x], grid[4 + label, y, x] = _encode(box, middles[y, x], STRIDE_PX), 1
            counted[0, near] = 2 / near.sum()
    return grid, counted


def _loss(network: nn.Module, images: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
    """Along axis 1, a box and then a logit for each label. Half the batch is mirrored."""
    for part in (images, wanted, counted):
        part[::2] = part[::2].flip(-2)
    wanted[::2, 1] *= -1
    found = network(as_input(images)).float()
    labels = functional.binary_cross_entropy_with_logits(
        found[:, 4:], wanted[:, 4:], counted, reduction="sum"
    )
    boxed = (wanted[:, 4:] * counted).sum(dim=1, keepdim=True)
    boxes = functional.smooth_l1_loss(found[:, :4], wanted[:, :4], reduction="none", beta=0.1)
    return (labels + 0.6 * (boxes * boxed).sum()) / len(found)
