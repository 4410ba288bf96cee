"""Why a message was not used, as told on the rejected topic."""

from typing import Literal

import msgspec

# Only a cluster gives the last two: a station takes pings however late, and counts its losses.
Reason = Literal["undecodable", "oversized", "invalid", "late", "lost"]

EXCERPT_BYTES = 1024


class BadMessage(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail[:1000]


class Rejection(msgspec.Struct, frozen=True, kw_only=True):
    """A message on the pings topic that was not used, or not all of it."""

    format_version: Literal[1] = 1
    reason: Reason
    detail: str
    topic: str
    partition: int
    offset: int
    size_bytes: int
    excerpt: bytes

    @property
    def key(self) -> bytes:
        return f"{self.partition}-{self.offset}".encode()
