"""Sends messages, and waits until the broker has them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from kafka import KafkaProducer, TopicPartition, errors

from ...schemas.maps import MapUpdate
from ...schemas.topics import Topics
from ...schemas.topics.features import encode_update

Message = tuple[str, bytes, bytes | None]  # topic, key and value

_IN_FLIGHT = 2000
_PATIENCE_S = 3.0


def update_messages(topics: Topics, update: MapUpdate) -> Iterator[Message]:
    return ((getattr(topics, kind), key, value) for kind, key, value in encode_update(update))


def send_update(producer: KafkaProducer, topics: Topics, update: MapUpdate) -> None:
    send_all(producer, update_messages(topics, update))


def send_all(
    producer: KafkaProducer, messages: Iterable[Message], stalled: Callable[[], None] = lambda: None
) -> dict[TopicPartition, int]:
    """Gives the offset after the last message on each partition, or raises a KafkaError.

    `stalled` is called every few seconds while the broker does not answer.
    """
    ends, remaining = {}, iter(messages)
    while chunk := list(itertools.islice(remaining, _IN_FLIGHT)):
        futures = [producer.send(topic, value, key) for topic, key, value in chunk]
        while True:
            with suppress(errors.KafkaTimeoutError):
                producer.flush(_PATIENCE_S)
                break
            stalled()
        for future in futures:
            sent = future.get()
            ends[sent.topic_partition] = sent.offset + 1
    return ends
