"""A side-scan sonar simulator with ground truth: whole surveys as pings, and training tiles."""

from .bed import FLAT_BED, Bed
from .pings import simulate
from .route import lawnmower
from .scene import Scene, Thing
from .survey import EXACT, Boat, Navigation, Sonar, Survey
from .truth import Truth, truth_geojson, truth_of

__all__ = [
    "EXACT",
    "FLAT_BED",
    "Bed",
    "Boat",
    "Navigation",
    "Scene",
    "Sonar",
    "Survey",
    "Thing",
    "Truth",
    "lawnmower",
    "simulate",
    "truth_geojson",
    "truth_of",
]
