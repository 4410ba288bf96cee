import base64
import json
import random

import numpy as np
import pyarrow as pa
import pytest
from swathmap.schemas.errors import UserError
from swathmap.schemas.pings import PING_SCHEMA, column, ping_batch, with_vessel
from swathmap.schemas.topics import MAX_MESSAGE_BYTES, topics_of
from swathmap.schemas.topics.pings import decode_pings, encode_pings
from swathmap.schemas.topics.rejections import BadMessage
from swathmap.schemas.validity import drop_invalid

PING = {"format_version": 1, "time_us": 5, "number": 1, "port": "AQIDBA==", "port_range_m": 9}


def pings(count=4, samples=8, **columns):
    echoes = np.random.default_rng(0).integers(0, 256, (count, samples), np.uint8)
    plain = {"time_us": np.arange(count), "number": np.arange(count), "port_range_m": 9}
    return ping_batch(port=echoes, **plain | columns)


def arrow(batch, version="1", **options):
    sink = pa.BufferOutputStream()
    schema = batch.schema.with_metadata({"format_version": version})
    with pa.ipc.new_stream(sink, schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def as_json(**changes):
    return json.dumps(PING | changes).encode()


def test_a_large_batch_travels_as_small_messages_and_comes_back_whole():
    batch = pings(3000, 1000).slice(7)
    values = list(encode_pings(batch))
    assert len(values) > 4
    assert max(map(len, values)) < 1_000_000
    back = pa.concat_batches([decode_pings(value) for value in values])
    assert str(back.to_pydict()) == str(batch.to_pydict())


def test_json_pings_take_their_vessel_from_the_key_and_default_the_rest():
    value = json.dumps([PING, PING | {"time_us": 6, "latitude": None, "sample_bytes": 2}])
    batch = decode_pings(value.encode(), "Måke".encode())
    assert batch.schema == PING_SCHEMA
    assert batch.column("vessel").to_pylist() == ["Måke"] * 2
    assert batch.column("port")[0].as_py() == bytes([1, 2, 3, 4])
    assert column(batch, "sample_bytes").tolist() == [1, 2]
    assert np.isnan(column(batch, "latitude")).all()


@pytest.mark.parametrize(
    ("value", "reason", "words"),
    [
        (None, "undecodable", "empty"),
        (b"\x80\x04cos\nsystem", "undecodable", "neither Arrow IPC nor JSON"),
        (b'{"vessel": "\xff"}', "undecodable", "neither"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "oversized", "limit"),
        (b"[]", "invalid", "length"),
        (as_json(format_version=2), "invalid", "format_version"),
        (as_json(lat=5), "invalid", "lat"),
        (as_json(latitude=91), "invalid", "latitude"),
        (as_json(number=2**70), "invalid", "number"),
        (as_json(port_range_m=None), "invalid", "port_range_m"),
        (as_json(port="not base64!"), "invalid", "port"),
        (as_json(vessel="a\x1b[2J"), "invalid", "printable"),
        (arrow(pings())[:-40], "undecodable", "damaged"),
        (arrow(pings(), version="2"), "invalid", "format_version is 2"),
        (arrow(pings().drop_columns("number")), "invalid", "columns"),
        (arrow(pings(), compression="zstd"), "invalid", "uncompressed"),
        (arrow(pings(0)), "invalid", "no ping"),
        (arrow(pings(20_001)), "oversized", "20001 pings"),
        (arrow(pa.concat_batches([pings(), with_vessel(pings(), "b")])), "invalid", "one vessel"),
        (arrow(pings(1).set_column(1, "time_us", pa.nulls(1, pa.int64()))), "invalid", "nulls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_its_cause(value, reason, words):
    with pytest.raises(BadMessage) as caught:
        decode_pings(value, b"boat")
    assert caught.value.reason == reason
    assert words in caught.value.detail


def test_one_invalid_ping_does_not_take_its_neighbours_with_it():
    batch = pings(5, 6, time_us=[0, -1, 2, 3, 4], sample_bytes=[1, 1, 4, 2, 3])
    kept, counts = drop_invalid(batch)
    assert column(kept, "time_us").tolist() == [0, 3]
    assert list(counts.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    "whole",
    [arrow(pings()), as_json(starboard=base64.b64encode(b"").decode())],
    ids=["arrow", "json"],
)
def test_damage_gives_pings_or_a_rejection_and_nothing_else(whole):
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(whole)
        for _ in range(rng.choice([1, 1, 2, 8])):
            damaged[rng.randrange(len(whole))] = rng.choice([0, 255, 127, rng.randrange(256)])
        try:
            drop_invalid(decode_pings(bytes(damaged), b"boat"))[0].validate(full=True)
        except BadMessage:
            refused += 1
    assert 300 < refused < 3000


@pytest.mark.parametrize("name", ["", "mill pond", "..", "sø", "a" * 201])
def test_a_survey_name_must_suit_kafka(name):
    with pytest.raises(UserError, match="--survey"):
        topics_of(name)
