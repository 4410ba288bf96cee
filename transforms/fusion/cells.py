"""Fuses looks into cells: the mean over the passes that could see each one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from h3ronpy import cells_area_m2

from ...schemas.maps import CELL_SCHEMA
from ...schemas.settings import Settings
from . import earth
from .arrays import distinct, run_numbers, starts
from .looks import WHOLE
from .pod import pooled_pod

# A pass looks at a cell only if it saw nearly all of it, so that no narrow gap counts as searched.
LOOKED = 0.9 * WHOLE
_BATCH_LOOKS = 20_000

# CELL_SCHEMA, with labels by number.
CELL = np.dtype(
    [(f.name, "<u2" if f.name == "label" else f.type.to_pandas_dtype()) for f in CELL_SCHEMA]
)


def fuse_cells(looks: np.ndarray, settings: Settings) -> np.ndarray:
    """CELL rows in order, from every look at those cells. The order of looks does not matter."""
    if not len(looks):
        return np.zeros(0, CELL)
    order = np.lexsort((looks["khz"], looks["pass"], looks["h3"]))
    ordered = looks["h3"][order]
    cuts = distinct(np.searchsorted(ordered, ordered[::_BATCH_LOOKS]))[1:]
    cells = np.concatenate([_fused(looks.take(rows)) for rows in np.split(order, cuts)])
    return roll_up_rows(cells, settings.h3_resolution)


def _fused(looks: np.ndarray) -> np.ndarray:
    # One vote a pass: a frequency's parts add up, and the best frequency speaks for the pass.
    channels = starts(looks["h3"], looks["pass"], looks["khz"])
    best = starts(looks["h3"][channels], looks["pass"][channels])
    seen, suited, pod = (
        np.maximum.reduceat(np.add.reduceat(looks[name].astype(np.int64), channels), best)
        for name in ("seen", "suited", "pod")
    )
    votes = channels[best]
    beam_deg = np.maximum.reduceat(looks["seen"].astype(np.int64) << 16 | looks["beam_deg"], votes)
    searched = suited >= LOOKED
    first = starts(looks["h3"][votes])

    cells = np.zeros(len(first), CELL)
    cells["h3"] = looks["h3"][votes[first]]
    cells["passes_looked"] = np.add.reduceat(searched.astype(np.int32), first)
    cells["searched"] = cells["passes_looked"] > 0
    chance = searched * pod / np.maximum(suited, WHOLE)
    cells["pod"] = pooled_pod(chance, earth.unit(beam_deg & 0xFFFF), first).round(3)
    hot = np.flatnonzero(looks["confidence"])
    if len(hot):
        vote = run_numbers(votes, len(looks))[hot]
        fair = (looks["under"][hot] > 0) | (seen[vote] >= LOOKED)
        could_see = np.stack([searched, seen >= LOOKED])
        _add_heat(cells, looks[hot[fair]], vote[fair], could_see, first)
    return cells[cells["passes_looked"] > 0]


def _add_heat(
    cells: np.ndarray, heat: np.ndarray, vote: np.ndarray, could_see: np.ndarray, first: np.ndarray
) -> None:
    """Gives each cell the label with the highest mean.

    `could_see` says of each vote whether it could have seen the target, and anything at all.
    """
    if not len(heat):
        return
    order = np.lexsort((vote, heat["label"], heat["h3"]))
    heat, vote = heat[order], vote[order]
    each = starts(vote, heat["label"])
    confidence = np.maximum.reduceat(heat["confidence"], each).astype(np.int64)
    vote, label = vote[each], heat["label"][each]
    cell = np.searchsorted(first, vote, side="right") - 1
    kind = np.minimum(label, 1)
    groups = starts(cell, label)
    detected = np.diff(groups, append=len(vote))
    looked = np.add.reduceat(could_see.astype(np.int32), first, axis=1)[kind, cell][groups]
    looked += np.add.reduceat((~could_see[kind, vote]).astype(np.int32), groups)
    mean = np.add.reduceat(confidence, groups) / WHOLE / looked
    cell, label = cell[groups], label[groups]
    ranked = np.lexsort((label, -mean, cell))
    top = ranked[starts(cell[ranked])]
    cells["label"][cell[top]] = label[top]
    cells["confidence"][cell[top]] = mean[top].round(4)
    cells["passes_detected"][cell[top]] = detected[top]
    cells["passes_looked"][cell[top]] = looked[top]


def roll_up_rows(cells: np.ndarray, resolution: int) -> np.ndarray:
    """Each parent shows its hottest cell, and POD and search averaged over its whole area."""
    if not len(cells) or resolution >= earth.resolution_of(cells["h3"][0]):
        return cells
    parents = earth.parents(cells["h3"], resolution)
    first = starts(parents)
    order = np.lexsort((-cells["passes_looked"], -cells["confidence"], parents))
    coarse = cells[order[first]]
    coarse["h3"] = parents[first]
    children = 7 ** (earth.resolution_of(cells["h3"][0]) - resolution)
    for name in ("pod", "searched"):
        coarse[name] = np.add.reduceat(cells[name].astype(float), first) / children
    return coarse


def roll_up(cells: pa.Table, resolution: int) -> pa.Table:
    rows, names = cell_rows(cells)
    return cell_table(roll_up_rows(rows, resolution), names)


def searched_m2(cells: pa.Table | np.ndarray) -> float:
    """The ground that some pass saw well enough to find the target."""
    rows = cell_array(cells) if isinstance(cells, pa.Table) else cells
    searched = rows["searched"] > 0
    if not searched.any():
        return 0.0
    h3, share = rows["h3"][searched], rows["searched"][searched].astype(float)
    # Areas are slow to work out, and all but equal among neighbours.
    first = starts(earth.parents(h3, 9))
    area_m2 = cells_area_m2(h3[np.append(first[1:], len(h3)) - 1]).to_numpy()
    return float((area_m2 * np.add.reduceat(share, first)).sum())


def cell_table(cells: np.ndarray, names: Sequence[str]) -> pa.Table:
    """Built from buffers, since Arrow's own conversions import pandas."""

    def plain(name: str, kind: pa.DataType) -> pa.Array:
        values = pa.py_buffer(np.ascontiguousarray(cells[name]))
        return pa.Array.from_buffers(kind, len(cells), [None, values])

    texts = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    labels = pa.Array.from_buffers(pa.string(), len(texts), buffers).take(
        plain("label", pa.uint16())
    )
    columns = [labels if f.name == "label" else plain(f.name, f.type) for f in CELL_SCHEMA]
    return pa.Table.from_arrays(columns, schema=CELL_SCHEMA)


def cell_array(cells: pa.Table) -> np.ndarray:
    """CELL rows with every label left at zero."""
    rows = np.zeros(cells.num_rows, CELL)
    for name in CELL_SCHEMA.names:
        if name != "label" and len(rows):
            rows[name] = np.from_dlpack(cells[name].combine_chunks())
    return rows


def cell_rows(cells: pa.Table) -> tuple[np.ndarray, list[str]]:
    """CELL rows, and the names that their labels count through."""
    rows = cell_array(cells)
    if not len(rows):
        return rows, []
    labels = cells["label"].combine_chunks().dictionary_encode()
    rows["label"] = np.from_dlpack(labels.indices)
    return rows, labels.dictionary.to_pylist()
