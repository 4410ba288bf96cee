"""Runs a stage of fusion on a stream: its values live in state, and only changes go on.

Every change carries its time as a version, so the order in which changes arrive does not matter.
A value that is withdrawn upstream takes with it all that was made from it. So only the first stage
needs to expire: the others empty themselves.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import apache_beam as beam
import msgspec
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms import userstate
from apache_beam.utils.timestamp import Timestamp

from .coders import RecordCoder, register_records
from .stages import Item, Stage, outputs

_PHASE_S = 0.01
_REST_FACTOR = 5  # a key rests this many times as long as it worked, however large it grows
_TOMBSTONE_S = 3600.0  # far longer than any change is under way
_CLOCK_SLACK_S = 5.0


class Changes(msgspec.Struct, frozen=True, array_like=True):
    """What one key of one stage has changed for one key of a later stage. None withdraws."""

    source: str
    version_s: float
    values: dict[str, bytes | None]


register_records(Changes)

Digests = dict[tuple[str, str], dict[str, bytes]]  # by stage and key, then by id


def latest(log: Iterable[Changes], forget_before_s: float) -> list[Changes]:
    """The last word on each value, one to an entry, in a fixed order."""
    held: dict[tuple[str, str], tuple[float, bytes | None]] = {}
    for changes in sorted(log, key=lambda changes: changes.version_s):
        for name, value in changes.values.items():
            held[changes.source, name] = (changes.version_s, value)
    return [
        Changes(source, version_s, {name: value})
        for (source, name), (version_s, value) in sorted(held.items())
        if value is not None or version_s >= forget_before_s
    ]


def compare(
    items: Iterable[Item], sent: Digests
) -> tuple[dict[tuple[str, str], dict[str, bytes | None]], Digests]:
    """How encoded items differ from those sent before, and their digests for the next time."""
    changed: dict[tuple[str, str], dict[str, bytes | None]] = defaultdict(dict)
    digests: Digests = defaultdict(dict)
    for stage, key, name, value in items:
        digests[stage, key][name] = digest = blake2b(value, digest_size=8).digest()
        if sent.get((stage, key), {}).get(name) != digest:
            changed[stage, key][name] = value
    for place, names in sent.items():
        for name in names.keys() - digests.get(place, {}).keys():
            changed[place][name] = None
    return changed, dict(digests)


def next_tick_s(after_s: float, depth: int = 0) -> float:
    """Timers fall on whole seconds, each stage's just after those of the stages before it.

    So a change goes through all of them in one wave, and each key runs once for it.
    """
    phase_s = depth * _PHASE_S
    return round(math.floor(round(after_s - phase_s, 3)) + 1 + phase_s, 3)


@dataclass
class RunOnChange(beam.PTransform):
    """A stage of a streaming job. After `memory_s` without news, a key withdraws all it sent."""

    stage: Stage
    depth: int
    memory_s: float | None = None

    def expand(self, keyed: beam.PCollection) -> Any:
        return outputs(keyed, _Maintain(self.stage, self.depth, self.memory_s), self.stage, Changes)


class _Clock(msgspec.Struct):
    """Times are in event time."""

    due_s: float = 0.0  # of the run that is waiting, or else of the last
    waiting: bool = False
    rest_s: float = 0.0
    expires: bool = False


_LOG = beam.DoFn.StateParam(userstate.BagStateSpec("log", RecordCoder(Changes)))
_SENT = beam.DoFn.StateParam(userstate.ReadModifyWriteStateSpec("sent", RecordCoder(Digests)))
_CLOCK = beam.DoFn.StateParam(userstate.ReadModifyWriteStateSpec("clock", RecordCoder(_Clock)))
_DUE = beam.DoFn.TimerParam(userstate.TimerSpec("due", beam.TimeDomain.WATERMARK))
_EXPIRY = beam.DoFn.TimerParam(userstate.TimerSpec("expiry", beam.TimeDomain.WATERMARK))


class _Maintain(beam.DoFn):
    def __init__(self, stage: Stage, depth: int, memory_s: float | None) -> None:
        self.stage, self.depth, self.memory_s = stage, depth, memory_s

    def process(
        self,
        element: tuple[str, Changes],
        now: Timestamp = beam.DoFn.TimestampParam,
        log: Any = _LOG,
        state: Any = _CLOCK,
        due: Any = _DUE,
    ) -> None:
        log.add(element[1])
        clock = state.read() or _Clock()
        if not clock.waiting:
            due_s = next_tick_s(max(clock.due_s + clock.rest_s, float(now)), self.depth)
            due.set(Timestamp.of(due_s))
            state.write(_Clock(due_s, waiting=True))

    @userstate.on_timer(_DUE.timer_spec)
    def run(
        self,
        key: str = beam.DoFn.KeyParam,
        log: Any = _LOG,
        sent: Any = _SENT,
        state: Any = _CLOCK,
        expiry: Any = _EXPIRY,
    ) -> Iterator[Any]:
        began_s, now_s = time.thread_time(), state.read().due_s
        entries = list(log.read())
        held = latest(entries, now_s - _TOMBSTONE_S)
        if _size(entries) > 2 * _size(held):
            log.clear()
            for entry in held:
                log.add(entry)
        values = [value for entry in held for value in entry.values.values() if value is not None]
        changes = list(self.send(key, now_s, self.stage.apply(key, values), sent))
        keep_s = self.memory_s if values else _TOMBSTONE_S
        if keep_s is not None:
            expiry.set(Timestamp.of(now_s + keep_s))
        rest_s = _REST_FACTOR * (time.thread_time() - began_s)
        state.write(_Clock(now_s, rest_s=rest_s, expires=keep_s is not None))
        yield from changes

    @userstate.on_timer(_EXPIRY.timer_spec)
    def expire(
        self,
        key: str = beam.DoFn.KeyParam,
        now: Timestamp = beam.DoFn.TimestampParam,
        log: Any = _LOG,
        sent: Any = _SENT,
        state: Any = _CLOCK,
    ) -> Iterator[Any]:
        # A job that ends fires every timer early, and must leave its map standing.
        if not state.read().expires or float(now) > time.time() + _CLOCK_SLACK_S:
            return
        yield from self.send(key, float(now), (), sent)
        for held in (log, sent, state):
            held.clear()

    def send(self, key: str, now_s: float, items: Iterable[Item], sent: Any) -> Iterator[Any]:
        changed, digests = compare(items, sent.read() or {})
        if changed:
            sent.write(digests)
        source = f"{self.stage.name} {key}"
        for (stage, to), values in changed.items():
            yield TaggedOutput(stage, (to, Changes(source, now_s, values)))


def _size(entries: list[Changes]) -> int:
    return sum(64 + len(value or b"") for entry in entries for value in entry.values.values())
