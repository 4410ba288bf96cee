"""Beam transforms that fuse evidence into a live map. Neither shuffles, so they stream anywhere."""

from collections.abc import Callable
from typing import Any, Protocol

import apache_beam as beam

from ..schemas.evidence import Evidence
from ..schemas.maps import MapUpdate


class MapKeeper(Protocol):
    """Holds the looks of a survey between elements."""

    def bin_looks(self, evidence: Evidence) -> Any: ...

    def fuse_cells(self, binned: Any) -> MapUpdate: ...


class _Keeping(beam.PTransform):
    """`keeper` is picklable, and returns the process's one keeper each time that it is called."""

    def __init__(self, keeper: Callable[[], MapKeeper]) -> None:
        super().__init__()
        self._keeper = keeper


class BinLooks(_Keeping):
    """Evidence -> where looks changed, once it has been joined to its pass and placed."""

    def expand(self, evidence: beam.PCollection) -> beam.PCollection:
        return evidence | beam.Map(_bin_looks, self._keeper)


class FuseCells(_Keeping):
    """Where looks changed -> MapUpdate, with the cells and contacts that they bear on."""

    def expand(self, binned: beam.PCollection) -> beam.PCollection:
        return binned | beam.Map(_fuse_cells, self._keeper)


def _bin_looks(evidence: Evidence, keeper: Callable[[], MapKeeper]) -> Any:
    return keeper().bin_looks(evidence)


def _fuse_cells(binned: Any, keeper: Callable[[], MapKeeper]) -> MapUpdate:
    return keeper().fuse_cells(binned)
