"""Reads the stored map. Any process may, while another writes.

Every row carries the version at which it last changed, and what goes away leaves a tombstone, so
a reader can follow the map by asking for the changes since the version that it has.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...schemas.evidence import Track
from ...schemas.maps import Contact, MapUpdate, Pass, PlacedDetection, SurveyMap
from ...transforms.fusion.arrays import unpack
from ...transforms.fusion.cells import CELL, cell_table
from ...transforms.fusion.contacts import rank
from ...transforms.fusion.fuse import Survey
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.notes import shift_notes
from ...transforms.fusion.placing import Piece, Shift, whole_pass
from .store import Store

decode_contact = msgspec.msgpack.Decoder(Contact).decode
_detection = msgspec.msgpack.Decoder(PlacedDetection).decode
decode_piece = msgspec.msgpack.Decoder(Piece).decode
decode_shift = msgspec.msgpack.Decoder(Shift).decode


class _PieceHead(msgspec.Struct, array_like=True):
    """The first fields of a `Piece`."""

    pass_id: str
    vessel: str
    track: Track
    layback_m: float


def version(store: Store) -> int:
    """Rises whenever the map changes. It is zero until there is one."""
    return store.get("map_version", int, 0)


def read_map(store: Store) -> SurveyMap:
    with _snapshot(store):
        return SurveyMap(
            read_passes(store),
            read_detections(store),
            read_cells(store),
            read_contacts(store),
            read_notes(store),
        )


def changes_since(store: Store, known: int) -> MapUpdate:
    """What to apply to the map of version `known` to get the present one."""
    with _snapshot(store):
        now = version(store)
        blobs = _rows(store, "SELECT cells, versions FROM map_cells WHERE version > ?", known)
        cells = unpack((row[0] for row in blobs), CELL)
        cells = cells[unpack((row[1] for row in blobs), np.dtype("<u4")) > known]
        cells = cells[np.argsort(cells["h3"])]
        gone = cells["passes_looked"] == 0
        contacts = _rows(store, "SELECT id, body, rank FROM map_contacts WHERE version > ?", known)
        detections = _rows(store, "SELECT id, body FROM map_detections WHERE version > ?", known)
        return MapUpdate(
            cell_table(cells[~gone], _label_names(store)),
            sorted(
                (replace(decode_contact(body), rank=place) for _, body, place in contacts if body),
                key=lambda contact: contact.rank,
            ),
            [_detection(body) for _, body in detections if body],
            cells["h3"][gone].tolist(),
            [row[0] for row in contacts if not row[1]],
            [row[0] for row in detections if not row[1]],
            now,
        )


def read_cells(store: Store) -> pa.Table:
    with _snapshot(store):
        blobs = _rows(store, "SELECT cells FROM map_cells ORDER BY region")
        cells = unpack((blob for (blob,) in blobs), CELL)
        return cell_table(cells.compress(cells["passes_looked"] > 0), _label_names(store))


def read_contacts(store: Store) -> list[Contact]:
    """Best first."""
    rows = _rows(store, "SELECT body FROM map_contacts WHERE body IS NOT NULL")
    return rank(decode_contact(body) for (body,) in rows)


def read_contact(store: Store, contact_id: str) -> Contact | None:
    query = "SELECT body, rank FROM map_contacts WHERE id = ? AND body IS NOT NULL"
    rows = _rows(store, query, contact_id)
    return replace(decode_contact(rows[0][0]), rank=rows[0][1]) if rows else None


def read_detections(store: Store) -> list[PlacedDetection]:
    """By vessel and time."""
    rows = _rows(store, "SELECT body FROM map_detections WHERE body IS NOT NULL")
    found = (_detection(body) for (body,) in rows)
    return sorted(found, key=lambda p: (p.detection.vessel, p.detection.time_us, p.detection.id))


def read_passes(store: Store) -> list[Pass]:
    """By the time that they began."""
    return sorted(_passes(store, "1"), key=lambda found: (found.start_us, found.id))


def read_pass(store: Store, pass_id: str) -> Pass | None:
    return next(_passes(store, "pass_id = ?", pass_id), None)


def read_notes(store: Store) -> list[str]:
    with _snapshot(store):
        rows = _rows(store, "SELECT vessel, layback_m, shift FROM map_passes")
        moved = shift_notes((vessel, metres, decode_shift(blob)) for vessel, metres, blob in rows)
        return moved + store.get("map_notes", list[str], [])


def totals(store: Store) -> dict[str, Any]:
    """`passes`, `contacts` and `searched_m2`, cheaply enough for a status line."""
    with _snapshot(store):
        counts = _rows(
            store,
            "SELECT (SELECT count(*) FROM map_passes), "
            "(SELECT count(*) FROM map_contacts WHERE standing IS NOT NULL)",
        )
        passes, contacts = counts[0] if counts else (0, 0)
        searched_m2 = round(max(store.get("map_searched_m2", float, 0.0), 0.0), 1)
        return {"passes": passes, "contacts": contacts, "searched_m2": searched_m2}


def map_after(store: Store, passes: int) -> SurveyMap:
    """The map of the first few passes, each where it is now known to have been."""
    survey = Survey(store.settings, Labels(store.settings, store.card))
    with _snapshot(store):
        query = "SELECT id, shift FROM map_passes ORDER BY start_us, id LIMIT ?"
        for pass_id, shift in _rows(store, query, max(passes, 0)):
            query = "SELECT piece, looks FROM map_pieces WHERE pass_id = ? ORDER BY start_us"
            rows = _rows(store, query, pass_id)
            pieces = [decode_piece(piece) for piece, _ in rows]
            survey.add(pieces, [looks for _, looks in rows], decode_shift(shift))
        # A confirmed contact must not show before the passes that found it.
        reviews = store.reviews()
    found = survey.to_map(reviews)
    marks = {review.contact_id for review in reviews if review.added}
    contacts = rank(c for c in found.contacts if c.best or c.id in marks)
    return SurveyMap(found.passes, found.detections, found.cells, contacts, found.notes)


def _passes(store: Store, test: str, *values: Any) -> Iterator[Pass]:
    rows = _rows(
        store,
        "SELECT pass_id, shift, piece FROM map_pieces JOIN map_passes ON map_passes.id = pass_id "
        f"WHERE {test} ORDER BY pass_id, map_pieces.start_us",
        *values,
    )
    decode = msgspec.msgpack.Decoder(_PieceHead).decode
    for (pass_id, shift), parts in groupby(rows, lambda row: row[:2]):
        heads = [decode(row[2]) for row in parts]
        tracks = [head.track for head in heads]
        yield whole_pass(pass_id, heads[0].vessel, tracks, heads[0].layback_m, decode_shift(shift))


def _label_names(store: Store) -> list[str]:
    return store.get("map_labels", list[str], [])


def _rows(store: Store, query: str, *values: Any) -> list[Any]:
    """The map's tables come with its first version."""
    return store.db.execute(query, values).fetchall() if version(store) else []


@contextmanager
def _snapshot(store: Store) -> Iterator[None]:
    """Several reads of one state, without holding up the writer."""
    if store.db.in_transaction:
        yield
        return
    store.db.execute("BEGIN")
    with store.db:
        yield
