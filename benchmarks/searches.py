"""How well the map serves a search, on simulated pings through the real tiler and detector.

    python -m benchmarks.searches [--only ranking|layback|pod] [--searches 100] [--first-seed 0]

Fusion's constants were chosen on seeds from 1000 up.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from math import dist

import cv2
import numpy as np
import typer
from swathmap.models.detector import load_detector
from swathmap.models.simulator import (
    EXACT,
    Boat,
    Navigation,
    Scene,
    Sonar,
    Survey,
    Thing,
    lawnmower,
    simulate,
)
from swathmap.models.simulator.bed import Bed, log_uniform
from swathmap.models.simulator.route import ahead
from swathmap.models.simulator.scenarios import hard
from swathmap.models.simulator.scene import random_clutter
from swathmap.schemas.cards import ModelCard
from swathmap.schemas.evidence import Detection, Evidence
from swathmap.schemas.maps import SurveyMap
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion import earth
from swathmap.transforms.fusion.cells import cell_array
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.sonar.observe import observe
from swathmap.transforms.sonar.windows import cut_windows

from .common import print_table, tell

GPS_OFFSET_M = 2.0  # each pass's, as a standard deviation east and north
LAYBACKS_M = (0, 5, 10, 15, 20, 25, 30)
SAME_OBJECT_M = 1.5
LEAST_IN_BAND = 30


class Part(StrEnum):
    ranking = "ranking"
    layback = "layback"
    pod = "pod"


def evidence_of(survey: Survey, model: str) -> list[Evidence]:
    detector, windows = load_detector(model), cut_windows(survey.vessel, simulate(survey))
    return [observe(window, detector, Settings()).split_images()[0] for window in windows]


def off_target_m(survey: Survey, latitude: float, longitude: float) -> np.ndarray:
    """East and north of the first thing in the scene."""
    target = survey.scene.things[0]
    place = survey.to_local(np.array([latitude]), np.array([longitude]))
    return np.ravel(place) - (target.east_m, target.north_m)


def line_of(survey: Survey, time_us: int) -> int:
    middles_s = survey.line_times_s.mean(axis=1)
    return int(abs(middles_s - (time_us - survey.start_us) / 1e6).argmin())


def shows_target(survey: Survey, box: Detection) -> bool:
    """By where the sonar truly was, whatever the GPS said."""
    east, north, heading, _ = survey.pose(np.array([(box.time_us - survey.start_us) / 1e6]))
    beam = heading[0] + np.pi / 2 * (1 if box.side == "starboard" else -1)
    target = survey.scene.things[0]
    place = ahead((east[0], north[0]), beam, box.ground_range_m)
    return dist(place, (target.east_m, target.north_m)) < SAME_OBJECT_M


def hard_search(seed: int) -> Survey:
    survey = hard(seed)
    return replace(survey, navigation=replace(survey.navigation, pass_offset_m=GPS_OFFSET_M))


def judge(survey: Survey, evidence: list[Evidence], card: ModelCard) -> Iterator[tuple]:
    """For each method's first choice: is it the target, how far off is it, and its radius.

    A contact is the target if most of its confidence comes from detections of the target.
    """
    raw = [d for e in evidence for d in e.detections]
    errors_m = {d.id: off_target_m(survey, d.latitude, d.longitude) for d in raw}
    on_target = {d.id for d in raw if shows_target(survey, d)}

    def first_contact(found: SurveyMap) -> tuple:
        if not found.contacts:
            return False, np.nan, np.nan
        top = found.contacts[0]
        error_m = np.hypot(*off_target_m(survey, top.latitude, top.longitude))
        support = sum(look.confidence for look in top.looks if look.detection_id in on_target)
        return support > top.confidence * top.passes_looked / 2, error_m, top.radius_m

    for line in range(len(survey.lines)):
        alone = [e for e in evidence if line_of(survey, e.first_us) == line]
        yield "One pass alone", *first_contact(fuse(alone, Settings(), card))

    # The paper's map: each pass's boxes where its GPS put them, averaged. Dive on the hottest.
    cells = cell_array(fuse(evidence, Settings(align=False, gps_error_m=0), card).cells)
    hottest = cells["h3"][cells["confidence"].argmax(keepdims=True)]
    error_m = off_target_m(survey, *earth.to_degrees(earth.centres(hottest)[0]))
    strong = [d for d in raw if not d.weak]
    cause = min(strong, key=lambda d: dist(errors_m[d.id], error_m), default=None)
    yield "Plain mean of four", bool(cause and cause.id in on_target), np.hypot(*error_m), np.nan

    yield "Fused, without alignment", *first_contact(fuse(evidence, Settings(align=False), card))
    yield "Fused (default)", *first_contact(fuse(evidence, Settings(), card))


def ranking(seeds: range, model: str) -> None:
    card = load_detector(model).card
    outcomes: dict[str, list] = {}
    unseen = invented = 0
    for seed in seeds:
        survey = hard_search(seed)
        evidence = evidence_of(survey, model)
        for method, *outcome in judge(survey, evidence, card):
            outcomes.setdefault(method, []).append(outcome)
        found = fuse(evidence, Settings(), card)
        invented += any(p.layback_m for p in found.passes)
        boxes = (d for e in evidence for d in e.detections if not d.weak)
        unseen += not any(shows_target(survey, box) for box in boxes)
    rows = []
    for method, found in outcomes.items():
        first, error_m, radius_m = np.array(found, float).T
        error_m, radius_m = error_m[first > 0], radius_m[first > 0]
        held = f"{np.mean(error_m <= radius_m):.0%} (median {np.median(radius_m):.1f} m)"
        share = f"{first.sum():.0f} of {len(first)}"
        rows.append([method, share, f"{np.median(error_m):.2f} m", "" if "nan" in held else held])
    print_table(["Method", "Target first", "Median error", "`radius_m` holds it"], rows)
    print(
        f"\nNo pass detected the target in {unseen}. A layback was wrongly applied in {invented}.\n"
    )


def towed(seed: int, layback_m: float, rocks: int, lines: int) -> Survey:
    """Lines out and back past a body, long enough for the fish to settle."""
    rng = np.random.default_rng((seed, round(layback_m)))
    length_m, heading_deg = 2 * layback_m + 36, rng.uniform(0, 360)
    body = Thing("body", *rng.uniform(-1.5, 1.5, 2), rng.uniform(0, 360), seed, strength=2.5)
    places = rng.uniform(-length_m / 2, length_m / 2, (round(rocks * length_m**2 / 1e4), 2))
    clutter = [random_clutter(rng, *p, "rock") for p in places.tolist() if np.hypot(*p) > 6]
    pattern = [lawnmower(2, length_m, 14, heading_deg + turn) for turn in (0, 90)]
    return Survey(
        scene=Scene((body, *clutter), Bed(seed)),
        lines=(pattern[0] + pattern[1])[:lines],
        sonar=Sonar(samples=512, ping_hz=20),
        boat=Boat(speed_mps=1.25, layback_m=layback_m),
        navigation=Navigation(logs_layback=False),
        seed=seed,
    )


def layback(seeds: range, model: str) -> None:
    card = load_detector(model).card
    scenes = {"Two passes, bare bed": (0, 2), "Four passes, rocks": (150, 4)}
    rows = []
    for layback_m in LAYBACKS_M:
        row = [f"{layback_m} m"]
        for rocks, lines in scenes.values():
            good, found_m = 0, []
            for seed in seeds:
                survey = towed(seed, layback_m, rocks, lines)
                found = fuse(evidence_of(survey, model), Settings(), card)
                good += once_in_place(survey, found)
                found_m.append(found.passes[0].layback_m)
            row.append(f"{good} of {len(seeds)} (found {min(found_m):g} to {max(found_m):g} m)")
        rows.append(row)
    print_table(["Unrecorded layback", *scenes], rows)
    print("\nCounted: the body is one contact within 2 m, and no pass shows it anywhere else.\n")


def once_in_place(survey: Survey, found: SurveyMap) -> bool:
    """Whether a contact within 2 m holds every detection made as the body was abeam."""
    near = [
        contact
        for contact in found.contacts
        if np.hypot(*off_target_m(survey, contact.latitude, contact.longitude)) <= 2
    ]
    held = {look.detection_id for contact in near for look in contact.looks}
    boxes = (placed.detection for placed in found.detections if not placed.detection.weak)
    return len(near) == 1 and all(box.id in held for box in boxes if shows_target(survey, box))


def field_of_bodies(seed: int) -> Survey:
    """Faint and bright bodies at every range, under a sonar, height and bed drawn by the seed.

    Of every four fields, one is passed again the same way, and one the other way.
    """
    rng = np.random.default_rng(seed)
    range_m = float(rng.choice([15, 15, 25, 35]))
    aside_m = np.arange(-range_m, range_m, 7.5)
    things = [
        Thing(
            "body",
            float(east_m + rng.uniform(0, 7.5)),
            float(north_m + 2.75 * (column % 2)),
            rng.uniform(0, 360),
            int(rng.integers(200)),
            strength=log_uniform(rng, 0.7, 3),
        )
        for north_m in np.arange(-27, 25, 5.5)
        for column, east_m in enumerate(aside_m)
    ]
    line, back = ((0.0, -35.0), (0.0, 35.0)), ((range_m, 35.0), (range_m, -35.0))
    again = ((-range_m / 4, -35.0), (-range_m / 4, 35.0))
    return Survey(
        scene=Scene(tuple(things), Bed(seed, mottle_db=2, pebble_m=rng.uniform(0, 0.05))),
        lines=(line, *[(), (), (back,), (again,)][seed % 4]),
        sonar=Sonar(range_m=range_m, samples=512, ping_hz=float(rng.choice([10, 15, 20, 30]))),
        boat=Boat(speed_mps=1.25, altitude_m=range_m * log_uniform(rng, 0.06, 0.3)),
        navigation=EXACT,
        seed=seed,
    )


def trials(survey: Survey, evidence: list[Evidence], card: ModelCard) -> Iterator[tuple]:
    """For each body on searched ground: modelled POD, hit or miss, passes, range in altitudes."""
    found = fuse(evidence, Settings(), card)
    cells = {row["h3"]: row for row in found.cells.to_pylist() if row["searched"]}
    boxes = [p.detection for p in found.detections if not p.detection.weak]
    hits = earth.points_of(boxes)
    things = survey.scene.things
    places = np.array([(thing.east_m, thing.north_m) for thing in things])
    for thing, point in zip(things, earth.to_points(*survey.to_geographic(*places.T)), strict=True):
        if cell := cells.get(int(earth.cells_at(point[None], 14)[0])):
            hit = bool((earth.distances(point, hits) < 1.5).any())
            altitudes = abs(thing.east_m) / survey.boat.altitude_m
            yield cell["pod"], hit, len(survey.lines), cell["passes_looked"], altitudes


def pod(seeds: range, model: str) -> None:
    card, found = load_detector(model).card, []
    for survey in map(field_of_bodies, seeds):
        found += trials(survey, evidence_of(survey, model), card)
    chance, hit, lines, looked, altitudes = np.array(found).T
    bands = {
        f"POD {low} to {high}": (chance >= low) & (chance < high)
        for low, high in ((0, 0.5), (0.5, 0.7), (0.7, 0.8), (0.8, 0.9), (0.9, 1))
    }
    bands |= {
        f"One pass, range {low} to {high} altitudes": (altitudes >= low)
        & (altitudes < high)
        & (lines == 1)
        for low, high in ((0, 2), (2, 4), (4, 7), (7, 20))
    }
    bands["Two passes"] = looked == 2
    rows = [
        [name, rows.sum(), f"{chance[rows].mean():.2f}", f"{hit[rows].mean():.2f}"]
        for name, rows in bands.items()
        if rows.sum() >= LEAST_IN_BAND
    ]
    print_table(["Band", "Bodies", "Modelled POD", "Hit rate"], rows)
    print(f"\nBands of fewer than {LEAST_IN_BAND} bodies are left out.")


def main(
    only: Part | None = None, searches: int = 100, first_seed: int = 0, model: str = "bundled"
) -> None:
    cv2.setNumThreads(1)
    counts = {Part.ranking: searches, Part.layback: searches // 30, Part.pod: searches * 2 // 5}
    for part, run in ((Part.ranking, ranking), (Part.layback, layback), (Part.pod, pod)):
        if only in (None, part):
            tell(f"Simulating searches for {part}")
            run(range(first_seed, first_seed + max(counts[part], 1)), model)


if __name__ == "__main__":
    typer.run(main)
