"""Where a towed fish is: on the boat's path, some way behind."""

import numpy as np

from ...schemas.settings import Settings
from . import earth
from .passes import Run

_MAX_LAG_DEG = 25.0  # a fish that heads further from its boat's course is still in the turn
_COURSE_M = 3.0  # half of the length of path that gives a course


def towed(
    antenna: np.ndarray,
    time_us: np.ndarray,
    heading_deg: np.ndarray,
    layback_m: np.ndarray,
    run: Run,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A fish that follows the boat's path: where, how far turned, and whether it ran straight."""
    earlier = earth.to_points(*np.reshape(run.lead_in[::-1], (-1, 2)).T)
    path = np.concatenate([earlier, antenna])
    arc = np.concatenate([[0], earth.distances(path[:-1], path[1:]).cumsum()])
    boat_m = arc[len(earlier) :]
    # Beyond what is known of the path, it is taken to go straight on.
    inner = along(np.array([min(5.0, arc[-1]), max(arc[-1] - 5.0, 0)]), arc, path)
    outward = path[[0, -1]] - inner
    beyond_m = abs(layback_m).max() + 2 * _COURSE_M
    tips = (
        path[[0, -1]]
        + outward * (beyond_m / np.maximum(earth.distances(path[[0, -1]], inner), 1e-6))[:, None]
    )
    path = np.concatenate([tips[:1], path, tips[1:]])
    arc = np.concatenate([[-beyond_m], arc, [arc[-1] + beyond_m]])

    fish_m = boat_m - layback_m
    behind, fish, before, boat_behind, boat_before = (
        along(at_m, arc, path)
        for at_m in (
            fish_m - _COURSE_M,
            fish_m,
            fish_m + _COURSE_M,
            boat_m - _COURSE_M,
            boat_m + _COURSE_M,
        )
    )
    came, goes = earth.steps(behind, fish), earth.steps(fish, before)
    course, boat_course = came + goes, earth.steps(boat_behind, boat_before)
    lag = np.angle(course * boat_course.conj(), deg=True)
    # A heading from the fish's own compass already shows the lag; one from the boat does not.
    askew = np.angle(course * earth.unit(-heading_deg), deg=True)
    own_compass = np.square(askew).sum() < np.square(askew - lag).sum()
    speed_mps = (boat_m[-1] - boat_m[0]) / max((time_us[-1] - time_us[0]) / 1e6, 1e-3)
    turn_dps = abs(np.angle(goes * came.conj(), deg=True)) * speed_mps / _COURSE_M
    # Within the pass, the tiler has already judged the path straight enough.
    calm = (fish_m >= boat_m[0] + _COURSE_M) | (turn_dps <= 2 * settings.max_turn_dps)
    steady = calm & ((abs(lag) <= _MAX_LAG_DEG) | own_compass)
    return fish, lag * (not own_compass), steady


def along(at: np.ndarray, known: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(at, known, points[:, axis]) for axis in range(3)], axis=1)
