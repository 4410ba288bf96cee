"""Follows passes as their windows arrive: joins, places and aligns them a little at a time."""

import math
from collections import Counter
from itertools import groupby

import msgspec
import numpy as np
from msgspec.structs import replace

from ...schemas.evidence import Evidence, Track
from ...transforms.fusion.alignment import OUTING_GAP_US, align
from ...transforms.fusion.arrays import distinct, unpack
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.landmarks import outline
from ...transforms.fusion.looks import LOOK, bin_looks
from ...transforms.fusion.passes import (
    GAP_WINDOWS,
    LEAD_IN_WINDOWS,
    MAX_GAP_US,
    End,
    Run,
    chain,
)
from ...transforms.fusion.placing import MAX_AVERAGED, Shift, Sighting, place
from ...transforms.sonar.windows import BLOCK_US
from .mapstore import decode_piece, decode_shift
from .mapstore_writing import IN_LIST, listed, write_pass, write_pieces
from .store import Store

_CATCH_UP_WINDOWS = 24  # older windows that are placed again with each new one
_ALIGNED_WINDOWS = 60  # of one pass, in one live alignment
_NEIGHBOURS = 5
_WORTH_MOVING_M = 0.4
_NEW_LAYBACK_M = 3.0  # a smaller change is applied to nearby passes only

_MARK_STALE = "INSERT OR IGNORE INTO map_stale SELECT vessel, window FROM map_pieces"

_end = msgspec.msgpack.Decoder(End).decode


