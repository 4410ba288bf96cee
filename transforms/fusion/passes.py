"""Chains one vessel's stretches into passes."""

import hashlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import astuple, replace

from ...schemas.evidence import Detection, Evidence, Stretch, Track
from ..sonar.windows import BLOCK_US

MAX_GAP_US = 10_000_000  # a line that goes on after a shorter dropout is still one pass
GAP_WINDOWS = MAX_GAP_US // BLOCK_US + 2  # no pass goes on in a window further away
MAX_SWING_DEG = 60.0  # between any two headings of a pass
MAX_FOUND_LAYBACK_M = 100.0
LEAD_IN_WINDOWS = 300  # how far back the boat's path is followed to find a towed fish
_PATH_GAP_US = 30_000_000
_MAX_SPEED_MPS = 30.0
_METRES_A_DEGREE = 111_200.0


class End(msgspec.Struct, frozen=True, array_like=True):
    """Where a pass has got to."""

    pass_id: str
    time_us: int
    latitude: float
    longitude: float
    heading_deg: float
    left_deg: float  # how far the pass has ever headed to either side of that
    right_deg: float


class Leg(msgspec.Struct, frozen=True):
    window: int
    stretch: Stretch
    detections: list[Detection]
    end: End


class Run(msgspec.Struct, frozen=True):
    """A pass as navigated, or a part of one."""

    id: str
    vessel: str
    legs: list[Leg]
    lead_in: list[tuple[float, float]]  # the boat's earlier positions, latest first


def newest(evidence: Iterable[Evidence]) -> list[Evidence]:
    """The fullest version of each window, by vessel and time, without its images."""
    facts = [found.split_images()[0] for found in evidence]
    facts.reverse()  # of equals, the later one stands
    facts.sort(key=lambda e: (e.vessel, e.window, -e.pings))
    kept: list[Evidence] = []
    for _, versions in groupby(facts, lambda e: (e.vessel, e.window)):
        apart: list[Evidence] = []
        for e in versions:
            if all(e.last_us < other.first_us or e.first_us > other.last_us for other in apart):
                apart.append(e)
        kept += sorted(apart, key=lambda e: e.first_us)
    return kept


def chain(
    evidence: Iterable[Evidence],
    ends: Sequence[End] = (),
    paths: Sequence[Track] = (),
) -> Iterator[Run]:
    """The passes in evidence that is sorted by vessel and time, each as soon as it is over.

    To take up one vessel's chain in the middle, give the `ends` and `paths` that came before.
    """
    for vessel, windows in groupby(evidence, lambda e: e.vessel):
        tips = {end.pass_id: end for end in ends}
        recent = deque(paths, LEAD_IN_WINDOWS)
        runs: dict[str, Run] = {}
        for found in windows:
            recent.append(found.path)
            for stretch, detections in _with_detections(found):
                stretch, end = _link(vessel, stretch, tips.values())
                tips[end.pass_id] = end
                if end.pass_id not in runs:
                    length_m = stretch.layback_m
                    length_m = MAX_FOUND_LAYBACK_M if length_m is None else length_m
                    lead_in = _lead_in(stretch.track, recent, 1.2 * length_m + 10 * (length_m > 0))
                    runs[end.pass_id] = Run(end.pass_id, vessel, [], lead_in)
                runs[end.pass_id].legs.append(Leg(found.window, stretch, detections, end))
            for key in [k for k, tip in tips.items() if tip.time_us < found.first_us - MAX_GAP_US]:
                del tips[key]
                if key in runs:
                    yield runs.pop(key)
        yield from runs.values()


def skeleton(evidence: Evidence) -> Evidence:
    """No more than `chain` needs to name the passes and find their ends."""

    def ends(track: Track) -> Track:
        return Track(*(knots[:: max(len(knots) - 1, 1)] for knots in astuple(track)))

    stretches = [
        replace(stretch, track=ends(stretch.track), altitude_m=[], swaths=[])
        for stretch in evidence.stretches
    ]
    return replace(evidence, path=Track([], [], [], []), stretches=stretches, detections=[])


def _with_detections(evidence: Evidence) -> list[tuple[Stretch, list[Detection]]]:
    stretches = [s for s in evidence.stretches if len(s.track.time_us) > 1]
    if len(stretches) < 2:
        return [(stretch, evidence.detections) for stretch in stretches]
    stretches.sort(key=lambda s: (s.track.time_us[0], s.track.latitude[0]))
    owned: list[list[Detection]] = [[] for _ in stretches]
    for detection in evidence.detections:
        misfits = [_misfit(detection, stretch.track) for stretch in stretches]
        owned[misfits.index(min(misfits))].append(detection)
    return list(zip(stretches, owned, strict=True))


