"""What a detector says about itself. It is stored in the ONNX metadata and in each survey."""

import msgspec


class Label(msgspec.Struct, frozen=True):
    name: str
    threshold: float  # a single look at or above this is a detection
    max_resolution_m: float  # data with pings or samples further apart cannot show the object


class Scale(msgspec.Struct, frozen=True):
    """The labels that a detector finds at one ground pixel size."""

    pixel_m: float
    labels: tuple[Label, ...]
    margin_m: float  # ground needed along the track on each side of an object's centre


class ModelCard(msgspec.Struct, frozen=True):
    name: str
    kind: str
    scales: tuple[Scale, ...]  # finest first
    floor: float  # boxes from here up to a label's threshold are kept as weak evidence
    sha256: str = ""

    @property
    def labels(self) -> dict[str, Label]:
        """By name. The first is what a survey searches for unless `target` names another."""
        return {label.name: label for scale in self.scales for label in scale.labels}


def is_upgrade(model: str, card: ModelCard, earlier: ModelCard) -> bool:
    """Whether two cards that one `model` setting gave are releases of the bundled model.

    Those keep their labels and what a confidence means, so a search goes on from one to the next.
    """
    return model == "bundled" and card.scales == earlier.scales
