"""Sentences that tell people what fusion did, and what it could not do."""

import math
from collections.abc import Iterable

import numpy as np

from ...schemas.cards import Label
from .placing import Shift


def shift_notes(shifts: Iterable[tuple[str, float, Shift]]) -> list[str]:
    """From each pass's vessel, the layback that it was given, and what alignment found."""
    found: set[tuple[str, float]] = set()
    moves = []
    for vessel, layback_m, shift in shifts:
        if shift.layback_m and shift.layback_m == layback_m:
            found.add((vessel, layback_m))
        if shift.north_m or shift.east_m:
            moves.append(math.hypot(shift.north_m, shift.east_m))
    notes = [
        f"An unrecorded layback of {layback_m:g} m was found for {vessel} from what its passes "
        "saw in common, and applied. To set it yourself, give --layback."
        for vessel, layback_m in sorted(found)
    ]
    if moves:
        notes.append(
            f"{len(moves)} passes were moved by up to {max(moves):.1f} m to bring their GPS "
            "positions into line with each other."
        )
    return notes


def coarse_ground(strips: np.ndarray, target: Label) -> np.ndarray:
    """Square metres swept, and how many of them no frequency saw finely enough for the target."""
    area_m2 = abs(np.diff(strips["knot"])) * (strips["far_m"] - strips["near_m"])
    fine_m2 = area_m2 * (strips["resolution_m"] <= target.max_resolution_m * 1.0001)
    channels = [strips["khz"] == khz for khz in set(strips["khz"].tolist())]
    swept, fine = (
        max((float(area[rows].sum(dtype=float)) for rows in channels), default=0.0)
        for area in (area_m2, fine_m2)
    )
    return np.array([swept, swept - fine]).round()  # whole, so that sums agree in any order


def coarse_notes(swept_m2: float, coarse_m2: float, target: Label) -> list[str]:
    if coarse_m2 <= 0.02 * swept_m2:
        return []
    return [
        f"On {coarse_m2 / swept_m2:.0%} of the ground swept, pings or samples were more than "
        f"{target.max_resolution_m:g} m apart, too coarse to show the target ({target.name}). "
        "That ground is not counted as searched. Go slower, shorten the range, or set another "
        "target."
    ]
