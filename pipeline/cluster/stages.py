"""Fusion on a cluster is a chain of stages, each a pure function of the values under one key.

A batch job groups each stage's values once. A streaming job keeps them in state and passes on
what changes. The functions are the same, and so is the answer.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
from apache_beam.pvalue import TaggedOutput

from .memory import release_freed_memory, send_output_in_small_parts

_log = logging.getLogger(__name__)


class Item(NamedTuple):
    """A value for a later stage. Its id tells it from the others that one call sends there."""

    stage: str
    key: str
    id: str
    value: Any


@dataclass(frozen=True)
class Stage:
    name: str
    takes: Any  # the type of its values
    function: Callable[[str, list[Any]], Iterable[Item]]
    feeds: tuple[str, ...]  # items for any other stage are not wanted

    def apply(self, key: str, values: Iterable[bytes]) -> Iterator[Item]:
        """The function, from encoded values to encoded values."""
        decode = msgspec.msgpack.Decoder(self.takes).decode
        if decoded := [decode(value) for value in values]:
            _log.debug("%s ran for %r, on %d values", self.name, key, len(decoded))
            for stage, to, name, value in self.function(key, decoded):
                if stage in self.feeds:
                    yield Item(stage, to, name, msgspec.msgpack.encode(value))


def pack(values: list[bytes]) -> bytes:
    """Values travel together and compressed: Beam holds several copies of all that is under way."""
    return zlib.compress(msgspec.msgpack.encode(values), 1)


def unpacked(packs: Iterable[bytes]) -> Iterator[bytes]:
    for found in packs:
        yield from msgspec.msgpack.decode(zlib.decompress(found), type=list[bytes])


def pack_items(items: Iterable[Item]) -> Iterator[Item]:
    """One item for each stage and key."""
    values = defaultdict(list)
    for item in items:
        values[item.stage, item.key].append(item.value)
    return (Item(stage, key, "", pack(some)) for (stage, key), some in values.items())


def connect(
    stages: Sequence[Stage], first: beam.PCollection, run: Callable[[Stage], beam.PTransform]
) -> dict[str, beam.PCollection]:
    """Joins stages, earliest first. Returns, by name, what they send to stages not among them."""
    waiting = defaultdict(list, {stages[0].name: [first]})

    def merged(name: str) -> beam.PCollection:
        parts = waiting.pop(name)
        return parts[0] if len(parts) == 1 else parts | f"To{name}" >> beam.Flatten()

    for stage in stages:
        sent = merged(stage.name) | stage.name >> run(stage)
        for name in stage.feeds:
            waiting[name].append(sent[name])
    return {name: merged(name) for name in list(waiting)}


def outputs(
    keyed: beam.PCollection, step: beam.DoFn, stage: Stage, kind: Any
) -> dict[str, beam.PCollection]:
    """Applies a DoFn that has a tagged output for each stage that `stage` feeds."""
    sent = keyed | beam.ParDo(step).with_outputs(*stage.feeds)
    for name in stage.feeds:
        sent[name].element_type = beam.typehints.KV[str, kind]
    return {name: sent[name] for name in stage.feeds}


@dataclass
class RunOnce(beam.PTransform):
    """A stage of a batch job, from packs to packs."""

    stage: Stage

    def expand(self, keyed: beam.PCollection) -> Any:
        return outputs(keyed | beam.GroupByKey(), _Apply(self.stage), self.stage, bytes)


class _Apply(beam.DoFn):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def start_bundle(self) -> None:
        send_output_in_small_parts()
        self.begun = False

    def process(self, group: tuple[str, Iterable[bytes]]) -> Iterator[Any]:
        if not self.begun:  # Flink starts a bundle while the stages before it are still at work
            release_freed_memory()
            self.begun = True
        key, packs = group
        for item in pack_items(self.stage.apply(key, unpacked(packs))):
            yield TaggedOutput(item.stage, (item.key, item.value))
