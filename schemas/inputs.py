"""The files that went into a survey, and those that could not."""

import msgspec


class Input(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    format: str
    device: str
    bytes: int
    sha256: str  # of its files, one after the other
    pings: int
    first_us: int
    last_us: int
    vessel: str | None = None  # None where the pings name their own
    skipped: dict[str, int] = {}  # bytes and records that held no usable ping, by reason
    notes: list[str] = []  # what the reader had to assume
    reading: str = ""  # a digest of the settings that it was read with


class Failure(msgspec.Struct, frozen=True):
    path: str
    message: str
