"""Chains a stream's evidence into passes, half an hour of one vessel to a key.

Trace   by slot     hands its evidence on, and tells the next slot how the boat came there
Carry   by vessel   follows passes from slot to slot, however many they cross
Chain   by slot     takes up the passes where the last slot left them
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from ...schemas.evidence import Evidence, Track
from ...transforms.fusion.passes import GAP_WINDOWS, LEAD_IN_WINDOWS, End, chain, newest, skeleton
from .evidence import version_name
from .fusion import Fusion
from .stages import Item, Stage

SLOT_WINDOWS = LEAD_IN_WINDOWS  # so the slot before holds all the path that a pass looks back on


class _Own(msgspec.Struct, frozen=True, tag=True):
    evidence: Evidence


class _Path(msgspec.Struct, frozen=True, tag=True):
    first_us: int
    path: Track


class _Tip(msgspec.Struct, frozen=True, tag=True):
    end: End


def slot_key(evidence: Evidence) -> str:
    return _key(evidence.vessel, evidence.window // SLOT_WINDOWS)


@dataclass(frozen=True)
class Slots:
    fusion: Fusion

    def stages(self) -> list[Stage]:
        return [
            Stage("Trace", Evidence, _trace, ("Carry", "Chain")),
            Stage("Carry", list[Evidence], _carry, ("Chain",)),
            *self.fusion.stages(self.chain, _Own | _Path | _Tip),
        ]

    def chain(self, _: str, values: list[_Own | _Path | _Tip]) -> Iterator[Item]:
        if own := [value.evidence for value in values if isinstance(value, _Own)]:
            ends = [value.end for value in values if isinstance(value, _Tip)]
            earlier = sorted((v for v in values if isinstance(v, _Path)), key=lambda v: v.first_us)
            yield from self.fusion.chain(own[0].vessel, own, ends, [v.path for v in earlier])


def _trace(key: str, evidence: list[Evidence]) -> Iterator[Item]:
    facts = newest(evidence)
    vessel, slot = facts[0].vessel, facts[0].window // SLOT_WINDOWS
    for found in facts:
        name = version_name(found)
        yield Item("Chain", key, name, _Own(found))
        yield Item("Chain", _key(vessel, slot + 1), name, _Path(found.first_us, found.path))
    straight = [found for found in facts if found.stretches]
    if straight and _may_cross(straight[-1].window):
        # No pass spans a break, so what came before the last one has no bearing on the next slot.
        steps = enumerate(pairwise(found.window for found in straight), 1)
        first = max((k for k, (a, b) in steps if b - a > GAP_WINDOWS), default=0)
        yield Item("Carry", vessel, "", [skeleton(found) for found in straight[first:]])


def _carry(vessel: str, tails: list[list[Evidence]]) -> Iterator[Item]:
    tails.sort(key=lambda tail: tail[0].window)
    for run in chain(found for tail in tails for found in tail):
        last_legs = {leg.window // SLOT_WINDOWS: leg for leg in run.legs}
        for slot, leg in last_legs.items():
            if _may_cross(leg.window):
                yield Item("Chain", _key(vessel, slot + 1), run.id, _Tip(leg.end))


def _may_cross(window: int) -> bool:
    return window % SLOT_WINDOWS + GAP_WINDOWS >= SLOT_WINDOWS


def _key(vessel: str, slot: int) -> str:
    return f"{slot} {vessel}"
