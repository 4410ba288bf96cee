"""Copies what a pings topic still holds into Parquet archives, which `process` reads."""

import itertools
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from ...schemas.errors import UserError
from ...schemas.topics import topics_of
from ...schemas.topics.pings import vessel_of
from ...transforms.sonar.windows import merge_block, split_blocks
from ..live.archive import archive_name, write_durably
from .clients import consumer
from .settings import KafkaSettings
from .source import TopicReader
from .topics import find_topics

_HELD_BYTES = 128 * 2**20


def copy_history(settings: KafkaSettings, survey: str, folder: Path) -> Counter[str]:
    """Writes the pings that are there now under folder/pings, and counts what was passed over."""
    name = topics_of(survey).pings
    if not (topic := find_topics(settings, survey, ("pings",)).get("pings")):
        raise UserError(f"The broker at {settings.servers} has no topic {name}. Check --survey.")
    skipped, serials = Counter[str](), itertools.count(1)
    held = defaultdict[str, list[pa.RecordBatch]](list)
    held_bytes = Counter[str]()

    def write(vessel: str) -> None:
        blocks = defaultdict(list)
        for index, part in itertools.chain.from_iterable(map(split_blocks, held.pop(vessel))):
            blocks[index].append(part)
        path = folder / archive_name(vessel, min(blocks), next(serials))
        write_durably(path, (merge_block(blocks[index]) for index in sorted(blocks)))
        del held_bytes[vessel]

    with closing(consumer(settings, auto_offset_reset="none")) as client:
        reader, ends = TopicReader(client, topic, {}), client.end_offsets(topic.partitions)
        while any(client.position(partition) < end for partition, end in ends.items()):
            delivery = reader.read()
            if not reader.answered:
                raise UserError(f"The Kafka broker went away while {name} was read. Try again.")
            skipped.update(delivery.skipped)
            for batch in delivery.batches:
                held[vessel_of(batch)].append(batch)
                held_bytes[vessel_of(batch)] += batch.nbytes
            while held_bytes.total() > _HELD_BYTES:
                write(held_bytes.most_common(1)[0][0])
    for vessel in list(held):
        write(vessel)
    if next(serials) == 1:
        raise UserError(f"The topic {name} holds no pings. Check --survey, or feed it first.")
    return skipped
