"""Splits work by time, within files and across them, so that any worker can take any split."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import msgspec
import pyarrow as pa

from ...schemas.formats import LOCAL, Opener, Recording, Segment, open_recording
from ...schemas.settings import Settings
from ...transforms.sonar.windows import (
    BLOCK_US,
    WINDOW_BLOCKS,
    PingWindow,
    blocks_of,
    make_window,
    merge_block,
    split_blocks,
    window_at,
)
from .sources import Source, read_segment

SPLIT_WINDOWS = 150  # a quarter of an hour; each split reads four blocks more for its history
_OPEN_RECORDINGS = 4


class Part(msgspec.Struct, frozen=True):
    path: str
    vessel: str | None
    segment: Segment


class Split(msgspec.Struct, frozen=True):
    """The windows from `first` up to `stop`, and every segment that they read, in time order."""

    first: int
    stop: int
    parts: list[Part]


def plan_splits(
    sources: Iterable[Source], span: int = SPLIT_WINDOWS, context: Iterable[Source] = ()
) -> list[Split]:
    """`context` is read where it borders on the sources, but adds no work of its own."""
    sources, context = list(sources), list(context)
    # Archives may hold any boat, so with one among the inputs all boats are read together.
    mixed = any(source.input.vessel is None for source in sources + context)
    parts: dict[tuple[str, int], list[Part]] = defaultdict(list)
    wanted: dict[tuple[str, int], list[int]] = defaultdict(list)
    for number, source in enumerate(sources + context):
        about = source.input
        group = "" if mixed else about.vessel or ""
        for segment in source.segments:
            first, last = (
                segment.first_us // BLOCK_US,
                segment.last_us // BLOCK_US + WINDOW_BLOCKS - 1,
            )
            for index in range(first // span, last // span + 1):
                parts[group, index].append(Part(about.path, about.vessel, segment))
                if number < len(sources):
                    owning = last if context else window_at(segment.last_us)
                    low, high = max(first, index * span), min(owning + 1, (index + 1) * span)
                    wanted[group, index] += [low, high] if low < high else []
    spans: list[tuple[str, int, int]] = []
    for (group, _), ends in sorted(wanted.items()):
        if not ends:
            continue
        first, stop = min(ends), max(ends)
        # Runners deal splits out by count, so a sliver joins its neighbour.
        if spans and spans[-1][::2] == (group, first) and stop - spans[-1][1] <= 1.25 * span:
            first = spans.pop()[1]
        spans.append((group, first, stop))
    splits = []
    for group, first, stop in sorted(spans, key=lambda found: found[1]):
        begin_us, end_us = blocks_of(first).start * BLOCK_US, stop * BLOCK_US
        near = range(first // span, (stop - 1) // span + 1)
        once = {(p.path, id(p.segment)): p for index in near for p in parts[group, index]}
        read = [
            p
            for p in once.values()
            if p.segment.last_us >= begin_us and p.segment.first_us < end_us
        ]
        splits.append(Split(first, stop, sorted(read, key=lambda p: p.segment.first_us)))
    return splits


def read_split(split: Split, settings: Settings, opener: Opener = LOCAL) -> Iterator[PingWindow]:
    return read_splits([split], settings, opener)


def read_splits(
    splits: Iterable[Split], settings: Settings, opener: Opener = LOCAL
) -> Iterator[PingWindow]:
    """Recordings stay open from one split to the next, since opening an image decodes it all."""
    recording = lru_cache(_OPEN_RECORDINGS)(lambda path: open_recording(path, settings, opener))
    for split in splits:
        yield from _windows(split, recording)


def _windows(split: Split, recording: Callable[[str], Recording]) -> Iterator[PingWindow]:
    """Only the blocks that a window still needs are held."""
    arriving: dict[int, dict[str, list[pa.RecordBatch]]] = defaultdict(lambda: defaultdict(list))
    held: dict[str, dict[int, pa.RecordBatch]] = defaultdict(dict)
    parts = iter(split.parts)
    part = next(parts, None)
    for index in range(blocks_of(split.first).start, split.stop):
        while part and part.segment.first_us // BLOCK_US <= index:
            for vessel, batch in read_segment(recording(part.path), part.segment, part.vessel):
                for block, piece in split_blocks(batch):
                    if index <= block < split.stop:
                        arriving[block][vessel].append(piece)
            part = next(parts, None)
        for vessel, pieces in arriving.pop(index, {}).items():
            held[vessel][index] = merge_block(pieces)
        for vessel, blocks in held.items():
            blocks.pop(index - WINDOW_BLOCKS, None)
            if index >= split.first and (window := make_window(vessel, index, blocks)):
                yield window
