"""Grouping and expanding rows without a Python loop."""

from collections.abc import Iterable

import numpy as np

_BATCH_PAIRS = 100_000
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T


def starts(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys begins."""
    fresh = np.zeros(len(keys[0]), bool)
    fresh[:1] = True
    for key in keys:
        fresh[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(fresh)


def run_numbers(first: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` rows, its run among those that begin at `first`."""
    marks = np.zeros(count, np.intp)
    marks[first[1:]] = 1
    return marks.cumsum()


def distinct(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ordered[starts(ordered)]


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Which values occur in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `counts[i]` copies of each row `i`: the row, and the number of the copy."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]


def spread(low: np.ndarray, high: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Values that leave no part of each span further than `spacing / 2` away, with their rows."""
    counts = np.maximum(np.ceil((high - low) / spacing), 0).astype(np.intp)
    rows, copy = expand(counts)
    return rows, low[rows] + (copy + 0.5) * ((high - low) / np.maximum(counts, 1))[rows]


def unpack(blobs: Iterable[bytes], dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), dtype)


def near_pairs(
    points: np.ndarray, centres: np.ndarray, reach_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each point and centre within that centre's reach, in time linear in them."""
    side_m = 2 * float(reach_m.max(initial=1))
    boxes = _box_keys(np.floor(centres / side_m))
    order = np.argsort(boxes, kind="stable")
    wanted = _box_keys(np.floor(points / side_m - 0.5)[:, None] + _CORNERS).ravel()
    first = np.searchsorted(boxes[order], wanted)
    counts = np.searchsorted(boxes[order], wanted, side="right") - first
    found = []
    for batch in np.split(np.arange(len(wanted)), starts(counts.cumsum() // _BATCH_PAIRS)[1:]):
        which, copy = expand(counts[batch])
        point, centre = batch[which] // len(_CORNERS), order[first[batch[which]] + copy]
        close = np.square(points[point] - centres[centre]).sum(axis=1) < np.square(reach_m[centre])
        found.append((point[close], centre[close]))
    point, centre = np.concatenate(found, axis=1)
    return point, centre


def _box_keys(boxes: np.ndarray) -> np.ndarray:
    """Boxes that share a key lie thousands of kilometres apart."""
    whole = boxes.astype(np.int64)
    return (whole[..., 0] << 42) + (whole[..., 1] << 21) + whole[..., 2]
