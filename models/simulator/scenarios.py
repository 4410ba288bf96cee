"""Named surveys. Each is a function of a seed; `dataclasses.replace` varies the rest."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, dist, hypot, pi

import numpy as np
from numpy.random import Generator

from .bed import Bed, log_uniform
from .route import Place, ahead, bearing_of, lawnmower
from .scene import Scene, Thing, random_clutter
from .survey import Boat, Navigation, Sonar, Survey

_REFERENCE_LINE_M = 200.0
_REFERENCE_TARGETS = ("body", "cylinder", "body", "cone", "block", "body", "sphere")
_SMALL_SONAR = Sonar(samples=512, ping_hz=20)


def _target(rng: Generator, kind: str, place: Place, strength: float = 2.5) -> Thing:
    return Thing(kind, *place, rng.uniform(0, 360), int(rng.integers(2**31)), strength=strength)


def _during(survey: Survey, line: int, thing: Thing) -> Thing:
    """The thing, there only while one line is run."""
    since, until = survey.line_times_s[line].tolist()
    return replace(thing, present_s=(since, until))


def _abeam(survey: Survey, line: int, share: float, starboard_m: float) -> Place:
    ends = survey.lines[line]
    middle = ahead(ends[0], bearing_of(ends), share * dist(*ends))
    return ahead(middle, bearing_of(ends) + pi / 2, starboard_m)


def _decoy(rng: Generator, survey: Survey, line: int, place: Place) -> Thing:
    """Fish that happen to lie like a body as one line goes by."""
    return _during(survey, line, replace(_target(rng, "fish", place, 3), looks_like="body"))


def _strewn(rng: Generator, survey: Survey, line: int, count: int, half_m: float) -> list[Thing]:
    """Clutter to either side of a line."""
    places = [
        _abeam(survey, line, rng.random(), rng.uniform(-half_m, half_m)) for _ in range(count)
    ]
    things = [random_clutter(rng, *place) for place in places]
    return [_during(survey, line, thing) if thing.kind == "fish" else thing for thing in things]


def _furnished(survey: Survey, planted: list[Thing], clutter: list[Thing], bed: Bed) -> Survey:
    """The survey with its scene. Clutter that would lie on a planted object is left out."""
    near = Scene(tuple(planted)).near
    clear = [thing for thing in clutter if not near(thing.east_m, thing.north_m, thing.radius_m)]
    return replace(survey, scene=Scene((*planted, *clear), bed))


def _crossed(length_m: float, heading_deg: float) -> tuple:
    """Two lines out and back on either side of the origin, and two more across them."""
    return lawnmower(2, length_m, 12, heading_deg) + lawnmower(2, length_m, 12, heading_deg + 90)


def demo(seed: int = 0) -> Survey:
    """Four short passes round a body, with rocks, and a body-like fish that only one pass sees."""
    rng = np.random.default_rng(seed)
    survey = Survey(
        scene=Scene(),
        lines=_crossed(44, 20),
        sonar=Sonar(samples=1024, ping_hz=25),
        boat=Boat(speed_mps=1.2),
        navigation=Navigation(drift_m=0.3, pass_offset_m=0.3),
        seed=seed,
    )
    body = Thing("body", 1.0, -0.5, heading_deg=65, seed=4 + seed, strength=3)
    fish = Thing("fish", *_abeam(survey, 0, 0.75, 7), 10, 9 + seed, strength=3, looks_like="body")
    clutter = [thing for line in range(4) for thing in _strewn(rng, survey, line, 12, 14)]
    clutter = [thing for thing in clutter if hypot(thing.east_m, thing.north_m) > 4]
    return _furnished(survey, [body, _during(survey, 0, fish)], clutter, Bed(seed))


def reference(seed: int = 0, duration_s: float = 3600.0, range_m: float = 15.0) -> Survey:
    """Lawn-mower lines at 1 m/s, 50 pings a second, 2 x 2048 samples, with targets and clutter.

    A longer survey begins as a shorter one does. Another range scales the spacing and altitude.
    """
    scale = range_m / 15
    count, spacing_m = ceil(duration_s / _REFERENCE_LINE_M) + 1, 12 * scale
    survey = Survey(
        scene=Scene(),
        lines=lawnmower(count, _REFERENCE_LINE_M, spacing_m, 0, ((count - 1) * spacing_m / 2, 0)),
        sonar=Sonar(range_m=range_m),
        boat=Boat(altitude_m=2.5 * scale, turn_radius_m=6 * scale),
        duration_s=duration_s,
        seed=seed,
    )
    planted, clutter = [], []
    for line in range(count):
        rng = np.random.default_rng((seed, line))
        for i, share in enumerate((rng.uniform(0.08, 0.25), rng.uniform(0.55, 0.9))):
            kind = _REFERENCE_TARGETS[(2 * line + i) % len(_REFERENCE_TARGETS)]
            aside_m = (-1) ** line * rng.uniform(3, 9) * scale
            planted.append(_target(rng, kind, _abeam(survey, line, share, aside_m)))
        if line % 3 == 1:
            planted.append(_decoy(rng, survey, line, _abeam(survey, line, 0.4, 7 * scale)))
        clutter += _strewn(rng, survey, line, round(50 * scale), 12 * scale)
    return _furnished(survey, planted, clutter, Bed(seed))


def hard(seed: int = 0) -> Survey:
    """Four passes over stony ground with a plain GPS. The body is faint, and decoys are not."""
    rng = np.random.default_rng(seed)
    survey = Survey(
        scene=Scene(),
        lines=_crossed(40, rng.uniform(0, 360)),
        sonar=_SMALL_SONAR,
        boat=Boat(speed_mps=1.25, altitude_m=rng.uniform(2, 3.2), yaw_deg=0.8),
        navigation=Navigation(drift_m=0.5, pass_offset_m=1.2, compass_deg=1.5),
        seed=seed,
    )
    place = ahead((0, 0), rng.uniform(0, 2 * pi), rng.uniform(0, 6))
    planted = [_target(rng, "body", place, log_uniform(rng, 0.7, 2.5))]
    for line in rng.integers(0, 4, 20).tolist():
        aside_m = rng.choice([-1, 1]) * rng.uniform(4, 10)
        place = _abeam(survey, line, rng.uniform(0.2, 0.8), aside_m)
        if len(planted) < 4 and all(dist(place, (t.east_m, t.north_m)) > 6 for t in planted):
            planted.append(_decoy(rng, survey, line, place))
    clutter = [thing for line in range(4) for thing in _strewn(rng, survey, line, 22, 14)]
    bed = Bed(seed, mottle_db=2, pebble_m=0.05, ripple_m=rng.uniform(0, 0.012))
    return _furnished(survey, planted, clutter, bed)


def repeated(seed: int = 0, passes: int = 100) -> Survey:
    """Pass after pass by one body, each on a new heading."""
    rng = np.random.default_rng(seed)
    headings = rng.uniform(0, 360, passes)
    centres = [ahead((0, 0), np.radians(h + 90), rng.uniform(4, 10)) for h in headings]
    lines = tuple(lawnmower(1, 30, 0, h, c)[0] for h, c in zip(headings, centres, strict=True))
    survey = Survey(
        scene=Scene(), lines=lines, sonar=_SMALL_SONAR, boat=Boat(speed_mps=1.25), seed=seed
    )
    clutter = [
        random_clutter(rng, rng.uniform(-20, 20), rng.uniform(-20, 20), "rock") for _ in range(40)
    ]
    return _furnished(survey, [_target(rng, "body", (0, 0), 3)], clutter, Bed(seed))


def wreck(seed: int = 0) -> Survey:
    """A towed sonar at 50 m range, passing a wreck on either hand."""
    rng = np.random.default_rng(seed)
    survey = Survey(
        scene=Scene(),
        lines=lawnmower(2, 160, 50, rng.uniform(0, 360)),
        sonar=Sonar(range_m=50, samples=1024, ping_hz=12.5, frequencies_khz=(450,), pulse_m=0.1),
        boat=Boat(speed_mps=1.8, altitude_m=9, turn_radius_m=25, layback_m=20),
        seed=seed,
    )
    clutter = [thing for line in range(2) for thing in _strewn(rng, survey, line, 80, 48)]
    bed = Bed(seed, mottle_m=15, ripple_m=0.015, ripple_length_m=1.2)
    return _furnished(survey, [_target(rng, "wreck", (0, 0), 1.2)], clutter, bed)


SCENARIOS: dict[str, Callable[..., Survey]] = {
    scenario.__name__: scenario for scenario in (demo, reference, hard, repeated, wreck)
}
