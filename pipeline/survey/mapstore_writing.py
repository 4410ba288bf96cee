"""Writes the stored map, stamping only what really changed with the new version."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from ...schemas.maps import Contact, PlacedDetection
from ...transforms.fusion import earth
from ...transforms.fusion.arrays import among, distinct, starts, unpack
from ...transforms.fusion.cells import CELL, searched_m2
from ...transforms.fusion.contacts import STATUS_ORDER
from ...transforms.fusion.looks import LOOK
from ...transforms.fusion.passes import Run
from ...transforms.fusion.placing import Piece, Shift
from . import mapstore
from .store import Store

REGION = 12  # the H3 resolution by which things are filed: cells about 19 m wide
IN_LIST = "IN (SELECT value FROM json_each(?))"

_TABLES = """
CREATE TABLE map_passes (
    id TEXT PRIMARY KEY, vessel TEXT NOT NULL, start_us INTEGER NOT NULL, end_us INTEGER NOT NULL,
    layback_m REAL NOT NULL, shift BLOB NOT NULL, frame TEXT NOT NULL, aligned INTEGER NOT NULL
);
CREATE INDEX map_passes_by_time ON map_passes (vessel, start_us);
CREATE INDEX map_passes_by_frame ON map_passes (frame);
CREATE INDEX map_passes_waiting ON map_passes (vessel, end_us) WHERE NOT aligned;
CREATE TABLE map_pieces (
    id INTEGER PRIMARY KEY, vessel TEXT NOT NULL, window INTEGER NOT NULL, pass_id TEXT NOT NULL,
    start_us INTEGER NOT NULL, end_us INTEGER NOT NULL, tip BLOB NOT NULL, regions BLOB NOT NULL,
    piece BLOB NOT NULL, looks BLOB NOT NULL
);
CREATE INDEX map_pieces_by_window ON map_pieces (vessel, window);
CREATE INDEX map_pieces_by_pass ON map_pieces (pass_id, start_us);
CREATE TABLE map_reach (region INTEGER, piece INTEGER, PRIMARY KEY (region, piece)) WITHOUT ROWID;
CREATE TABLE map_stale (vessel TEXT, window INTEGER, PRIMARY KEY (window, vessel)) WITHOUT ROWID;
CREATE TABLE map_cells (
    region INTEGER PRIMARY KEY, version INTEGER NOT NULL, cells BLOB NOT NULL,
    versions BLOB NOT NULL
);
CREATE INDEX map_cells_by_version ON map_cells (version);
CREATE TABLE map_contacts (
    id TEXT PRIMARY KEY, version INTEGER NOT NULL, region INTEGER, standing INTEGER, score REAL,
    rank INTEGER, body BLOB
);
CREATE INDEX map_contacts_by_version ON map_contacts (version);
CREATE INDEX map_contacts_by_region ON map_contacts (region);
CREATE INDEX map_contacts_by_rank ON map_contacts (rank);
CREATE INDEX map_contacts_in_order ON map_contacts (standing, score DESC, id, rank);
CREATE TABLE map_detections (
    id TEXT PRIMARY KEY, version INTEGER NOT NULL, region INTEGER, body BLOB
);
CREATE INDEX map_detections_by_version ON map_detections (version);
CREATE INDEX map_detections_by_region ON map_detections (region)
"""

_encode = msgspec.msgpack.encode


def next_version(store: Store) -> int:
    """Opens a change to the map. Call it inside a transaction."""
    known = mapstore.version(store)
    if not known:
        for statement in _TABLES.split(";"):
            store.db.execute(statement)
    store.put(map_version=known + 1)
    return known + 1


def listed(values: np.ndarray | Iterable[Any]) -> str:
    """The argument for `IN_LIST`, which has no limit on its length."""
    return json.dumps(values.tolist() if isinstance(values, np.ndarray) else list(values))


def regions_at(places: Sequence[Any]) -> np.ndarray:
    """The region of each thing that has a latitude and a longitude."""
    return earth.cells_at(earth.points_of(places), REGION)


def write_pieces(store: Store, run: Run, pieces: list[Piece], looks: list[bytes]) -> None:
    for leg, piece, seen in zip(run.legs, pieces, looks, strict=True):
        regions = earth.parents(np.frombuffer(seen, LOOK)["h3"], REGION)
        if piece.sightings:
            regions = np.append(regions, regions_at([s.detection for s in piece.sightings]))
        regions = distinct(regions)
        span = (piece.track.time_us[0], piece.track.time_us[-1])
        blobs = (_encode(leg.end), regions.tobytes(), _encode(piece), seen)
        row = store.db.execute(
            "INSERT INTO map_pieces VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (run.vessel, leg.window, run.id, *span, *blobs),
        ).lastrowid
        store.db.executemany(
            "INSERT INTO map_reach VALUES (?, ?)", [(region, row) for region in regions.tolist()]
        )


def write_pass(store: Store, pass_id: str, shift: Shift, *, aligned: bool) -> None:
    """Brings a pass's row up to date with its pieces, or drops it if they are gone."""
    query = "SELECT {} FROM map_pieces WHERE pass_id = ? ORDER BY start_us {} LIMIT 1"
    first = store.db.execute(query.format("vessel, start_us, piece", ""), (pass_id,)).fetchone()
    if not first:
        store.db.execute("DELETE FROM map_passes WHERE id = ?", (pass_id,))
        return
    (end_us,) = store.db.execute(query.format("end_us", "DESC"), (pass_id,)).fetchone()
    layback_m = mapstore.decode_piece(first[2]).layback_m
    store.db.execute(
        "INSERT OR REPLACE INTO map_passes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (pass_id, *first[:2], end_us, layback_m, _encode(shift), shift.frame, aligned),
    )


