"""The interface that every detector meets, and loading one from its name or its ONNX file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Protocol

import msgspec
import numpy as np

from ..schemas.cards import ModelCard, Scale
from ..schemas.errors import UserError
from .boxes import Boxes

if TYPE_CHECKING:
    from onnx import ModelProto
    from onnxruntime import InferenceSession

BUNDLED = Path(__file__).with_name("bundled") / "detector.onnx"
CARD_KEY = "swathmap.card"

# A card's kind, and the class that runs it: `Class(model: OnnxModel)`.
KINDS = {
    "dense": "dense.DenseDetector",
    "window": "window.WindowDetector",
    "yolo": "yolo.YoloDetector",
}
# Detectors that have no weights, by the name given to --model: `Class()`.
WEIGHTLESS = {
    "anomaly": "anomaly.AnomalyDetector",
}

_GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider")
_loading = Lock()


class Detector(Protocol):
    card: ModelCard

    def scan(self, images: Sequence[np.ndarray], scale: Scale) -> list[Boxes]:
        """Each image's boxes at or above `card.floor`, not yet suppressed.

        Images are uint8 at `scale.pixel_m` and of any size, with rows along the track and range
        growing rightward. An image's boxes never depend on the other images.
        """
        ...


@dataclass(frozen=True)
class OnnxModel:
    """A model file, opened."""

    path: Path
    session: "InferenceSession"
    sha256: str

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    @property
    def card(self) -> ModelCard:
        """The card that `write_card` stored, with the file's hash."""
        try:
            card = msgspec.json.decode(self.metadata[CARD_KEY], type=ModelCard)
        except KeyError:
            raise self.misfit("it has no model card") from None
        except msgspec.DecodeError as error:
            raise self.misfit(f"its model card is damaged ({error})") from error
        if not card.scales or not all(s.labels and s.pixel_m > 0 for s in card.scales):
            raise self.misfit("its model card needs labels, and a pixel size above zero")
        return msgspec.structs.replace(card, sha256=self.sha256)

    def misfit(self, cause: str) -> UserError:
        """The error for a model that cannot be used."""
        return UserError(
            f"{self.path} cannot be used as a detector: {cause}. Use a model from `swathmap learn` "
            "or `swathmap train`, or an Ultralytics detection model exported to ONNX."
        )


def gpu_providers() -> list[str]:
    """Those that the installed build of ONNX Runtime has."""
    import onnxruntime

    return [name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()]


def open_session(model: bytes, threads: int = 1) -> "InferenceSession":
    """An ONNX Runtime session that sleeps when idle, on a GPU if the installed build has one."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures are raised, and reported once by the caller
    options.enable_mem_pattern = False  # it keeps a plan for every image size that it has met
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [*gpu_providers(), "CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model, options, providers=providers)


def open_model(path: Path, threads: int = 1) -> OnnxModel:
    try:
        content = path.read_bytes()
    except OSError as error:
        names = ", ".join(["bundled", *WEIGHTLESS])
        raise UserError(
            f"{path}: {error.strerror}. A model is an ONNX file or one of: {names}."
        ) from error
    try:
        session = open_session(content, threads)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise UserError(
            f"{path} is not a model that ONNX Runtime can load. Export it as one ONNX file with "
            f"its weights inside. The runtime said: {error}"
        ) from error
    return OnnxModel(path, session, hashlib.sha256(content).hexdigest())


def write_card(model: "ModelProto", card: ModelCard, **metadata: str) -> None:
    """Store a card, and anything else that its kind needs, in a model's metadata."""
    from onnx.helper import set_model_props

    present = {entry.key: entry.value for entry in model.metadata_props}
    set_model_props(model, present | metadata | {CARD_KEY: msgspec.json.encode(card).decode()})


def load_detector(model: str = "bundled", threads: int = 1) -> Detector:
    """The detector with this name or in this ONNX file. A process loads each one once."""
    with _loading:
        return _load(str(model), threads)


@cache
def _load(model: str, threads: int) -> Detector:
    if model in WEIGHTLESS:
        return _class_named(WEIGHTLESS[model])()
    opened = open_model(BUNDLED if model == "bundled" else Path(model), threads)
    # Ultralytics writes its own metadata, from which the YOLO detector makes a card.
    foreign = CARD_KEY not in opened.metadata and "names" in opened.metadata
    kind = "yolo" if foreign else opened.card.kind
    if kind not in KINDS:
        raise opened.misfit(f"its kind is {kind!r}, and this version runs {', '.join(KINDS)}")
    return _class_named(KINDS[kind])(opened)


def _class_named(name: str) -> type:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f".{module}", __package__), attribute)
