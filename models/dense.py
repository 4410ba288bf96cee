"""The bundled kind of detector: a small dense net screens every pixel, a larger one verifies.

One ONNX file holds a screen for each scale and the verifier that they share. Its `part` input
picks which of them runs.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import msgspec
import numpy as np

from ..schemas.cards import Scale
from .boxes import Boxes, areas, intersections
from .detector import BUNDLED, OnnxModel

if TYPE_CHECKING:
    from onnx import ModelProto

FEATURES = BUNDLED.with_name("features.onnx")
STAGES_KEY = "swathmap.stages"

STRIDE_PX = 16  # between the screen's patches
SEABED = 128  # plain seabed in a levelled image
CHIP_SIZE = (112, 96)  # width and height of what the verifier sees
CHIP_ANCHOR = (46, 48)  # where the candidate sits in it, leaving room for the shadow
CHIP_UNIT_PX = 48  # the verifier's boxes are in these units

_CELL_PX = 8
_LEVEL_CELLS = 17
_UNITY = 48  # a ratio of 1 to the seabed, which leaves a byte room for echoes five times as bright
_TONES = np.rint(SEABED + 36 * np.log2((np.arange(256) / _UNITY + 0.1) / 1.1)).astype(np.uint8)
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_BATCH = 8  # chips, all from one image
_DOUBT = (0.12, 0.97)  # confidences between these are worth a second opinion
_OPINIONS = ((1, True), (0.87, True), (1.15, False))  # a zoom, and whether mirrored along the track
_NESTED = 0.5  # a box with this share inside a better one is a part of the same object


class Stage(msgspec.Struct, frozen=True):
    """How one scale's candidates are chosen, cut out and scored."""

    gate: float  # the screen's logit from which a peak goes to the verifier
    zoom: float | None  # chip pixels for each image pixel; None fits each candidate to the chip
    # For each label, the weights of the verifier's logit and the screen's, and a bias.
    calibration: tuple[tuple[float, float, float], ...]


class DenseDetector:
    def __init__(self, model: OnnxModel) -> None:
        self.card = model.card
        self._session = model.session
        try:
            stages = msgspec.json.decode(model.metadata[STAGES_KEY], type=list[Stage])
        except (KeyError, msgspec.DecodeError) as error:
            raise model.misfit("its card says dense, but it does not hold those stages") from error
        if [len(s.calibration) for s in stages] != [len(s.labels) for s in self.card.scales]:
            raise model.misfit("its card does not list the labels that it was trained for")
        self._stages = stages

    def scan(self, images: Sequence[np.ndarray], scale: Scale) -> list[Boxes]:
        index = [own.pixel_m for own in self.card.scales].index(scale.pixel_m)
        return [self._scan(image, index) if image.size else Boxes.empty() for image in images]

    def _scan(self, image: np.ndarray, index: int) -> Boxes:
        stage, levelled = self._stages[index], level(image)
        (grid,) = self._run(index, pad_to_stride(levelled)[None])
        candidates, screened = peaks(grid, stage.gate)
        if not len(candidates):
            return Boxes.empty()

        zooms = chip_zooms(candidates, stage.zoom)
        verdicts = self._verify(levelled, candidates, zooms, mirrored=False)
        first = self._score(verdicts, screened, index).max(axis=1)
        again = np.flatnonzero((first > _DOUBT[0]) & (first < _DOUBT[1]))
        if len(again):
            for zoom, mirrored in _OPINIONS:
                verdicts[again] += self._verify(
                    levelled, candidates[again], zoom * zooms[again], mirrored
                )
            verdicts[again] /= 1 + len(_OPINIONS)
        confidence = self._score(verdicts, screened, index)

        xyxy = verdicts[:, :4].clip(0, image.shape[::-1] * 2).astype(np.float32)
        which, label = np.nonzero((confidence >= self.card.floor) & (areas(xyxy) > 0)[:, None])
        return _without_parts(Boxes(xyxy[which], confidence[which, label], label))

    def _verify(
        self, levelled: np.ndarray, candidates: np.ndarray, zooms: np.ndarray, mirrored: bool
    ) -> np.ndarray:
        """For each candidate a box in the image, then a logit for every label of every scale."""
        way = -1 if mirrored else 1
        chips = np.stack([cut_chip(levelled, *c) for c in zip(candidates, zooms, strict=True)])
        batches = (chips[i : i + _BATCH, ::way] for i in range(0, len(chips), _BATCH))
        found = np.concatenate([self._run(len(self._stages), b)[..., 0, 0] for b in batches])
        found[:, 1] *= way
        found[:, :4] = decode(found[:, :4], centres(candidates), CHIP_UNIT_PX / zooms[:, None])
        return found

    def _score(self, verdicts: np.ndarray, screened: np.ndarray, index: int) -> np.ndarray:
        first = 4 + sum(len(earlier.calibration) for earlier in self._stages[:index])
        trust_verifier, trust_screen, bias = np.transpose(self._stages[index].calibration)
        verified = verdicts[:, first : first + len(bias)]
        logits = trust_verifier * verified + trust_screen * screened + bias
        return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)

    def _run(self, part: int, pixels: np.ndarray) -> np.ndarray:
        feed = {"part": np.array(part), "pixels": pixels[:, None]}
        return self._session.run(None, feed)[0]


