"""The stored facts of a survey: what each window of pings showed, and where.

Positions are as navigated. Fusion applies layback and GPS offsets, joins stretches into passes,
and derives everything else, so the map can move without running the detector again.
"""

from typing import Literal

import msgspec
from msgspec.structs import replace


class Track(msgspec.Struct, frozen=True):
    """A smoothed path, as knots in time order."""

    time_us: list[int]
    latitude: list[float]
    longitude: list[float]
    heading_deg: list[float]  # of the transducer; beams are square to it


class Swath(msgspec.Struct, frozen=True):
    """What one side at one frequency saw. Lists have an entry for each pair of adjacent knots."""

    side: Literal["port", "starboard"]
    frequency_khz: float
    near_m: list[float]  # ground range; nothing was seen where far_m <= near_m
    far_m: list[float]
    resolution_m: list[float]  # the widest gap between pings or samples
    pixel_m: float  # width of an image column; column 0 begins at nadir
    image: bytes  # grey JPEG; rows run evenly from the first knot to the last
    hidden: list[tuple[int, float, float]] = []  # deep shadows: interval, and ground range from, to

    # Rocks and the like, for aligning passes: how far down the image (0 to 1), range, strength.
    highlights: list[tuple[float, float, float]] = []


class Stretch(msgspec.Struct, frozen=True):
    """The part of a straight run that lies in one window.

    Knots are evenly spaced, about a metre apart. Where the run goes on into the next window, the
    last knot has the time of that window's first.
    """

    track: Track
    altitude_m: list[float]  # at each knot
    layback_m: float | None  # as set for the run, or else as recorded; None if unknown
    swaths: list[Swath]
    restarted: bool = False  # the ping counter began again here, so a new pass does too


class Detection(msgspec.Struct, frozen=True, kw_only=True):
    """A box that survived suppression within its tile.

    Tiles overlap, so neighbouring windows may both hold one object, or pieces of a long one.
    """

    id: str
    label: str
    confidence: float
    weak: bool = False  # below the label's threshold: it can only support other looks
    vessel: str
    side: Literal["port", "starboard"]
    frequency_khz: float
    time_us: int  # when it was abeam
    ping: int
    latitude: float
    longitude: float
    heading_deg: float
    crab_deg: float = 0.0  # heading less course: a current, or a compass error
    ground_range_m: float
    slant_range_m: float
    altitude_m: float
    along_m: float  # the box
    across_m: float
    length_m: float  # the echo, along its own axes
    width_m: float
    shadow_m: float | None = None
    height_m: float | None = None
    cut: bool = False  # the box touches an end of its tile


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """All that one window of one vessel's pings showed. A newer version replaces an older."""

    vessel: str
    window: int
    first_us: int  # the times of the first and last ping that the window owns
    last_us: int
    pings: int  # distinct pings owned, used or not
    rejected: dict[str, int]  # of those, the unused, by reason
    notes: dict[str, int]  # what was mended on the way, such as dropped fixes
    path: Track  # a knot each second that has a position, turns and stops included
    stretches: list[Stretch]
    detections: list[Detection]

    def split_images(self) -> tuple["Evidence", list[bytes]]:
        """The small facts that fusion needs, and the images that only pictures need."""
        images = [swath.image for stretch in self.stretches for swath in stretch.swaths]
        return self.with_images([b""] * len(images)), images

    def with_images(self, images: list[bytes]) -> "Evidence":
        remaining = iter(images)
        stretches = [
            replace(stretch, swaths=[replace(s, image=next(remaining)) for s in stretch.swaths])
            for stretch in self.stretches
        ]
        return replace(self, stretches=stretches)
