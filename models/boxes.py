"""Scored boxes on an image, and the suppression of those that say the same thing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Boxes(NamedTuple):
    xyxy: np.ndarray  # float32 [n, 4], pixel edges; a box covers the echo and not the shadow
    confidence: np.ndarray  # float32 [n]
    label: np.ndarray  # int [n], an index into the scale's labels

    @classmethod
    def empty(cls) -> "Boxes":
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.intp))

    @classmethod
    def join(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*map(np.concatenate, zip(cls.empty(), *parts, strict=True)))

    def take(self, which: np.ndarray | Sequence[int] | slice) -> "Boxes":
        """The boxes at some indices, or under a mask."""
        return Boxes(self.xyxy[which], self.confidence[which], self.label[which])


def areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that each box of `a` shares with each of `b`, as [len(a), len(b)]."""
    sides = np.minimum(a[:, None, 2:], b[None, :, 2:]) - np.maximum(a[:, None, :2], b[None, :, :2])
    return np.maximum(sides, 0).prod(axis=2)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, as [len(a), len(b)]."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12)


def survivors(boxes: Boxes, overlap: float) -> np.ndarray:
    """The indices that `suppress` keeps, most confident first."""
    # Position breaks ties, so that the order of the input never matters.
    waiting = np.lexsort((boxes.label, *boxes.xyxy.T, -boxes.confidence))
    kept = []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        same = iou(boxes.xyxy[[best]], boxes.xyxy[waiting])[0] > overlap
        waiting = waiting[~(same & (boxes.label[waiting] == boxes.label[best]))]
    return np.array(kept, np.intp)


def suppress(boxes: Boxes, overlap: float) -> Boxes:
    """Drop each box whose IoU with a more confident box of its label is above `overlap`."""
    return boxes.take(survivors(boxes, overlap))