class LivePasses:
    """One step's work. Windows whose place on the map is out of date wait in `map_stale`."""

    def __init__(self, store: Store, labels: Labels) -> None:
        self._store, self._db, self._settings = store, store.db, store.settings
        self._labels = labels
        self._looks: list[bytes] = []
        self._sightings: list[Sighting] = []

    def advance(self, evidence: Evidence) -> tuple[np.ndarray, list[Sighting]]:
        """Maps a new window and some stale ones. Gives the cells and sightings that changed."""
        vessel, window = evidence.vessel, evidence.window
        query = "SELECT 1 FROM map_stale WHERE window = ? AND vessel = ?"
        if self._db.execute(query, (window, vessel)).fetchone():
            self._lay(vessel, range(window, window + 1))
        finished = self._db.execute(
            "SELECT id FROM map_passes WHERE NOT aligned AND vessel = ? AND end_us < ? LIMIT 1",
            (vessel, evidence.last_us - MAX_GAP_US),
        ).fetchone()
        if finished:
            self._align(finished[0])
        query = "SELECT vessel, window FROM map_stale ORDER BY window LIMIT ?"
        stale = sorted(self._db.execute(query, (_CATCH_UP_WINDOWS,)))
        for (vessel, _), rows in groupby(enumerate(stale), lambda r: (r[1][0], r[1][1] - r[0])):
            windows = [row[1] for _, row in rows]
            self._lay(vessel, range(windows[0], windows[-1] + 1))
        return unpack(self._looks, LOOK)["h3"], self._sightings

    def _lay(self, vessel: str, windows: range) -> None:
        """Puts windows on the map, in place of what they put there before."""
        db, span = self._db, (vessel, windows.start, windows.stop)
        within = "vessel = ? AND window >= ? AND window < ?"
        tips = self._tips(vessel, windows.stop)
        query = f"SELECT id, pass_id, regions, piece, looks FROM map_pieces WHERE {within}"
        old = db.execute(query, span).fetchall()
        for row, _, regions, piece, looks in old:
            reach = [(region, row) for region in np.frombuffer(regions, np.uint64).tolist()]
            db.executemany("DELETE FROM map_reach WHERE region = ? AND piece = ?", reach)
            self._looks.append(looks)
            self._sightings += decode_piece(piece).sightings
        db.execute(f"DELETE FROM map_pieces WHERE {within}", span)
        db.execute(f"DELETE FROM map_stale WHERE {within}", span)

        runs = self._runs(vessel, windows)
        for run in runs:
            shift = self._shift(run.id) or Shift(self._layback_m(vessel, windows.start))
            pieces = place(run, shift, self._settings)
            looks = bin_looks(pieces, self._settings, self._labels)
            write_pieces(self._store, run, pieces, looks)
            query = "SELECT aligned AND end_us >= ? FROM map_passes WHERE id = ?"
            aligned = db.execute(query, (run.legs[-1].end.time_us, run.id)).fetchone()
            write_pass(self._store, run.id, shift, aligned=bool(aligned and aligned[0]))
            self._looks += looks
            self._sightings += [sighting for piece in pieces for sighting in piece.sightings]
        for pass_id in {row[1] for row in old} - {run.id for run in runs}:
            write_pass(self._store, pass_id, self._shift(pass_id) or Shift(), aligned=False)
        if (now := self._tips(vessel, windows.stop)) != tips:  # what follows may be another pass
            following = (vessel, windows.stop, windows.stop + GAP_WINDOWS)
            db.execute(f"{_MARK_STALE} WHERE {within}", following)
            if {tip.pass_id for tip in now} != {tip.pass_id for tip in tips}:
                passes = f"SELECT pass_id FROM map_pieces WHERE {within}"
                query = f"{_MARK_STALE} WHERE pass_id IN ({passes}) AND window >= ?"
                db.execute(query, (*following, windows.stop))

    def _tips(self, vessel: str, window: int) -> list[End]:
        """Where the passes that could go on into a window had got to."""
        rows = self._db.execute(
            "SELECT pass_id, tip FROM map_pieces WHERE vessel = ? AND window >= ? AND window < ? "
            "ORDER BY end_us",
            (vessel, window - GAP_WINDOWS, window),
        )
        return [_end(tip) for _, tip in sorted(dict(rows).items())]

    def _runs(self, vessel: str, windows: range) -> list[Run]:
        evidence = list(self._store.evidence(vessel, windows))
        paths = self._paths(vessel, windows.start, evidence)
        return list(chain(evidence, self._tips(vessel, windows.start), paths))

    def _paths(self, vessel: str, window: int, evidence: list[Evidence]) -> list[Track]:
        """Enough of the boat's earlier path to find a towed fish, even at a crawl."""
        found_m = self._layback_m(vessel, window)
        known = (s.layback_m for e in evidence for s in e.stretches)
        longest_m = max((found_m if metres is None else metres for metres in known), default=0)
        if longest_m <= 0:
            return []
        count = min(math.ceil((longest_m + 10) / (0.5 * BLOCK_US / 1e6)), LEAD_IN_WINDOWS)
        return [e.path for e in self._store.evidence(vessel, range(window - count, window))]

    def _shift(self, pass_id: str) -> Shift | None:
        row = self._db.execute("SELECT shift FROM map_passes WHERE id = ?", (pass_id,)).fetchone()
        return decode_shift(row[0]) if row else None

    def _layback_m(self, vessel: str, window: int) -> float:
        """What has been found for a vessel's latest pass of this outing."""
        now_us = (window + 1) * BLOCK_US
        row = self._db.execute(
            "SELECT shift, end_us FROM map_passes WHERE vessel = ? AND start_us <= ? "
            "ORDER BY start_us DESC LIMIT 1",
            (vessel, now_us),
        ).fetchone()
        return decode_shift(row[0]).layback_m if row and now_us - row[1] < OUTING_GAP_US else 0.0

    def _align(self, pass_id: str) -> None:
        """Aligns a finished pass with the few that overlap it most."""
        db = self._db
        db.execute("UPDATE map_passes SET aligned = 1 WHERE id = ?", (pass_id,))
        if not self._settings.align:
            return
        query = "SELECT regions FROM map_pieces WHERE pass_id = ? ORDER BY start_us DESC LIMIT ?"
        blobs = db.execute(query, (pass_id, _ALIGNED_WINDOWS))
        regions = distinct(unpack((blob for (blob,) in blobs), np.dtype(np.uint64)))
        spans = db.execute(
            "SELECT pass_id, vessel, min(window), max(window) FROM map_pieces WHERE id IN "
            f"(SELECT piece FROM map_reach WHERE region {IN_LIST}) GROUP BY pass_id "
            "ORDER BY pass_id = ? DESC, count(*) / 4 DESC, max(window) DESC LIMIT ?",
            (listed(regions), pass_id, _NEIGHBOURS + 1),
        ).fetchall()
        if len(spans) < 2:
            return
        outlines = []
        assumed_m: dict[str, float] = {}
        for other, vessel, first, last in spans:
            windows = range(max(first, last - _ALIGNED_WINDOWS) - 5, last + 6)
            runs = [run for run in self._runs(vessel, windows) if run.id == other]
            outlines += [outline(run, self._settings, self._labels) for run in runs]
            assumed_m.setdefault(vessel, self._layback_m(vessel, last))
        shifts = align(outlines, self._settings, assumed_m).shifts
        for found in outlines:
            layback_m = shifts[found.id].layback_m
            if abs(layback_m - (self._shift(found.id) or Shift()).layback_m) > _NEW_LAYBACK_M:
                self._tow(found.vessel, found.start_us, layback_m)
        for frame in {shift.frame for shift in shifts.values()} - {""}:
            self._tie({key: shift for key, shift in shifts.items() if shift.frame == frame})

    def _tow(self, vessel: str, time_us: int, layback_m: float) -> None:
        """Gives a new layback to every pass of an outing, and forgets their offsets."""
        query = "SELECT id, start_us, end_us FROM map_passes WHERE vessel = ? ORDER BY start_us"
        outing: list[str] = []
        last_us = 0
        for pass_id, start_us, end_us in self._db.execute(query, (vessel,)).fetchall():
            if start_us - last_us > OUTING_GAP_US:
                if start_us > time_us:
                    break
                outing = []
            outing.append(pass_id)
            last_us = end_us
        for pass_id in outing:
            self._move(pass_id, Shift(layback_m))

    def _tie(self, shifts: dict[str, Shift]) -> None:
        """Adopts a local frame. Where it is part of a wider one, that one stays put."""
        before = {key: self._shift(key) or Shift() for key in shifts}
        frames = Counter(shift.frame for shift in before.values() if shift.frame)
        frame, inside = frames.most_common(1)[0] if frames else (min(shifts), 0)
        query = "SELECT count(*) FROM (SELECT 1 FROM map_passes WHERE frame = ? LIMIT ?)"
        outside = self._db.execute(query, (frame, inside + MAX_AVERAGED)).fetchone()[0] - inside
        drift = 0j
        if inside and outside:
            anchors = [key for key in shifts if before[key].frame == frame]
            drift = sum(_offset(before[key]) - _offset(shifts[key]) for key in anchors) / inside
        tied = min(len(shifts) + outside, MAX_AVERAGED)
        for key, shift in shifts.items():
            old, offset = before[key], _offset(shift) + drift
            moved_m = abs(offset - _offset(old)) + abs(shift.layback_m - old.layback_m)
            if moved_m > _WORTH_MOVING_M or old.frame != frame or tied >= 2 * old.tied:
                north_m, east_m = round(offset.real, 2), round(offset.imag, 2)
                self._move(
                    key, replace(shift, north_m=north_m, east_m=east_m, frame=frame, tied=tied)
                )

    def _move(self, pass_id: str, shift: Shift) -> None:
        self._db.execute(
            "UPDATE map_passes SET shift = ?, frame = ? WHERE id = ?",
            (msgspec.msgpack.encode(shift), shift.frame, pass_id),
        )
        self._db.execute(
            f"{_MARK_STALE} WHERE pass_id = ?",
            (pass_id,),
        )


def _offset(shift: Shift) -> complex:
    return complex(shift.north_m, shift.east_m)
