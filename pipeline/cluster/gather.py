"""Makes a survey folder, for `serve` and `export`, from the evidence of a run on a cluster."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ...schemas.areas import read_area
from ...schemas.errors import UserError
from ..survey.fuser import Fuser
from ..survey.mapstore import read_map
from ..survey.outputs import write_outputs
from ..survey.store import check_writable, writing
from . import files
from .evidence import evidence_files, read_stored, without_older
from .run import INPUTS_NAME, RUN_NAME, Inputs, Job, read_run

# In degrees of latitude.
_NEAR_DEG = 0.03  # further than the longest layback and range together
_REGION_DEG = 0.11  # from the centre of an evidence file's region to its corners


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
    return build_survey(Job(place, run.settings, run.card), out, area, run.earlier_models)


def build_survey(
    job: Job, out: Path, area: str | None = None, earlier_models: Sequence[str] = ()
) -> dict[str, Any]:
    near = _nearness(area, _NEAR_DEG) if area else None
    paths = evidence_files(job, _nearness(area, _NEAR_DEG + _REGION_DEG) if area else None)
    evidence = without_older(read_stored(paths))
    wanted = (e for e in evidence if near is None or near(e.path.latitude, e.path.longitude))
    if (first := next(wanted, None)) is None:
        raise UserError(f"{job.folder} holds no evidence {f'near {area}' if area else 'yet'}.")
    if not area and (given := job.settings.search_area):
        area = files.local_copy(job.copy_of(given))
    with writing(out, replace(job.settings, search_area=area), job.card) as store:
        store.add_earlier_models(earlier_models)
        store.add_evidence(first)
        for found in wanted:
            store.add_evidence(found)
        if near is None and files.exists(job.path(INPUTS_NAME)):
            read = msgspec.json.decode(files.read_file(job.path(INPUTS_NAME)), type=Inputs)
            store.add_inputs(read.inputs)
            store.put(failed=read.failed)
        Fuser(store).settle()
        return write_outputs(store, read_map(store))


def _nearness(area: str, margin_deg: float) -> Callable[[ArrayLike, ArrayLike], bool]:
    """A test of whether any of some places lies near an area, which may run on past 180 degrees."""
    shape = read_area(area)
    stretch = 1 / max(np.cos(np.radians(np.abs(shape.bounds[1::2]).max())), 0.05)
    near = shape.buffer(margin_deg * stretch)
    shapely.prepare(near)

    def test(latitude: ArrayLike, longitude: ArrayLike) -> bool:
        longitudes = np.add.outer([-360, 0, 360], longitude)
        return bool(shapely.contains_xy(near, longitudes, latitude).any())

    return test