def feature_model() -> "ModelProto":
    """A network that was trained to tell sonar shapes apart, for `learn`.

    It takes windows as float32 [n, 1, h, w] from 0 to 255, and gives them `levelled`, then maps
    named `stride16` and `stride32`.
    """
    import onnx

    return onnx.load(FEATURES)


def seabed_level(image: np.ndarray) -> np.ndarray:
    """The brightness of the seabed around each pixel, in the image's own type."""
    height, width = image.shape
    rows, columns = max(height // _CELL_PX, 1), max(width // _CELL_PX, 1)
    whole = image[: rows * _CELL_PX, : columns * _CELL_PX]
    cells = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Dark cells count for less, so that water, shadows and black padding do not pull it down.
    weights = np.sqrt(cells) + 1e-3
    window = (_LEVEL_CELLS, _LEVEL_CELLS)
    mean = cv2.blur(cells * weights, window) / cv2.blur(weights, window)
    if image.dtype == np.uint8:
        mean = np.maximum(mean + 0.5, 4).astype(np.uint8)
    return cv2.resize(mean, (width, height))


def level(image: np.ndarray) -> np.ndarray:
    """The logarithm of each pixel's ratio to the seabed around it, as a byte. Gain drops out."""
    return cv2.LUT(cv2.divide(image, seabed_level(image), scale=_UNITY), _TONES)


def pad_to_stride(levelled: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE_PX for side in levelled.shape)
    return cv2.copyMakeBorder(levelled, 0, below, 0, right, cv2.BORDER_CONSTANT, value=SEABED)


def peaks(grid: np.ndarray, gate: float) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and logits of the local maxima in a screen's output, which is [4 + labels, h, w]."""
    best = grid[4:].max(axis=0)
    rows, columns = np.nonzero(best >= np.maximum(cv2.dilate(best, _NEIGHBOURS), gate))
    found = grid[:, rows, columns].T
    middles = (np.column_stack([columns, rows]) + 0.5) * STRIDE_PX
    return decode(found[:, :4], middles, STRIDE_PX), found[:, 4:]


def centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def decode(codes: np.ndarray, origins: np.ndarray, unit_px: np.ndarray | float) -> np.ndarray:
    """Boxes from their centres' offsets and the logarithms of their sides."""
    middle = origins + codes[:, :2] * unit_px
    half = np.exp(codes[:, 2:].clip(-4, 4)) * unit_px / 2
    return np.hstack([middle - half, middle + half])


def chip_zooms(xyxy: np.ndarray, zoom: float | None) -> np.ndarray:
    if zoom is not None:
        return np.full(len(xyxy), zoom)
    return (1.25 * CHIP_UNIT_PX / (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1)).clip(0.25, 2)


def cut_chip(levelled: np.ndarray, box: np.ndarray, zoom: float) -> np.ndarray:
    """What the verifier sees of one candidate. Ground outside the image is plain seabed."""
    finer = int(np.ceil(0.75 / zoom))  # a chip that shrinks the ground must average it
    shift = finer * (CHIP_ANCHOR - zoom * ((box[:2] + box[2:]) / 2 - 0.5)) - 0.5
    warp = np.column_stack([np.eye(2) * zoom * finer, shift])
    chip = cv2.warpAffine(levelled, warp, [side * finer for side in CHIP_SIZE], borderValue=SEABED)
    return cv2.resize(chip, CHIP_SIZE, interpolation=cv2.INTER_AREA)


def _without_parts(boxes: Boxes) -> Boxes:
    """Drop limbs and bows found beside their whole, which overlap it too little for NMS."""
    if len(boxes.label) < 2:
        return boxes
    boxes = boxes.take(np.argsort(-boxes.confidence, kind="stable"))
    size = areas(boxes.xyxy)
    nested = intersections(boxes.xyxy, boxes.xyxy) > _NESTED * np.minimum.outer(size, size)
    return boxes.take(~np.triu(nested & (boxes.label[:, None] == boxes.label), 1).any(axis=0))
