"""What a batch run leaves: GeoParquet by region if it is large, and else a survey folder."""

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...schemas.maps import Contact, PlacedDetection
from ...schemas.topics.features import DetectionProperties, contact_feature, detection_feature
from ...transforms.fusion.arrays import unpack
from ...transforms.fusion.cells import cell_table, fuse_cells, searched_m2
from ...transforms.fusion.contacts import rank
from ...transforms.fusion.labels import Labels
from ...transforms.fusion.looks import LOOK
from ...transforms.fusion.notes import coarse_notes, shift_notes
from ..files import write_collection
from ..survey.outputs import OUTPUT_FILES
from ..survey.store import STORE_NAME
from ..survey.summary import Tally, summary_of
from ..survey.tables import write_cells, write_points
from . import files
from .fusion import ALL, Totals
from .gather import build_survey
from .memory import release_freed_memory
from .run import INPUTS_NAME, SUMMARY_NAME, Inputs, Job
from .stages import Item, Stage

CELLS_FOLDER, DETECTIONS_FOLDER = "cells.parquet", "detections.parquet"


@dataclass(frozen=True)
class Results:
    """A file's name and content follow from its region alone, so a retry changes nothing."""

    job: Job

    def stages(self) -> list[Stage]:
        return [
            Stage("Cells", bytes, self.cells, ("Totals",)),
            Stage("Detections", PlacedDetection, self.detections, ("Totals",)),
        ]

    def cells(self, region: str, looks: list[bytes]) -> Iterator[Item]:
        settings = self.job.settings
        cells = fuse_cells(unpack(looks, LOOK), settings)
        if len(cells):
            write_cells(
                cell_table(cells, Labels(settings, self.job.card).names), out := io.BytesIO()
            )
            files.write_file(self.job.path(CELLS_FOLDER, f"{region}.parquet"), out.getvalue())
            release_freed_memory()
            yield Item("Totals", ALL, "", Totals(cells=len(cells), searched_m2=searched_m2(cells)))

    def detections(self, region: str, placed: list[PlacedDetection]) -> Iterator[Item]:
        strong = sorted((p for p in placed if not p.detection.weak), key=lambda p: p.detection.id)
        if strong:
            self._write_detections(region, strong)
            yield Item("Totals", ALL, "", Totals(detections=len(strong)))

    def finish(self, partitioned: bool, totals: Iterable[bytes], contacts: Iterable[bytes]) -> None:
        """Writes the summary last, which marks the run as finished."""
        with tempfile.TemporaryDirectory(prefix="swathmap-") as temporary:
            folder = Path(temporary)
            if partitioned:
                self._summarise(folder, totals, contacts)
            else:
                build_survey(self.job, folder)
            for name in sorted((STORE_NAME, *OUTPUT_FILES), key=SUMMARY_NAME.__eq__):
                if (folder / name).exists():
                    with (
                        (folder / name).open("rb") as made,
                        files.creating(self.job.path(name)) as to,
                    ):
                        shutil.copyfileobj(made, to)

    def _summarise(self, folder: Path, totals: Iterable[bytes], contacts: Iterable[bytes]) -> None:
        job = self.job
        total = Totals.of(msgspec.msgpack.decode(part, type=Totals) for part in totals)
        ranked = rank(msgspec.msgpack.decode(contact, type=Contact) for contact in contacts)
        write_collection(map(contact_feature, ranked), folder / "contacts.geojson")
        # A reader of an empty result still finds its columns.
        if not total.detections:
            self._write_detections("none", [])
        if not total.cells:
            empty = cell_table(fuse_cells(unpack([], LOOK), job.settings), ["none"])
            write_cells(empty, out := io.BytesIO())
            files.write_file(job.path(CELLS_FOLDER, "none.parquet"), out.getvalue())
        read = msgspec.json.decode(files.read_file(job.path(INPUTS_NAME)), type=Inputs)
        target = Labels(job.settings, job.card).target
        coarse = coarse_notes(total.swept_m2, total.coarse_m2, target)
        summary = summary_of(
            job.settings,
            job.card,
            Tally.total(total.tallies),
            inputs=read.inputs,
            failed=read.failed,
            skipped={},
            notes=[*shift_notes(total.shifts), *coarse, *sorted(total.notes)],
            top=ranked,
            passes=len(total.shifts),
            searched_m2=round(total.searched_m2, 1),
            cells=total.cells,
            detections=total.detections,
            contacts=len(ranked),
        )
        (folder / SUMMARY_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(summary)))

    def _write_detections(self, region: str, placed: list[PlacedDetection]) -> None:
        write_points(list(map(detection_feature, placed)), DetectionProperties, out := io.BytesIO())
        files.write_file(self.job.path(DETECTIONS_FOLDER, f"{region}.parquet"), out.getvalue())
