"""GeoJSON: the same features as the topics carry."""

from pathlib import Path

from ..files import write_collection
from .layers import LAYERS
from .survey import Survey


def write(survey: Survey, layer: str, path: Path) -> None:
    write_collection(LAYERS[layer].features(survey), path)
