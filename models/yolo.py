"""Runs an Ultralytics-style ONNX export, in overlapping slices where an image is too large."""

from ast import literal_eval
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..schemas.cards import Label, ModelCard, Scale
from .boxes import Boxes
from .detector import OnnxModel

ASSUMED_PIXEL_M = 0.04
_THRESHOLD = 0.25  # Ultralytics' own default
_PADDING = 114  # the grey that these networks were trained to ignore
_INPUT_TYPES: dict[str, Any] = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class YoloDetector:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        names = self._names()
        self._classes = len(names)
        task = model.metadata.get("task", "detect")
        if task not in ("detect", "segment", "obb", "pose"):
            raise model.misfit(f"it was exported for the task {task!r}, which gives no boxes")
        self._oriented = task == "obb"
        self._read_input()
        self._layout = self._find_layout(task)

        stated = self._setting("pixel_m", None)
        if stated is not None and not (isinstance(stated, int | float) and 0.005 <= stated <= 5):
            raise model.misfit(f"its pixel_m is {stated!r}, not a number of metres from 0.005 to 5")
        self.scale_is_assumed = stated is None
        pixel_m = stated or ASSUMED_PIXEL_M
        # Two classes may share a name; a card's labels cannot.
        distinct = list(dict.fromkeys(names))
        self._label_of = np.array([distinct.index(name) for name in names])
        labels = tuple(Label(name, _THRESHOLD, 5 * pixel_m) for name in distinct)
        self.card = ModelCard(
            name=model.path.stem + (f" ({pixel_m} m pixels assumed)" if stated is None else ""),
            kind="yolo",
            scales=(Scale(pixel_m, labels, margin_m=64 * pixel_m),),
            floor=0.1,
            sha256=model.sha256,
        )

    def scan(self, images: Sequence[np.ndarray], scale: Scale) -> list[Boxes]:
        return [self._scan(image) for image in images]

    def scale_for(self, shape: tuple[int, ...], pixel_m: float) -> Scale:
        """For a plain image, when the model's pixel size is unknown.

        An image near the input size is fitted to it, as in training. A larger one keeps its pixels.
        """
        fit = min(self._size[0] / shape[0], self._size[1] / shape[1])
        (scale,) = self.card.scales
        labels = tuple(replace(label, max_resolution_m=np.inf) for label in scale.labels)
        own_m = pixel_m / (fit if fit >= 0.5 else 1)
        return Scale(own_m, labels, margin_m=64 * own_m)

    def _scan(self, image: np.ndarray) -> Boxes:
        found = []
        slices = (_slices(*pair) for pair in zip(image.shape, self._size, strict=True))
        for (y, top, bottom), (x, left, right) in product(*slices):
            piece = image[y : y + self._size[0], x : x + self._size[1]]
            boxes = self._decode(self._run(piece))
            xyxy = boxes.xyxy.clip(0, piece.shape[::-1] * 2) + np.array([x, y, x, y])
            centre = (xyxy[:, :2] + xyxy[:, 2:]) / 2
            owned = (centre >= (left, top)) & (centre <= (right, bottom))
            kept = (owned & (xyxy[:, 2:] > xyxy[:, :2])).all(axis=1)
            found.append(boxes._replace(xyxy=xyxy.astype(np.float32)).take(kept))
        return Boxes.join(found)

    def _run(self, piece: np.ndarray) -> np.ndarray:
        height, width = piece.shape
        size = self._size
        if self._any_size:
            size = tuple(max(-(-side // self._stride), 4) * self._stride for side in piece.shape)
        batch = np.full((*self._leading, *size), _PADDING / 255, self._type)
        batch[0, :, :height, :width] = piece / np.float32(255)
        return np.asarray(self._model.session.run(None, {self._input: batch})[0])[0]

    def _decode(self, output: np.ndarray) -> Boxes:
        rows = (output.T if self._layout == "columns" else output).astype(np.float32)
        if self._layout == "final":
            confidence, label = rows[:, 4], rows[:, 5].astype(np.intp)
        else:
            scores = rows[:, 4 : 4 + self._classes]
            if self._layout == "objectness":
                scores = rows[:, 4:5] * rows[:, 5 : 5 + self._classes]
            confidence, label = scores.max(axis=1), scores.argmax(axis=1)
        kept = (confidence >= self.card.floor) & (label >= 0) & (label < self._classes)
        rows = rows[kept]
        xyxy = rows[:, :4]
        if self._layout != "final" or self._oriented:
            half = rows[:, 2:4] / 2
            if self._oriented:
                angle = rows[:, -1:]
                half = half * np.abs(np.cos(angle)) + half[:, ::-1] * np.abs(np.sin(angle))
            xyxy = np.hstack([rows[:, :2] - half, rows[:, :2] + half])
        return Boxes(xyxy, confidence[kept].clip(0, 1), self._label_of[label[kept]])

    def _setting(self, key: str, default: Any) -> Any:
        """Ultralytics stores each value as its Python text."""
        try:
            return literal_eval(self._model.metadata.get(key, repr(default)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise self._model.misfit(f"its {key!r} metadata cannot be read") from error

    def _names(self) -> list[str]:
        names = self._setting("names", None)
        if isinstance(names, dict):
            names = [names.get(i, names.get(str(i))) for i in range(len(names))]
        if not isinstance(names, list) or not names or None in names:
            raise self._model.misfit("its 'names' metadata is not like {0: 'body', 1: 'tyre'}")
        return [str(name) for name in names]

    def _read_input(self) -> None:
        inputs = self._model.session.get_inputs()
        shape: list[Any] = [side if isinstance(side, int) else None for side in inputs[0].shape]
        if len(inputs) != 1 or len(shape) != 4 or shape[1] not in (1, 3, None):
            shapes = " and ".join(str(given.shape) for given in inputs)
            raise self._model.misfit(f"it takes {shapes}, not one [batch, 3, height, width] image")
        if inputs[0].type not in _INPUT_TYPES:
            raise self._model.misfit(f"it takes {inputs[0].type}, not 16- or 32-bit floats")
        self._input, self._type = inputs[0].name, _INPUT_TYPES[inputs[0].type]
        self._leading = (shape[0] or 1, shape[1] or self._setting("channels", 3))
        self._any_size = None in shape[2:]
        self._stride = self._setting("stride", 32)
        size = self._setting("imgsz", 640) if self._any_size else shape[2:]
        self._size = tuple(size) if isinstance(size, list | tuple) else (size, size)
        sides = (*self._size, self._stride, *self._leading)
        if len(sides) != 5 or not all(isinstance(n, int) and 0 < n <= 4096 for n in sides):
            raise self._model.misfit(f"its input size is {size}, and the limit is 4096 x 4096")

    def _find_layout(self, task: str) -> str:
        """Which way the first output is laid out, found by running the model once."""
        try:
            shape = self._run(np.full(self._size, _PADDING, np.uint8)).shape
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise self._model.misfit(f"it fails on a blank image ({error})") from error
        options = self._setting("args", {})
        final = self._setting("end2end", False) or (
            isinstance(options, dict) and options.get("nms")
        )
        extra = {"detect": 0, "segment": 32, "obb": 1}.get(task)
        if extra is None:
            extra = int(np.prod(self._setting("kpt_shape", [17, 3])))
        if len(shape) == 2:
            if shape[0] == 4 + self._classes + extra and not final:
                return "columns"  # YOLOv8 to 12
            # Suppressed or end-to-end exports hold a few hundred rows; YOLOv5 holds thousands.
            if shape[1] == 6 + extra and (final or shape[0] <= 300):
                return "final"
            if shape[1] == 5 + self._classes + extra:
                return "objectness"
        raise self._model.misfit(
            f"it names {self._classes} classes, so its output should be "
            f"[1, {4 + self._classes + extra}, boxes], but it is {[1, *shape]}"
        )


def _slices(length: int, size: int) -> list[tuple[int, float, float]]:
    """Where each slice starts, and the range in which it answers for a box's centre."""
    count = max(int(np.ceil((length - size) / (0.75 * size))), 0) + 1
    starts = np.linspace(0, max(length - size, 0), count).round().astype(int).tolist()
    seams = [-np.inf, *((a + size + b) / 2 for a, b in pairwise(starts)), np.inf]
    slack = size / 64
    return [(start, seams[i] - slack, seams[i + 1] + slack) for i, start in enumerate(starts)]
