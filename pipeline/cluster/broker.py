"""The way to a survey's topics, as a job carries it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from ...schemas.topics import Topics, topics_of
from ..kafka.settings import ENVIRONMENT_PREFIX, KafkaSettings, load_kafka_settings
from .files import local_copy

_SECRETS = ("password", "key_password")


@dataclass(frozen=True)
class Broker:
    """Runners store and show a job's graph, so it holds no secret: workers find their own."""

    public: KafkaSettings
    survey: str
    config: str | None

    @classmethod
    def of(cls, settings: KafkaSettings, survey: str, config: str | None) -> Self:
        public = replace(settings, security_protocol=settings.protocol, **dict.fromkeys(_SECRETS))
        return cls(public, survey, config)

    @property
    def topics(self) -> Topics:
        return topics_of(self.survey)

    def settings(self) -> KafkaSettings:
        if self.config:
            return load_kafka_settings(self.public.servers, Path(local_copy(self.config)))
        secrets = {name: os.environ.get(ENVIRONMENT_PREFIX + name.upper()) for name in _SECRETS}
        return replace(self.public, **secrets)
