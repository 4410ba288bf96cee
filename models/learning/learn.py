"""Features and an SVM: a detector from a few chips of each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ...schemas.cards import ModelCard
from ...schemas.errors import UserError
from ..evaluation.scores import Score, class_scores
from ..window import FLOOR, STEP_PX, WINDOW_PX, Layout
from .cascade import fit_cascade, held_out_margins
from .features import Backbone, Progress, describe, mirror_averaged
from .graphs import window_model
from .labels import BACKGROUND, Labelled
from .samples import ENOUGH_BACKGROUND, Samples, gather, simulated_background
from .screen import Screen, fit_screen
from .svm import choose_threshold, normalise
from .views import rim, vary

MAX_OBJECTS = 3000  # an SVM's time grows with the square of this
STAND_INS = 300

_SMALLEST_WINDOW_PX = 64
_BACKGROUND_POOL = 3000
_BACKGROUND_KEPT = 700
_OBJECT_VIEWS = 1000


@dataclass(frozen=True)
class Taught:
    """A new model, and how it did on windows that were held out while it was made."""

    content: bytes
    card: ModelCard
    scores: dict[str, Score]
    notes: list[str]


def learn(
    data: Labelled,
    backbone: Backbone,
    *,
    name: str,
    screened: bool = True,
    threads: int = 1,
    seed: int = 0,
    progress: Progress | None = None,
) -> Taught:
    if (objects := sum(data.counts.values())) > MAX_OBJECTS:
        raise UserError(
            f"{data.place} has {objects:,} objects, and `learn` takes {MAX_OBJECTS:,}. "
            "Use `swathmap train` for this many."
        )
    rng = np.random.default_rng(seed)
    samples = gather(data, rng, (_SMALLEST_WINDOW_PX, backbone.input_px), _BACKGROUND_POOL)
    samples, notes = with_background(samples, rng)
    screen = fit_screen(
        samples.windows, samples.label > 0, samples.source, samples.sided, rng, threads
    )

    # The SVM gets the background that the screen lets through, since that is what it will meet.
    empty = np.flatnonzero(samples.label == 0)
    hardest = empty[np.lexsort((-screen.ratings[empty], ~samples.given[empty]))][:_BACKGROUND_KEPT]
    rows = np.concatenate([np.flatnonzero(samples.label), hardest])
    copies = int(np.clip(_OBJECT_VIEWS // samples.given[rows].sum(), 1, backbone.views))
    counts = np.where(samples.given[rows], copies, 1)
    views = [
        view
        for row, n in zip(rows, counts, strict=True)
        for view in views_of(samples.windows[row], n, rng)
    ]
    label, source = samples.label[rows].repeat(counts), samples.source[rows].repeat(counts)
    features = describe(mirror_averaged(backbone, samples.sided), views, threads, progress)

    margins = held_out_margins(backbone, copies, features, label, source)
    sharpness, scores = normalise(margins, label)
    threshold = choose_threshold(1 - scores[:, 0], label > 0)
    classifier = fit_cascade(backbone, copies, features, label).model(samples.sided, sharpness)
    unvaried = np.cumsum(counts) - counts
    card = ModelCard(name, "window", samples.scales(threshold), FLOOR)
    content = window_model(
        classifier, screen.model if screened else None, card, layout_of(samples, screen)
    )
    return Taught(
        content, card, held_out_scores(samples, label[unvaried], scores[unvaried], threshold), notes
    )


def views_of(window: np.ndarray, count: int, rng: Generator) -> list[np.ndarray]:
    return [window, *(vary(window, rng) for _ in range(count - 1))]


def with_background(
    samples: Samples, rng: Generator, count: int = STAND_INS
) -> tuple[Samples, list[str]]:
    """The samples with stand-in background, and notes for people.

    Even plenty of background needs them: it may show another bottom than the chips do, and the
    model would then take the chips' bottom for the object.
    """
    have = int((samples.label == 0).sum())
    objects = rng.permutation(np.flatnonzero(samples.label))[:count]
    side = samples.windows.shape[1]
    pixels_m = [scale.pixel_m for scale in samples.scales(1)]
    added = [rim(window, rng) for window in samples.windows[objects]]
    for own_m in pixels_m:
        added += simulated_background(count // len(pixels_m), side, own_m, samples.names, rng)
    fresh = samples.source.max() + 1 + np.arange(len(added) - len(objects))
    note = (
        f"With {have} windows of background, simulated seabed and the chips' edges stood in for "
        "more. Pictures of your own empty seabed (--background) can cut false alarms."
    )
    return replace(
        samples,
        windows=np.concatenate([samples.windows, added]),
        label=np.pad(samples.label, (0, len(added))),
        source=np.concatenate([samples.source, samples.source[objects], fresh]),
        given=np.pad(samples.given, (0, len(added))),
    ), [note] if have < ENOUGH_BACKGROUND else []


def layout_of(samples: Samples, screen: Screen | None) -> Layout:
    side = samples.windows.shape[1]
    return Layout(side, round(side * STEP_PX / WINDOW_PX), screen.bar if screen else 0)


def held_out_scores(
    samples: Samples, label: np.ndarray, scores: np.ndarray, threshold: float
) -> dict[str, Score]:
    predicted = np.where(1 - scores[:, 0] >= threshold, 1 + scores[:, 1:].argmax(axis=1), 0)
    names: Sequence[str] = [BACKGROUND, *samples.names]
    return dict(zip(names, class_scores(label, predicted, len(names)), strict=True))
