"""Makes a survey folder, for `serve` and `export`, from the evidence of a run on a cluster."""

from pathlib import Path
from typing import Any

import h3
import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from ...schemas.areas import read_area
from ...schemas.errors import UserError
from ...schemas.evidence import Evidence
from ..survey.fuser import Fuser
from ..survey.mapstore import read_map
from ..survey.outputs import write_outputs
from ..survey.store import check_writable, writing
from . import files
from .evidence import REGION_RESOLUTION, evidence_files, read_stored, without_older
from .run import INPUTS_NAME, RUN_NAME, Inputs, Job, read_run

_NEAR_DEG = 0.03  # of latitude: further than the longest layback and range together


def gather_run(place: str, out: Path, area: str | None = None) -> dict[str, Any]:
    """Adds a run's evidence, or the part near an area, to a survey. Returns the summary."""
    check_writable(out)
    place = files.absolute(place)
    with files.reaching(place):
        run = read_run(place)
    if run is None:
        raise UserError(
            f"{place} has no {RUN_NAME}. Give the --out of a `process` or `stream` that ran on a "
            "runner."
        )
    return build_survey(Job(place, run.settings, run.card), out, area)


def build_survey(job: Job, out: Path, area: str | None = None) -> dict[str, Any]:
    near = _surroundings(area) if area else None
    paths = evidence_files(job, _regions(near) if near else None)
    evidence = without_older(read_stored(paths))
    wanted = (found for found in evidence if near is None or _enters(found, near))
    if (first := next(wanted, None)) is None:
        raise UserError(f"{job.folder} holds no evidence {f'near {area}' if area else 'yet'}.")
    if not area and (given := job.settings.search_area):
        area = files.local_copy(job.copy_of(given))
    with writing(out, replace(job.settings, search_area=area), job.card) as store:
        store.add_evidence(first)
        for found in wanted:
            store.add_evidence(found)
        if near is None and files.exists(job.path(INPUTS_NAME)):
            read = msgspec.json.decode(files.read_file(job.path(INPUTS_NAME)), type=Inputs)
            store.add_inputs(read.inputs)
            store.put(failed=read.failed)
        Fuser(store).settle()
        return write_outputs(store, read_map(store))


def _surroundings(area: str) -> shapely.Geometry:
    shape = read_area(area)
    stretch = 1 / max(np.cos(np.radians(shape.centroid.y)), 0.05)
    near = shape.buffer(_NEAR_DEG * stretch)
    shapely.prepare(near)
    return near


def _regions(near: shapely.Geometry) -> set[str]:
    cells = h3.h3shape_to_cells_experimental(h3.geo_to_h3shape(near), REGION_RESOLUTION, "overlap")
    return set(cells)


def _enters(evidence: Evidence, near: shapely.Geometry) -> bool:
    return bool(shapely.contains_xy(near, evidence.path.longitude, evidence.path.latitude).any())
