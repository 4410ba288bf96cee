"""A window's pings become tiles, and every ping that the window owns is used or counted."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import cv2
import numpy as np

from ...schemas.cards import ModelCard
from ...schemas.evidence import Evidence, Stretch, Track
from ...schemas.settings import Settings
from .runs import Pings, gather, split_runs
from .straights import Straight, survey_straight
from .tiles import Tile, cut_channel
from .track import REASONS, Course, median, smooth_course
from .windows import BLOCK_US, PingWindow

_OWNED_S = BLOCK_US / 1e6
_KNOT_M = 1.0
_MIN_STRAIGHT_M = 2.0  # shorter than this, a tile cannot hold a body and some bed about it


@dataclass(frozen=True)
class TiledWindow:
    evidence: Evidence  # whole but for its detections
    tiles: list[Tile]


def assemble_tiles(window: PingWindow, settings: Settings, card: ModelCard) -> TiledWindow:
    pings = gather(window)
    if settings.layback_m is not None:
        pings.columns["layback_m"] = np.full(len(pings), settings.layback_m)
    work = _Assembly(window.owned_us, card)
    owned_us = pings["time_us"][work.owned(pings)]
    audible = (pings["port_count"] > 0) | (pings["starboard_count"] > 0)
    work.rejected["no usable samples"] += int((work.owned(pings) & ~audible).sum())
    if audible.any():
        for run, restarted in split_runs(pings if audible.all() else pings.select(audible)):
            if work.owned(run).any():
                work.add_run(run, smooth_course(run, settings), restarted)
    time_us, latitude, longitude, heading = [
        list(values) for values in zip(*sorted(work.path), strict=True)
    ] or [[], [], [], []]
    evidence = Evidence(
        vessel=window.vessel,
        window=window.index,
        first_us=int(owned_us.min()),
        last_us=int(owned_us.max()),
        pings=len(owned_us),
        rejected=dict(+work.rejected),
        notes=dict(+work.notes),
        path=Track(time_us, latitude, longitude, heading),
        stretches=work.stretches,
        detections=[],
    )
    return TiledWindow(evidence, work.tiles)


@dataclass
class _Assembly:
    owned_us: tuple[int, int]
    card: ModelCard
    rejected: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    path: list[tuple] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)

    def owned(self, pings: Pings) -> np.ndarray:
        return (pings["time_us"] >= self.owned_us[0]) & (pings["time_us"] < self.owned_us[1])

    def add_run(self, run: Pings, course: Course | None, restarted: bool) -> None:
        owned, time = self.owned(run), run["time_s"]
        if course is None:
            self.rejected["no position"] += int(owned.sum())
            return
        self.notes["fixes dropped"] += int(
            ((course.dropped_s >= 0) & (course.dropped_s < _OWNED_S)).sum()
        )
        knots = course.time_s[course.located]
        knots = knots[(knots % 1 == 0) & (knots >= 0) & (knots < _OWNED_S)]
        track = self._track(course, knots)
        self.path += zip(
            track.time_us, track.latitude, track.longitude, track.heading_deg, strict=True
        )

        state = course.state[np.searchsorted(course.time_s, time[owned], "right") - 1]
        for reason, count in zip(REASONS[1:], np.bincount(state)[1:].tolist(), strict=False):
            self.rejected[reason] += count
        for start_s, end_s in course.straight_spans():
            rows = slice(*np.searchsorted(time, [start_s, end_s]))
            if count := int(owned[rows].sum()):
                span = max(start_s, time[0]), min(end_s, time[-1])
                begins = restarted and span[0] == time[0] >= 0
                try:
                    reason = self._add_straight(run.select(rows), course, *span, bool(begins))
                except (ArithmeticError, LookupError, ValueError, cv2.error):
                    # Else a live survey would meet these pings again at every restart.
                    logging.getLogger(__name__).exception(
                        "Pings near %d were not tiled", self.owned_us[0]
                    )
                    reason = "could not be tiled"
                if reason:
                    self.rejected[reason] += count

    def _add_straight(
        self, pings: Pings, course: Course, start_s: float, end_s: float, restarted: bool
    ) -> str:
        """Gives the reason if the straight's pings cannot be used."""
        own_s = np.clip([start_s, end_s], 0, _OWNED_S)
        start_m, end_m, first_m, last_m = course.along_at(np.array([start_s, end_s, *own_s]))
        if end_m - start_m < _MIN_STRAIGHT_M or last_m - first_m < 0.01:
            return "straight too short"
        straight = survey_straight(pings, course, start_m, end_m)
        if not straight.channels:
            return "straight too short"
        if not np.isfinite(straight.altitude_m).all():
            return "no bottom found"
        knots_m = np.linspace(first_m, last_m, max(round((last_m - first_m) / _KNOT_M), 1) + 1)
        cuts = [cut_channel(straight, c, knots_m, self.card.scales) for c in straight.channels]
        swaths = [swath for swath, _ in cuts]
        knots_s = course.time_at(knots_m)
        knots_s[[0, -1]] = own_s
        altitude = straight.altitude_at(knots_m).round(2).tolist()
        owned = self.owned(pings)
        layback = pings["layback_m"][owned & np.isfinite(pings["layback_m"])]
        recorded = round(median(layback), 2) if len(layback) else None
        self.stretches.append(
            Stretch(self._track(course, knots_s), altitude, recorded, swaths, restarted)
        )
        self.tiles += [tile for _, tiles in cuts for tile in tiles]
        self.notes["pings with altitude from the echoes"] += _from_echoes(straight, owned)
        return "" if any(s.far_m != s.near_m for s in swaths) else "no usable echo"

    def _track(self, course: Course, time_s: np.ndarray) -> Track:
        point, heading = course.pose_at(time_s)
        latitude, longitude = course.plane.degrees(point)
        return Track(
            (np.rint(time_s * 1e6).astype(np.int64) + self.owned_us[0]).tolist(),
            latitude.round(9).tolist(),
            longitude.round(9).tolist(),
            (np.degrees(heading) % 360).round(3).tolist(),
        )


def _from_echoes(straight: Straight, owned: np.ndarray) -> int:
    along = straight.course.along_at(straight.pings["time_s"][owned])
    return int((np.interp(along, straight.rows_m, straight.from_echoes) > 0.5).sum())