def _misfit(detection: Detection, track: Track) -> float:
    """Seconds plus metres by which a detection is not abeam of a track."""
    knot = min(range(len(track.time_us)), key=lambda k: abs(track.time_us[k] - detection.time_us))
    step = _step(
        track.latitude[knot], track.longitude[knot], detection.latitude, detection.longitude
    )
    late_s = abs(track.time_us[knot] - detection.time_us) / 1e6
    return late_s + abs(abs(step) - detection.ground_range_m)


def _link(vessel: str, stretch: Stretch, tips: Iterable[End]) -> tuple[Stretch, End]:
    track = stretch.track
    fits = [(*fit, tip) for tip in tips if (fit := _continues(tip, track))]
    if fits and not stretch.restarted:
        _, left, right, tip = min(fits, key=lambda fit: (fit[0], fit[3].pass_id))
        pass_id = tip.pass_id
        if tip.time_us == track.time_us[0]:
            # Each window smooths for itself. One shared knot leaves no sliver between them.
            joined = Track(
                track.time_us,
                [tip.latitude, *track.latitude[1:]],
                [tip.longitude, *track.longitude[1:]],
                [tip.heading_deg, *track.heading_deg[1:]],
            )
            stretch = replace(stretch, track=joined)
    else:
        start = f"{vessel} {track.time_us[0]} {track.latitude[0]:.4f} {track.longitude[0]:.4f}"
        pass_id, left, right = pass_name(digest(start, 6)), 0.0, 0.0
    last = (track.time_us[-1], track.latitude[-1], track.longitude[-1], track.heading_deg[-1])
    return stretch, End(pass_id, *last, left, right)


def _continues(tip: End, track: Track) -> tuple[float, float, float] | None:
    """If a track goes on from a tip: how far off it starts, and the swing to each side."""
    gap_us = track.time_us[0] - tip.time_us
    if not 0 <= gap_us <= MAX_GAP_US:
        return None
    step = _step(tip.latitude, tip.longitude, track.latitude[0], track.longitude[0])
    if abs(step) > 3:
        course = _step(
            track.latitude[0], track.longitude[0], track.latitude[-1], track.longitude[-1]
        )
        ahead = step * course.conjugate() / max(abs(course), 1e-9)
        if abs(ahead.imag) > 3 + 0.3 * ahead.real or abs(step) > 5 + _MAX_SPEED_MPS * gap_us / 1e6:
            return None
    turn = (track.heading_deg[-1] - tip.heading_deg + 180) % 360 - 180
    left, right = max(tip.left_deg + turn, 0.0), max(tip.right_deg - turn, 0.0)
    if left + right > MAX_SWING_DEG:
        return None
    return abs(step), round(left, 3), round(right, 3)


def _lead_in(track: Track, paths: Sequence[Track], length_m: float) -> list[tuple[float, float]]:
    """The unbroken path before a track, in steps long enough that a stop adds no distance."""
    time_us, here = track.time_us[0], (track.latitude[0], track.longitude[0])
    found: list[tuple[float, float]] = []
    for path in reversed(paths):
        for k in reversed(range(len(path.time_us))):
            gap_us = time_us - path.time_us[k]
            if gap_us <= 0:
                continue
            there = (path.latitude[k], path.longitude[k])
            step_m = abs(_step(*here, *there))
            if length_m <= 0 or gap_us > _PATH_GAP_US or step_m > 5 + _MAX_SPEED_MPS * gap_us / 1e6:
                return found
            time_us = path.time_us[k]
            if step_m >= 1:
                found.append(here := there)
                length_m -= step_m
    return found


def _step(latitude: float, longitude: float, to_latitude: float, to_longitude: float) -> complex:
    """A short step, good to one part in a hundred and far quicker than arrays."""
    east = ((to_longitude - longitude + 180) % 360 - 180) * math.cos(math.radians(latitude))
    return complex(to_latitude - latitude, east) * _METRES_A_DEGREE


def digest(text: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())


def pass_name(number: int) -> str:
    return f"p{number:012x}"


def pass_number(pass_id: str) -> int:
    """The id of a pass in the form that arrays hold."""
    return int(pass_id[1:], 16)
