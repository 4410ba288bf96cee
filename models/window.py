"""A classifier of square windows, slid over an image.

The model takes `pixels`, float [n, 1, side, side] from 0 to 255, and gives probabilities
[n, 1 + labels] with the background first. It may also hold a screen: with `screening` true it
takes a whole levelled image, sized so that a window is `SCREEN_WINDOW_PX` wide, and rates every
position from one shared feature map. The classifier then sees only the windows that it picks.
"""

from collections.abc import Sequence

import cv2
import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..schemas.cards import Scale
from .boxes import Boxes, survivors
from .dense import level
from .detector import OnnxModel
from .images import echo_box, resize

WINDOW_PX = 196
STEP_PX = 30
FLOOR = 0.5
OVERLAP = 0.2
SCREEN_WINDOW_PX = 96
SCREEN_CELL_PX = 16  # the screen's first rating is of pixel 0, its next of pixel 16
LAYOUT_KEY = "swathmap.window"

_BATCH = 16
_WORTH_A_CLOSER_LOOK = 0.3
_CLOSER_LOOKS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Layout(msgspec.Struct, frozen=True):
    window_px: int = WINDOW_PX
    step_px: int = STEP_PX
    screen_bar: float = 0.0  # the screen's lowest rating that is passed on


class WindowDetector:
    def __init__(self, model: OnnxModel) -> None:
        self.card = model.card
        self._session = model.session
        self._screened = "screening" in [given.name for given in model.session.get_inputs()]
        try:
            self.layout = msgspec.json.decode(model.metadata.get(LAYOUT_KEY, "{}"), type=Layout)
            side = self.layout.window_px
            if not 0 < self.layout.step_px <= side <= 1024:
                raise ValueError("its step or window is out of range")
            shape = self.classify([np.zeros((side, side), np.uint8)]).shape
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise model.misfit(f"it does not classify a blank window ({error})") from error
        if shape != (1, 1 + len(self.card.labels)):
            raise model.misfit(f"it gives {list(shape)} for a window, not [1, 1 + labels]")

    def classify(self, chips: Sequence[np.ndarray]) -> np.ndarray:
        """Probabilities for chips of any size, the background first."""
        side = self.layout.window_px
        batches = (chips[at : at + _BATCH] for at in range(0, len(chips), _BATCH))
        stacks = (np.stack([as_window(chip, side) for chip in batch]) for batch in batches)
        return np.concatenate([self._run(stack, screening=False) for stack in stacks])

    def scan(self, images: Sequence[np.ndarray], scale: Scale) -> list[Boxes]:
        names = list(self.card.labels)
        outputs = [1 + names.index(label.name) for label in scale.labels]
        return [self._scan(image, outputs) if image.size else Boxes.empty() for image in images]

    def _scan(self, image: np.ndarray, outputs: list[int]) -> Boxes:
        side, step = self.layout.window_px, self.layout.step_px
        framed = frame(image, side)

        def judge(places: np.ndarray) -> np.ndarray:
            return self.classify([cut(framed, x, y, side) for x, y in places])[:, outputs]

        places = self._screen(image) if self._screened else grid(image.shape, step)
        if not len(places):
            return Boxes.empty()
        scores = judge(places)
        if self._screened and (likely := scores.sum(axis=1) >= _WORTH_A_CLOSER_LOOK).any():
            nearby = (places[likely, None] + _CLOSER_LOOKS * step // 3).reshape(-1, 2)
            places = np.concatenate([places, nearby])
            places = places.clip(0, np.array(image.shape[::-1]) - 1)
            scores = np.concatenate([scores, judge(places[len(scores) :])])
        return locate(framed, places, scores, self.layout, self.card.floor)

    def _screen(self, image: np.ndarray) -> np.ndarray:
        """The x and y of each peak in the screen's ratings, finer than its cells."""
        zoom = SCREEN_WINDOW_PX / self.layout.window_px
        size = np.array(image.shape[::-1])
        shrunk = np.maximum(np.rint(size * zoom), 1).astype(int)
        # Half a cell more, so that ratings reach the far edges.
        levelled = np.pad(level(resize(image, *shrunk)), (0, SCREEN_CELL_PX // 2), "symmetric")
        rating = self._run(levelled[None], screening=True)[0, 0]
        bar = np.maximum(cv2.dilate(rating, np.ones((3, 3))), self.layout.screen_bar)
        rows, columns = np.nonzero(rating >= bar)
        around = sliding_window_view(np.pad(rating, 1, "edge"), (3, 3))[rows, columns]
        weights = np.exp((around - around[:, 1:2, 1:2]) / 2)
        shifts = np.stack([weights.sum(axis=axis) @ (-1, 0, 1) for axis in (1, 2)], axis=1)
        cells = np.stack([columns, rows], axis=1) + shifts / weights.sum(axis=(1, 2))[:, None]
        return np.rint(cells * SCREEN_CELL_PX * size / shrunk).astype(int).clip(0, size - 1)

    def _run(self, images: np.ndarray, screening: bool) -> np.ndarray:
        inputs = {"pixels": images[:, None].astype(np.float32)}
        if self._screened:
            inputs["screening"] = np.array(screening)
        return self._session.run(None, inputs)[0]


def as_window(chip: np.ndarray, side: int) -> np.ndarray:
    """A chip of any size as a square. It is padded, because stretching would change a shape."""
    if chip.shape[0] != chip.shape[1]:
        chip = resize(chip, *(max(round(n * side / max(chip.shape)), 1) for n in chip.shape[::-1]))
        gaps = [((side - n) // 2, (side - n + 1) // 2) for n in chip.shape]
        chip = np.pad(chip, gaps, constant_values=np.median(chip))
    return resize(chip, side, side)


def grid(shape: tuple[int, ...], step: int) -> np.ndarray:
    """Rows of x and y out to every edge, so that an object cut by an edge is looked at too."""
    axes = (np.arange((length - 1) % step // 2, length, step) for length in shape[::-1])
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def frame(image: np.ndarray, side: int) -> np.ndarray:
    """The image inside half a window of plain seabed grey."""
    return np.pad(image, side // 2 + 1, constant_values=np.median(image[::4, ::4]))


def cut(framed: np.ndarray, x: int, y: int, side: int) -> np.ndarray:
    """The window centred on a pixel of the image inside a frame."""
    return framed[y + 1 : y + 1 + side, x + 1 : x + 1 + side]


def locate(
    framed: np.ndarray, places: np.ndarray, scores: np.ndarray, layout: Layout, floor: float
) -> Boxes:
    """The echo in each window that survives suppression. `scores` is [places, labels].

    Confidence is the sum over labels, so that doubt between two shapes never hides an object.
    """
    side = layout.window_px
    passed = scores.sum(axis=1) >= floor
    places, scores = places[passed], scores[passed]
    corners = places - side // 2
    xyxy = np.hstack([corners, corners + side]).astype(np.float32)
    windows = Boxes(xyxy, scores.sum(axis=1).clip(max=1), np.zeros(len(places), np.intp))
    size = np.array(framed.shape[::-1]) - 2 * (side // 2 + 1)
    bell = cv2.getGaussianKernel(side, side / 4, cv2.CV_32F)
    kept = survivors(windows, OVERLAP)
    for at in kept:
        near = np.abs(places - places[at]).max(axis=1) <= layout.step_px
        windows.label[at] = scores[near].sum(axis=0).argmax()
        window = cut(framed, places[at, 0], places[at, 1], side).astype(np.float32)
        excess = cv2.GaussianBlur(window, (0, 0), side / 64) - np.median(window[::2, ::2])
        echo = echo_box(excess * bell * bell.T).reshape(2, 2) + corners[at]
        windows.xyxy[at] = echo.clip(0, size).ravel()
    return windows.take(kept)