def write_cells(
    store: Store, version: int, cells: np.ndarray, names: list[str], scope: np.ndarray | None = None
) -> None:
    """Makes sorted CELL rows the only cells in `scope`, or else in the whole map."""
    query = "SELECT cells, versions FROM map_cells"
    if scope is None:
        blobs = store.db.execute(query).fetchall()
    else:
        regions = listed(distinct(_filed(scope)))
        blobs = store.db.execute(f"{query} WHERE region {IN_LIST}", (regions,)).fetchall()
    old = unpack((row[0] for row in blobs), CELL)
    order = np.argsort(old["h3"])
    old, stamps = old[order], unpack((row[1] for row in blobs), np.dtype("<u4"))[order]

    known = among(cells["h3"], old["h3"])
    same = known.copy()
    if store.get("map_labels", list[str], []) == names:
        raw = f"V{CELL.itemsize}"
        match = np.searchsorted(old["h3"], cells["h3"][known])
        same[known] = old.view(raw)[match] == cells.view(raw)[known]
    else:
        same[:] = False
        store.put(map_labels=names)
    lost = ~among(old["h3"], cells["h3"]) & (old["passes_looked"] > 0)
    if scope is not None:
        lost &= among(old["h3"], scope)
    tombstones = np.zeros(lost.sum(), CELL)
    tombstones["h3"] = old["h3"][lost]
    fresh = np.concatenate([cells[~same], tombstones])
    if not len(fresh):
        return

    replaced = among(old["h3"], np.sort(fresh["h3"]))
    if scope is None:
        store.put(map_searched_m2=searched_m2(cells))
    else:
        gained_m2 = searched_m2(fresh) - searched_m2(old[replaced])
        store.put(map_searched_m2=store.get("map_searched_m2", float, 0.0) + gained_m2)
    kept = ~replaced & among(_filed(old["h3"]), distinct(_filed(fresh["h3"])))
    rows = np.concatenate([old[kept], fresh])
    stamps = np.concatenate([stamps[kept], np.full(len(fresh), version, "<u4")])
    region = _filed(rows["h3"])
    order = np.lexsort((rows["h3"], region))
    rows, stamps, region = rows[order], stamps[order], region[order]
    first = starts(region).tolist()
    store.db.executemany(
        "INSERT OR REPLACE INTO map_cells VALUES (?, ?, ?, ?)",
        (
            (int(region[a]), version, rows[a:b].tobytes(), stamps[a:b].tobytes())
            for a, b in zip(first, [*first[1:], len(rows)], strict=True)
        ),
    )


