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
LAYOUT_KEY = "swathmap.window"

_BATCH = 16
_WORTH_A_CLOSER_LOOK = 0.1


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
        side = self.layout.window_px
        ys, xs = (centres(length, self.layout.step_px) for length in image.shape)
        framed = frame(image, side)
        scores = np.zeros((len(ys), len(xs), len(outputs)), np.float32)

        def judge(chosen: np.ndarray) -> None:
            places = zip(*np.nonzero(chosen), strict=True)
            if windows := [cut(framed, xs[j], ys[i], side) for i, j in places]:
                scores[chosen] = self.classify(windows)[:, outputs]

        if self._screened:
            rating = self._screen(image, ys, xs)
            peaks = (rating == _widen(rating)) & (rating >= self.layout.screen_bar)
            judge(peaks)
            judge((_widen(scores.sum(axis=2)) >= _WORTH_A_CLOSER_LOOK) & ~peaks)
        else:
            judge(np.ones(scores.shape[:2], bool))
        return locate(framed, scores, ys, xs, side, self.card.floor)

    def _screen(self, image: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        """The screen's rating at each window's centre."""
        zoom = SCREEN_WINDOW_PX / self.layout.window_px
        height, width = (max(round(length * zoom / 32), 1) * 32 for length in image.shape)
        rating = self._run(level(resize(image, width, height))[None], screening=True)[0, 0]
        rows = ys * rating.shape[0] / image.shape[0]
        columns = xs * rating.shape[1] / image.shape[1]
        grid = (axis.astype(np.float32) for axis in np.meshgrid(columns, rows))
        return cv2.remap(rating, *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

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


def centres(length: int, step: int) -> np.ndarray:
    """Window centres out to both edges, so that an object cut by an edge is looked at too."""
    return np.arange((length - 1) % step // 2, length, step)


def frame(image: np.ndarray, side: int) -> np.ndarray:
    """The image inside half a window of plain seabed grey."""
    return np.pad(image, side // 2 + 1, constant_values=np.median(image[::4, ::4]))


def cut(framed: np.ndarray, x: int, y: int, side: int) -> np.ndarray:
    """The window centred on a pixel of the image inside a frame."""
    return framed[y + 1 : y + 1 + side, x + 1 : x + 1 + side]


def locate(
    framed: np.ndarray, scores: np.ndarray, ys: np.ndarray, xs: np.ndarray, side: int, floor: float
) -> Boxes:
    """The echo in each window that survives suppression. `scores` is [rows, columns, labels].

    Confidence is the sum over labels, so that doubt between two shapes never hides an object.
    """
    confidence = scores.sum(axis=2).clip(max=1)
    rows, columns = np.nonzero(confidence >= floor)
    corner = np.stack([xs[columns], ys[rows]], axis=1) - side // 2
    xyxy = np.hstack([corner, corner + side]).astype(np.float32)
    windows = Boxes(xyxy, confidence[rows, columns], np.zeros(len(rows), np.intp))
    size = np.array(framed.shape[::-1]) - 2 * (side // 2 + 1)
    bell = cv2.getGaussianKernel(side, side / 4, cv2.CV_32F)
    kept = survivors(windows, OVERLAP)
    for at in kept:
        i, j = rows[at], columns[at]
        near = scores[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2]
        windows.label[at] = near.sum(axis=(0, 1)).argmax()
        window = cut(framed, xs[j], ys[i], side).astype(np.float32)
        excess = cv2.GaussianBlur(window, (0, 0), side / 64) - np.median(window[::2, ::2])
        echo = echo_box(excess * bell * bell.T).reshape(2, 2) + corner[at]
        windows.xyxy[at] = echo.clip(0, size).ravel()
    return windows.take(kept)


def _widen(values: np.ndarray) -> np.ndarray:
    return cv2.dilate(values, np.ones((3, 3), np.uint8))
