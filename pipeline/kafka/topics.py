"""A survey's topics, made on first use."""

import threading
from contextlib import closing, suppress
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient, TopicPartition, errors

from ...schemas.errors import UserError
from ...schemas.topics import MAX_MESSAGE_BYTES, Topics, topics_of
from .clients import Unreachable, admin_client
from .settings import KafkaSettings

_DAY_MS = 86_400_000
_WATCH_EVERY_S = 5.0


class TopicInfo(NamedTuple):
    id: str  # a topic that is deleted and made again has a new one, and new offsets
    partitions: list[TopicPartition]


def topic_options(settings: KafkaSettings) -> dict[str, dict[str, Any]]:
    """By kind of topic. Replication is left to the broker."""
    expiring = {
        "cleanup.policy": "delete",
        "retention.ms": str(round(settings.retention_days * _DAY_MS)),
        # Retention must not run on a boat's clock, which may be years out.
        "message.timestamp.type": "LogAppendTime",
    }
    # The newest segment is never compacted, so a small one keeps a new subscriber's reading short.
    compacted = {"cleanup.policy": "compact", "segment.bytes": str(32 * 2**20)}
    # Room past our own limit lets an oversized message be told of on the rejected topic.
    roomy = {"max.message.bytes": str(2 * MAX_MESSAGE_BYTES)}
    return {
        "pings": {"num_partitions": settings.partitions, "configs": expiring | roomy},
        "detections": {"num_partitions": 1, "configs": compacted},
        "cells": {"num_partitions": 1, "configs": compacted},
        "contacts": {"num_partitions": 1, "configs": compacted},
        "rejected": {"num_partitions": 1, "configs": expiring},
    }


def ensure_topics(
    settings: KafkaSettings, survey: str, kinds: tuple[str, ...] = Topics._fields
) -> dict[str, TopicInfo]:
    """Makes those that are missing, and describes all by kind. Existing topics keep their setup."""
    return _describe(settings, survey, kinds, create=True)


def find_topics(
    settings: KafkaSettings, survey: str, kinds: tuple[str, ...] = Topics._fields
) -> dict[str, TopicInfo]:
    """Those that exist, by kind."""
    return _describe(settings, survey, kinds, create=False)


class TopicWatch:
    """Keeps `topics` current, making again any that is deleted. The first look must succeed."""

    def __init__(self, settings: KafkaSettings, survey: str) -> None:
        self.settings, self.survey = settings, survey
        self.topics = ensure_topics(settings, survey)
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="topics", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _watch(self) -> None:
        while not self._stop.wait(_WATCH_EVERY_S):
            with suppress(UserError):  # the reader and the publisher tell of outages
                self.topics = self.topics | ensure_topics(self.settings, self.survey)


def _describe(
    settings: KafkaSettings, survey: str, kinds: tuple[str, ...], *, create: bool
) -> dict[str, TopicInfo]:
    names = {getattr(topics_of(survey), kind): kind for kind in kinds}
    try:
        with closing(admin_client(settings)) as admin:
            found = _existing(admin, names)
            options = topic_options(settings)
            missing = {name: options[kind] for name, kind in names.items() if kind not in found}
            if not (create and missing):
                return found
            for result in admin.create_topics(missing, raise_errors=False)["topics"]:
                fault = errors.for_code(result["error_code"])
                if fault not in (errors.NoError, errors.TopicAlreadyExistsError):
                    raise fault(result["error_message"])
            admin.wait_for_topics(list(missing), timeout_ms=30_000)
            return _existing(admin, names)
    except errors.AuthorizationError as error:
        raise UserError(
            f"The Kafka broker at {settings.servers} does not let this user read or create "
            f"{', '.join(names)}. Ask its administrator."
        ) from error
    except errors.KafkaError as error:
        passing = isinstance(error, errors.RetriableError | errors.KafkaTimeoutError)
        raise (Unreachable if passing else UserError)(
            f"The Kafka broker at {settings.servers} could not give the topics of {survey}: "
            f"{error}. Check the broker's log and its advertised.listeners."
        ) from error


def _existing(admin: KafkaAdminClient, names: dict[str, str]) -> dict[str, TopicInfo]:
    found = {}
    for topic in admin.describe_topics(list(names)):
        name, fault = topic["name"], errors.for_code(topic["error_code"])
        if fault is errors.NoError:
            numbers = sorted(partition["partition_index"] for partition in topic["partitions"])
            partitions = [TopicPartition(name, number) for number in numbers]
            found[names[name]] = TopicInfo(str(topic.get("topic_id")), partitions)
        elif fault is not errors.UnknownTopicOrPartitionError:
            raise fault(name)
    return found
