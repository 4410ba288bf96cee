"""Pings as Arrow record batches: the shape that every source gives and every stage takes.

A row is one pulse at one frequency, with either side or both. No column holds nulls: an unknown
number is NaN and an absent side is empty bytes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

Side = Literal["port", "starboard"]
SIDES: tuple[Side, Side] = ("port", "starboard")

DEFAULT_VESSEL = "boat"
MAX_SAMPLES = 65_536  # a side
MAX_RANGE_M = 1_000.0

# Keyed by `sample_bytes`. Samples are little-endian and never negative.
SAMPLE_TYPES: dict[int, np.dtype] = {1: np.dtype("u1"), 2: np.dtype("<u2"), 4: np.dtype("<f4")}

# Name, type, and the value where a source gives none.
_COLUMNS: tuple[tuple[str, pa.DataType, Any], ...] = (
    ("time_us", pa.int64(), None),  # since 1970, UTC
    ("number", pa.int64(), None),  # the sonar's counter, rising with each ping
    ("frequency_khz", pa.float32(), 0.0),  # names the channel, so it must not jitter
    ("latitude", pa.float64(), np.nan),  # WGS 84, the last fix; layback not applied
    ("longitude", pa.float64(), np.nan),
    ("heading_deg", pa.float32(), np.nan),
    ("altitude_m", pa.float32(), np.nan),  # transducer above the bed
    ("layback_m", pa.float32(), np.nan),  # transducer behind the fix
    ("start_m", pa.float32(), 0.0),  # range at which the first sample begins
    ("port_range_m", pa.float32(), np.nan),  # range at which the last sample ends
    ("starboard_range_m", pa.float32(), np.nan),
    ("port_gain", pa.float32(), 1.0),  # echo = sample * gain
    ("starboard_gain", pa.float32(), 1.0),
    ("ground_range", pa.bool_(), False),  # the samples are already slant-range corrected
    ("sample_bytes", pa.uint8(), 1),
)
NUMERIC_COLUMNS = tuple(name for name, _, _ in _COLUMNS)
_NUMERIC_PLACES = list(range(1, len(_COLUMNS) + 1))

PING_SCHEMA = pa.schema(
    [
        ("vessel", pa.string()),
        *((name, kind) for name, kind, _ in _COLUMNS),
        *((side, pa.binary()) for side in SIDES),  # samples, near to far on both sides
    ]
)

Samples: TypeAlias = np.ndarray | Sequence[bytes] | pa.Array | None


def ping_batch(
    *, vessel: str = DEFAULT_VESSEL, port: Samples = None, starboard: Samples = None, **columns: Any
) -> pa.RecordBatch:
    """Builds a batch from scalars or arrays. A contiguous 2-D array of samples is not copied."""
    if unknown := columns.keys() - NUMERIC_COLUMNS:
        raise TypeError(f"not ping columns: {sorted(unknown)}")
    count = len(columns["time_us"])
    for samples in (port, starboard):
        if isinstance(samples, np.ndarray):
            columns.setdefault("sample_bytes", samples.itemsize)
    numbers = [
        _column(np.full(count, columns.get(name, default), kind.to_pandas_dtype()), kind)
        for name, kind, default in _COLUMNS
    ]
    arrays = [_names(vessel, count), *numbers, _samples(port, count), _samples(starboard, count)]
    return pa.RecordBatch.from_arrays(arrays, schema=PING_SCHEMA)


def with_vessel(batch: pa.RecordBatch, vessel: str) -> pa.RecordBatch:
    return batch.set_column(0, "vessel", _names(vessel, batch.num_rows))


def by_vessel(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
    names = batch.column("vessel").dictionary_encode()
    if len(names.dictionary) == 1:
        yield names.dictionary[0].as_py(), batch
        return
    codes = names.indices.to_numpy()
    for code, name in enumerate(names.dictionary.to_pylist()):
        yield name, batch.take(np.flatnonzero(codes == code))


def column(batch: pa.RecordBatch, name: str) -> np.ndarray:
    """A numeric column as a read-only array.

    Arrow's own conversions import pandas, which would double the time of a short command.
    """
    array = batch.column(name)
    data, start, count = array.buffers()[1] or b"", array.offset, len(array)
    if array.type == pa.bool_():
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[start : start + count].view(np.bool_)
    return np.frombuffer(data, array.type.to_pandas_dtype(), start + count)[start:]


def numeric_columns(batches: Sequence[pa.RecordBatch]) -> dict[str, np.ndarray]:
    """Every numeric column of some batches, end to end."""
    numbers = pa.concat_batches([batch.select(_NUMERIC_PLACES) for batch in batches])
    return {name: column(numbers, name) for name in NUMERIC_COLUMNS}


def sample_buffer(batch: pa.RecordBatch, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """One side's samples without a copy: row `i` is `data[offsets[i] : offsets[i + 1]]`."""
    array = batch.column(side)
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int32, array.offset + len(array) + 1)[array.offset :]
    return ends, np.frombuffer(data or b"", np.uint8)


def binary_array(rows: Sequence[bytes]) -> pa.Array:
    return _binary(pa.binary(), np.fromiter(map(len, rows), np.int64, len(rows)), b"".join(rows))


def _column(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    data = np.packbits(values, bitorder="little") if kind == pa.bool_() else values
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def _binary(kind: pa.DataType, lengths: np.ndarray, data: Any) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(lengths), buffers)


def _names(name: str, count: int) -> pa.Array:
    text = name.encode()
    return _binary(pa.string(), np.full(count, len(text)), text * count)


def _samples(samples: Samples, count: int) -> pa.Array:
    if isinstance(samples, pa.Array):
        return samples
    if isinstance(samples, np.ndarray):
        lengths = np.full(count, samples.shape[1] * samples.itemsize)
        return _binary(pa.binary(), lengths, np.ascontiguousarray(samples).reshape(-1))
    return binary_array([b""] * count if samples is None else samples)
