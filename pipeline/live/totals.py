"""How much the survey and each boat have covered and found, kept current at a bounded cost."""

from collections import Counter, defaultdict
from itertools import islice
from typing import Any

import numpy as np

from ...schemas.evidence import Evidence
from ...transforms.sonar.plane import Plane
from ..survey import mapstore
from ..survey.store import Store
from .budget import Budget

_MOST_WINDOWS = 2000  # a turn, so that catching up on a long survey never holds up the status


class Totals:
    def __init__(self, store: Store) -> None:
        self.survey: dict[str, Any] = {}
        self.windows = 0  # stored so far, versions since replaced included
        self.swept_m2 = defaultdict[str, float](float)
        self.contacts = Counter[str]()
        self._store, self._version, self._budget = store, -1, Budget(0.01)
        store.db.execute(
            "CREATE TEMP TABLE swept (vessel, window, m2, PRIMARY KEY (vessel, window))"
        )

    def update(self, *, now: bool = False) -> None:
        db = self._store.db
        for seq, evidence in list(islice(self._store.evidence_since(self.windows), _MOST_WINDOWS)):
            self.windows = seq
            key, area = (evidence.vessel, evidence.window), swept_m2(evidence)
            held = db.execute("SELECT total(m2) FROM swept WHERE vessel = ? AND window = ?", key)
            self.swept_m2[evidence.vessel] += area - held.fetchone()[0]
            db.execute("REPLACE INTO swept VALUES (?, ?, ?)", (*key, area))
        version = mapstore.version(self._store)
        if version != self._version and (now or self._budget.allows):
            with self._budget.spending():
                self._version, self.survey = version, mapstore.totals(self._store)
                self.contacts = Counter(
                    vessel
                    for contact in mapstore.read_contacts(self._store)
                    for vessel in {look.vessel for look in contact.looks if look.detection_id}
                )


def swept_m2(evidence: Evidence) -> float:
    """The ground that a window saw, with each side taken at its widest frequency."""
    total = 0.0
    for stretch in evidence.stretches:
        latitude, longitude = np.array(stretch.track.latitude), np.array(stretch.track.longitude)
        steps_m = np.abs(np.diff(Plane(latitude[0], longitude[0]).points(latitude, longitude)))
        sides = defaultdict[str, float](float)
        for swath in stretch.swaths:
            widths_m = np.maximum(np.subtract(swath.far_m, swath.near_m), 0)
            sides[swath.side] = max(sides[swath.side], float(widths_m @ steps_m))
        total += sum(sides.values())
    return total
