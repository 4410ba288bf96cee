"""Scoring a survey's contacts against the truth, and writing any evaluation's report."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import h3
import numpy as np
from pyproj import Geod

from ..models.evaluation.pictures import draw_curves, draw_errors
from ..models.evaluation.report import Evaluation, Mistake, Picture, compare_labels
from ..models.evaluation.scores import Outcomes, assign
from ..models.evaluation.truth import TrueObject, read_truth
from ..models.learning.boxfiles import label_name
from ..models.learning.labels import BACKGROUND_NAMES
from ..schemas.errors import UserError
from ..schemas.maps import Contact
from ..transforms.fusion.cells import cell_array, searched_m2
from .files import replacing
from .survey.chips import cut_chip, view_side_m
from .survey.mapstore import read_cells, read_contacts
from .survey.store import Store

_VIEW_PX = 200
_MISS_VIEW_M = 12.0


def evaluate_survey(
    store: Store, truth_file: Path | None, radius_m: float, rename: Mapping[str, str]
) -> Evaluation:
    """Every contact is a claim, and the curves run down the ranking. No file means empty seabed.

    A contact hits an object of its label within `radius_m` of the object's ends.
    """
    known = [label_name(name) for name in store.card.labels]
    target = label_name(store.settings.target or known[0])
    names = {"": target} | {label_name(old): label_name(new) for old, new in rename.items()}
    truth = read_truth(truth_file) if truth_file else []
    truth = [found._replace(label=names.get(found.label, found.label)) for found in truth]
    truth = [found for found in truth if found.label not in BACKGROUND_NAMES]
    true_names = sorted({found.label for found in truth})
    notes = compare_labels(truth_file, true_names, known)

    contacts = [contact for contact in read_contacts(store) if contact.best]  # not operators' own
    cells = read_cells(store)
    rows = cell_array(cells)
    searched = rows["h3"][rows["searched"] > 0]
    outcomes, mistakes, errors_m, unsearched = {}, [], [], 0
    for name in dict.fromkeys(known + true_names):
        claims = [contact for contact in contacts if label_name(contact.label) == name]
        objects = [found for found in truth if found.label == name]
        apart_m = _distances_m(claims, objects)
        reach_m = np.array([radius_m + found.length_m / 2 for found in objects])
        score = np.array([contact.score for contact in claims])
        taken = assign((apart_m <= reach_m) / (1 + apart_m), score)
        outcomes[name] = Outcomes(score, taken >= 0, len(objects))
        errors_m += apart_m[taken >= 0, taken[taken >= 0]].tolist()
        for contact in (claims[at] for at in np.flatnonzero(taken < 0)):
            where, picture = f"{contact.id}, rank {contact.rank}", partial(_chip, store, contact)
            mistakes.append(Mistake("false alarm", name, contact.score, where, picture))
        for found in (objects[at] for at in np.setdiff1d(range(len(objects)), taken).astype(int)):
            cell = h3.latlng_to_cell(found.latitude, found.longitude, store.settings.h3_resolution)
            unsearched += np.uint64(h3.str_to_int(cell)) not in searched
            where = f"{found.latitude:.6f}, {found.longitude:.6f}"
            mistakes.append(
                Mistake("miss", name, 0.0, where, partial(_ground, store.folder, found))
            )

    if unsearched:
        notes.append(f"Misses on ground that the map does not call searched: {unsearched}.")
    extra = {
        "contacts": len(contacts),
        "radius_m": radius_m,
        "median_error_m": round(float(np.median(errors_m)), 2) if errors_m else None,
    }
    lowest = min([0.0, *(contact.score for contact in contacts)])
    thresholds = dict.fromkeys(outcomes, lowest)
    return Evaluation("survey", outcomes, thresholds, searched_m2(cells), mistakes, notes, extra)


def write_report(evaluation: Evaluation, folder: Path) -> None:
    curves = {
        name: [
            [round(x, 4) for x in (level, s.precision, s.recall, s.false_alarms)]
            for level, s in found.curve()
        ]
        for name, found in evaluation.outcomes.items()
    }
    errors = [
        {"kind": m.kind, "label": m.label, "confidence": round(m.confidence, 4), "where": m.where}
        for kind in ("false alarm", "miss")
        for m in evaluation.worst(kind, len(evaluation.mistakes))
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / "figures.json") as draft:
            draft.write_text(
                json.dumps(evaluation.figures() | {"curves": curves, "errors": errors})
            )
        for name, draw in (("curves.png", draw_curves), ("errors.png", draw_errors)):
            with replacing(folder / name) as draft:
                draw(evaluation).save(draft)
    except OSError as error:
        raise UserError(f"{folder} cannot be written: {error.strerror}. Change --out.") from error


def _distances_m(contacts: Sequence[Contact], objects: Sequence[TrueObject]) -> np.ndarray:
    places = ([(p.longitude, p.latitude) for p in points] for points in (contacts, objects))
    here, there = (np.reshape(points, (-1, 2)).T for points in places)
    x0, y0, x1, y1 = np.broadcast_arrays(*here[:, :, None], *there[:, None, :])
    return Geod(ellps="WGS84").inv(x0, y0, x1, y1)[2].reshape(len(contacts), len(objects))


def _chip(store: Store, contact: Contact) -> Picture:
    look = max(contact.looks, key=lambda look: look.confidence)
    chip = cut_chip(store, look, view_side_m(contact) / _VIEW_PX, _VIEW_PX)
    return chip.grey * chip.seen, None


def _ground(folder: Path, found: TrueObject) -> Picture:
    """The mosaic around a missed object, north up. It is black where there is none."""
    import rasterio
    from rasterio.warp import Resampling, reproject

    side, view_m = _VIEW_PX, max(_MISS_VIEW_M, 2 * found.length_m)
    grey = np.zeros((side, side), np.uint8)
    if (folder / "mosaic.tif").exists():
        with rasterio.open(folder / "mosaic.tif") as mosaic:
            reproject(
                rasterio.band(mosaic, 1),
                grey,
                dst_crs=f"+proj=aeqd +datum=WGS84 +lat_0={found.latitude} +lon_0={found.longitude}",
                dst_transform=rasterio.Affine(
                    view_m / side, 0, -view_m / 2, 0, -view_m / side, view_m / 2
                ),
                resampling=Resampling.bilinear,
            )
    half = side * max(found.length_m, 2) / view_m / 2
    return grey, side / 2 + np.array([-half, -half, half, half])
