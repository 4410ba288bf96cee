"""How records cross between workers: msgpack and Arrow IPC, never pickle."""

from typing import Any

import apache_beam as beam
import msgspec
import pyarrow as pa

from ...schemas.pings import PING_SCHEMA
from ...transforms.sonar.windows import PingWindow


class RecordCoder(beam.coders.Coder):
    """Any type that msgspec can describe."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def encode(self, value: Any) -> bytes:
        return msgspec.msgpack.encode(value)

    def decode(self, encoded: bytes) -> Any:
        return msgspec.msgpack.decode(encoded, type=self.kind)

    def to_type_hint(self) -> Any:
        return self.kind

    @classmethod
    def from_type_hint(cls, typehint: Any, registry: Any) -> "RecordCoder":
        return cls(typehint)


class PingsCoder(beam.coders.Coder):
    """A batch of pings. A slice is sent alone, where pickle would send its whole parent."""

    def encode(self, value: pa.RecordBatch) -> bytes:
        return value.serialize().to_pybytes()

    def decode(self, encoded: bytes) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(pa.py_buffer(encoded), PING_SCHEMA)

    def to_type_hint(self) -> Any:
        return pa.RecordBatch


class WindowCoder(beam.coders.Coder):
    def encode(self, value: PingWindow) -> bytes:
        blocks = [memoryview(block.serialize()) for block in value.blocks]
        return msgspec.msgpack.encode((value.vessel, value.index, blocks))

    def decode(self, encoded: bytes) -> PingWindow:
        vessel, index, blocks = msgspec.msgpack.decode(encoded)
        return PingWindow(vessel, index, tuple(map(PingsCoder().decode, blocks)))

    def to_type_hint(self) -> Any:
        return PingWindow


beam.coders.registry.register_coder(pa.RecordBatch, PingsCoder)
beam.coders.registry.register_coder(PingWindow, WindowCoder)


def register_records(*kinds: Any) -> None:
    for kind in kinds:
        beam.coders.registry.register_coder(kind, RecordCoder)
