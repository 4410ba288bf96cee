"""Scoring a detector on labelled chips, and on images with boxes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...schemas.errors import UserError
from ...schemas.images import image_size, read_image
from ...schemas.settings import Settings
from ..boxes import Boxes
from ..detector import Detector
from ..images import detect_image, too_coarse_for
from ..learning.boxfiles import Example, label_name
from ..learning.labels import BACKGROUND, Labelled
from ..window import WindowDetector
from .report import Evaluation, Mistake, Picture, compare_labels
from .scores import Outcomes, match_boxes


class Scorer:
    """Runs a detector on examples one at a time, and then sums up."""

    def __init__(self, detector: Detector, data: Labelled, settings: Settings) -> None:
        self._detector, self._data, self._settings = detector, data, settings
        self._classifies = data.kind == "chips" and isinstance(detector, WindowDetector)
        if data.pixel_m is None and not self._classifies:
            raise UserError(f"{data.place} does not say its scale. Give --pixel-size METRES.")
        labels = detector.card.labels.values()
        self._names = [label_name(label.name) for label in labels]
        self._notes = data.notes + compare_labels(data.place, data.counts, self._names)
        if not self._classifies and (hidden := too_coarse_for(detector, data.pixel_m or 0)):
            self._notes.append(f"The pixels are too coarse to look for: {', '.join(hidden)}.")
        self._thresholds = dict.fromkeys(data.counts, 1.0) | {
            label_name(label.name): settings.threshold or label.threshold for label in labels
        }

    def claims(self, example: Example) -> Boxes:
        """All that the detector says of an example, weak claims included."""
        image = read_image(example.path)
        if self._classifies and isinstance(self._detector, WindowDetector):
            chip = image[:, :: -1 if example.side == "port" else 1]
            scores = self._detector.classify([chip])[:, 1:]
            return Boxes(np.zeros((1, 4), np.float32), scores.sum(axis=1), scores.argmax(axis=1))
        pixel_m, overlap = self._data.pixel_m or 0, self._settings.nms_overlap
        return detect_image(
            self._detector, image, pixel_m, example.side, threshold=0, overlap=overlap
        )

    def evaluation(self, claims: Iterable[Boxes], min_iou: float | None = None) -> Evaluation:
        data = self._data
        parts: dict[str, list[Outcomes]] = {name: [] for name in self._thresholds}
        mistakes: list[Mistake] = []
        confusion: dict[str, Counter[str]] = defaultdict(Counter)
        for example, boxes in zip(data.examples, claims, strict=True):
            if data.kind == "chips":
                boxes, said = self._one_claim(boxes)
                confusion[next(iter(example.labels), BACKGROUND)][said] += 1
            for name in {*example.labels, *(self._names[label] for label in boxes.label)}:
                own = boxes.take(np.array(self._names)[boxes.label] == name)
                truth = np.flatnonzero([label == name for label in example.labels])
                if data.kind == "chips":
                    taken = np.full(len(own.label), 0 if len(truth) else -1)
                else:
                    true_boxes = np.reshape(example.boxes, (-1, 4))[truth]
                    taken = match_boxes(own.xyxy, own.confidence, true_boxes, min_iou)
                parts[name].append(Outcomes(own.confidence, taken >= 0, len(truth)))
                mistakes += self._mistakes(example, name, own, truth, taken)

        outcomes = {name: Outcomes.join(found) for name, found in parts.items()}
        pixels = sum(np.prod(image_size(example.path)) for example in data.examples)
        area_m2 = data.pixel_m and float(pixels) * data.pixel_m**2
        extra: dict = {data.kind: len(data.examples)} | (
            {"confusion": confusion} if confusion else {}
        )
        return Evaluation(
            data.kind, outcomes, self._thresholds, area_m2, mistakes, self._notes, extra
        )

    def _one_claim(self, boxes: Boxes) -> tuple[Boxes, str]:
        """A chip has one label: the most confident that passes its threshold, if any does."""
        bars = np.array([self._thresholds[name] for name in self._names])
        passed = boxes.confidence >= bars[boxes.label]
        best = boxes.take(np.lexsort((-boxes.confidence, ~passed))[:1])
        return best, self._names[best.label[0]] if passed.any() else BACKGROUND

    def _mistakes(
        self, example: Example, name: str, claims: Boxes, truth: np.ndarray, taken: np.ndarray
    ) -> Iterator[Mistake]:
        path, bar = example.path, self._thresholds[name]
        where = f"{path.parent.name}/{path.name}"
        for at in np.flatnonzero((taken < 0) & (claims.confidence >= bar)):
            box = claims.xyxy[at] if self._data.kind == "images" else None
            confidence = float(claims.confidence[at])
            yield Mistake("false alarm", name, confidence, where, partial(_around, path, box))
        for place, index in enumerate(truth):
            if (confidence := float(claims.confidence[taken == place].max(initial=0))) < bar:
                box = np.array(example.boxes[index]) if example.boxes else None
                yield Mistake("miss", name, confidence, where, partial(_around, path, box))


def _around(path: Path, box: np.ndarray | None) -> Picture:
    image = read_image(path)
    if box is None:
        return image, None
    side = int(max(3 * (box[2:] - box[:2]).max(), 96))
    last = np.maximum(np.array(image.shape[::-1]) - side, 0)
    x, y = ((box[:2] + box[2:] - side) / 2).clip(0, last).astype(int)
    return image[y : y + side, x : x + side], box - (x, y) * 2