def _filed(cells: np.ndarray) -> np.ndarray:
    """The row of `map_cells` that holds each cell. Coarse cells have one each."""
    return np.minimum(cells, earth.parents(cells, REGION))


def write_detections(
    store: Store, version: int, found: Sequence[PlacedDetection], scope: np.ndarray | None = None
) -> None:
    """Makes these the only detections in the regions of `scope`, or else in the whole map."""
    regions = regions_at([placed.detection for placed in found]).tolist()
    rows = {p.detection.id: (region, _encode(p)) for p, region in zip(found, regions, strict=True)}
    _write(store, "map_detections", ("region", "body"), version, rows, scope)


def write_contacts(
    store: Store, version: int, found: Sequence[Contact], scope: np.ndarray | None = None
) -> None:
    """The same for unranked contacts. `write_ranks` must follow."""
    rows = {
        contact.id: (region, STATUS_ORDER[contact.status], contact.score, None, _encode(contact))
        for contact, region in zip(found, regions_at(found).tolist(), strict=True)
    }
    columns = ("region", "standing", "score", "rank", "body")
    _write(store, "map_contacts", columns, version, rows, scope)


def _write(
    store: Store,
    table: str,
    columns: tuple[str, ...],
    version: int,
    rows: dict[str, tuple],
    scope: np.ndarray | None,
) -> None:
    """Rows begin with their region and end with their body."""
    query = f"SELECT id, body FROM {table} WHERE"
    if scope is None:
        old = dict(store.db.execute(f"{query} body IS NOT NULL"))
    else:
        old = dict(store.db.execute(f"{query} region {IN_LIST}", (listed(scope),)))
        inside = set(scope.tolist())
        rows = {key: row for key, row in rows.items() if row[0] in inside or key in old}
    changed = [(key, version, *row) for key, row in rows.items() if old.get(key) != row[-1]]
    changed += [(key, version, *[None] * len(columns)) for key in old if key not in rows]
    store.db.executemany(
        f"INSERT OR REPLACE INTO {table} (id, version, {', '.join(columns)}) "
        f"VALUES (?, ?{', ?' * len(columns)})",
        changed,
    )


def write_ranks(store: Store, version: int, top: int | None = None) -> None:
    """Renumbers all contacts, or only the `top` and those that have just changed.

    One new contact shifts the rank of all below it, and a live map should not resend them all.
    """
    query = "FROM map_contacts WHERE standing IS NOT NULL"
    rows = store.db.execute(
        f"SELECT id, rank {query} ORDER BY standing, score DESC, id LIMIT ?", (top or -1,)
    ).fetchall()
    moves = {key: place for place, (key, old) in enumerate(rows, 1) if place != old}
    if len(rows) == top:
        leaders = {key for key, _ in rows}
        others = store.db.execute(
            "SELECT id, standing, score FROM map_contacts WHERE rank <= ?1 UNION ALL "
            "SELECT id, standing, score FROM map_contacts "
            "WHERE version = ?2 AND +rank IS NULL AND body IS NOT NULL",
            (top, version),
        )
        for key, standing, score in others.fetchall():
            if key not in leaders:
                (ahead,) = store.db.execute(
                    "SELECT (SELECT count(*) FROM map_contacts WHERE standing < ?1) + "
                    "(SELECT count(*) FROM map_contacts WHERE standing = ?1 AND score >= ?2)",
                    (standing, score),
                ).fetchone()
                moves[key] = ahead
    store.db.executemany(
        "UPDATE map_contacts SET rank = ?, version = ? WHERE id = ?",
        [(place, version, key) for key, place in moves.items()],
    )
