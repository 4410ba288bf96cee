"""Gradient descent for the screens, and for the verifier on what the screens let through."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..boxes import areas, intersections, iou
from ..dense import CHIP_UNIT_PX, STRIDE_PX, centres, chip_zooms, cut_chip, peaks
from .networks import Screen, Verifier, as_input
from .scenes import SIDE_PX, UNSURE, Scene, Stock, compose

BACKGROUND = -2
_SCREEN_BATCH = 32
_VERIFIER_BATCH = 48
_POOL = 6400  # scenes in memory at once
_SCREEN_REUSE = 3  # a scene costs twice as much to make as to learn from
_TRAINING_GATE = -4.5  # below any gate in use, so that the verifier has met all that it is sent

log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    scene: Scene
    box: np.ndarray
    logits: np.ndarray  # the screen's
    label: int  # or BACKGROUND
    truth: np.ndarray  # its object's box, or its own for background


def fit_screen(rng: Generator, screen: Screen, stock: Stock, steps: int, rate: float) -> None:
    pool = min(_POOL, steps * _SCREEN_BATCH)

    def batches() -> Iterator[tuple[np.ndarray, ...]]:
        while True:
            scenes = [compose(rng, stock) for _ in range(pool)]
            images = np.stack([scene.levelled for scene in scenes])
            wanted = [_grid_targets(scene.truth, len(stock.labels)) for scene in scenes]
            grids, counted = map(np.stack, zip(*wanted, strict=True))
            for turn in range(_SCREEN_REUSE):
                for rows in rng.permutation(pool).reshape(-1, _SCREEN_BATCH):
                    batch = images[rows], grids[rows], counted[rows]
                    yield _mirrored(*batch) if turn % 2 else batch

    def loss(images: np.ndarray, grids: np.ndarray, counted: np.ndarray) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16()):
            found = screen(as_input(images)).float()
        return _loss(found, torch.from_numpy(grids), torch.from_numpy(counted))

    _descend(screen, batches(), loss, steps, rate)


def fit_verifier(
    rng: Generator,
    verifier: Verifier,
    screens: Sequence[Screen],
    stocks: Sequence[Stock],
    steps: int,
    rate: float,
) -> None:
    pool = min(_POOL // 2, steps * _VERIFIER_BATCH)
    firsts = np.cumsum([0, *(len(stock.labels) for stock in stocks)])

    def examples(index: int) -> Iterator[tuple[np.ndarray, ...]]:
        stock = stocks[index]
        while True:
            found = candidates(rng, screens[index], stock, pool, _TRAINING_GATE)
            for i in rng.choice(len(found), pool, p=_priorities(found)):
                yield _example(rng, found[i], stock.zoom, firsts[index : index + 2], firsts[-1])

    def batches() -> Iterator[tuple[np.ndarray, ...]]:
        streams = [examples(index) for index in range(len(stocks))]
        counts = [round(stock.share * _VERIFIER_BATCH) for stock in stocks]
        while True:
            batch = [next(s) for s, n in zip(streams, counts, strict=True) for _ in range(n)]
            yield tuple(map(np.stack, zip(*batch, strict=True)))

    def loss(chips: np.ndarray, wanted: np.ndarray, counted: np.ndarray) -> Tensor:
        found = verifier(as_input(chips)).flatten(1)
        return _loss(found, torch.from_numpy(wanted), torch.from_numpy(counted))

    _descend(verifier, batches(), loss, steps, rate)


def candidates(
    rng: Generator, screen: Screen, stock: Stock, count: int, gate: float
) -> list[Candidate]:
    """The screen's peaks in `count` new scenes, less those that only graze an object."""
    found = []
    for _ in range(-(-count // _SCREEN_BATCH)):
        scenes = [compose(rng, stock) for _ in range(_SCREEN_BATCH)]
        with torch.no_grad():
            grids = screen.eval()(as_input(np.stack([s.levelled for s in scenes]))).numpy()
        # A screen that has barely begun to learn passes nothing, so its best few stand in.
        least = min(gate, float(np.quantile(grids[:, 4:], 0.998)))
        for scene, grid in zip(scenes, grids, strict=True):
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


def _example(
    rng: Generator, candidate: Candidate, zoom: float | None, span: np.ndarray, labels: int
) -> tuple[np.ndarray, ...]:
    zoomed = chip_zooms(candidate.box[None], zoom)[0] * np.exp(
        rng.normal(0, 0.03 if zoom else 0.15)
    )
    box = candidate.box + np.tile(rng.normal(0, 3, 2), 2) / zoomed
    chip = cut_chip(candidate.scene.levelled, box, zoomed)
    wanted, counted = np.zeros(4 + labels, np.float32), np.zeros(labels, np.float32)
    wanted[:4] = _encode(candidate.truth, centres(box[None])[0], CHIP_UNIT_PX / zoomed)
    counted[span[0] : span[1]] = 1
    if candidate.label != BACKGROUND:
        wanted[4 + span[0] + candidate.label] = 1
    if rng.random() < 0.5:
        chip, wanted[1] = chip[::-1], -wanted[1]
    return chip, wanted, counted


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


def _mirrored(*batch: np.ndarray) -> tuple[np.ndarray, ...]:
    images, grids, counted = (array[..., ::-1, :].copy() for array in batch)
    grids[:, 1] *= -1
    return images, grids, counted


def _loss(found: Tensor, wanted: Tensor, counted: Tensor) -> Tensor:
    """Along axis 1, a box and then a logit for each label."""
    labels = functional.binary_cross_entropy_with_logits(
        found[:, 4:], wanted[:, 4:], counted, reduction="sum"
    )
    boxed = (wanted[:, 4:] * counted).sum(dim=1, keepdim=True)
    boxes = functional.smooth_l1_loss(found[:, :4], wanted[:, :4], reduction="none", beta=0.1)
    return (labels + 0.6 * (boxes * boxed).sum()) / len(found)


def _descend(
    network: nn.Module,
    batches: Iterator[tuple[np.ndarray, ...]],
    loss: Callable[..., Tensor],
    steps: int,
    rate: float,
) -> None:
    network.to(memory_format=torch.channels_last).train()
    weights = [p for p in network.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in weights if p.ndim > 1], "weight_decay": 0.03},
        {"params": [p for p in weights if p.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)
    recent = []
    for step in range(1, steps + 1):
        for group in optimiser.param_groups:
            group["lr"] = rate * min(step / min(60, steps / 5), 1, 1.4 * (1 - step / steps) + 0.01)
        optimiser.zero_grad()
        value = loss(*next(batches))
        value.backward()
        nn.utils.clip_grad_norm_(weights, 10, foreach=True)
        optimiser.step()
        recent.append(value.item())
        if step % max(steps // 8, 1) == 0:
            log.info("%s step %d of %d: %.3f", type(network).__name__, step, steps, np.mean(recent))
            recent.clear()
    network.eval()


def _has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())
