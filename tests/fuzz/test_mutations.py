"""A quick, seeded form of `fuzz.py`, and the inputs with which fuzzing once broke a parser."""

import random

import pytest
from support.fuzzing import SPLIT, TARGETS, seeds, survive

EXTREMES = (b"\xff\xff\xff\xff", b"\0\0\0\0", b"\xff\xff\xff\x7f", b"\0\0\x80\x7f", b"9e99", b",\n")
IMAGE = b"P5 16 4 255\n" + bytes(range(64)) + SPLIT
FOUND = [
    ("table", b"time,lat,lon\n2026-06-x 09:00:00,1,2\n"),
    ("table", b"date,time,lat,lon\n"),
    ("waterfall", IMAGE + b"lat,lon,range\n53,14,9\n53.001,14,9\n"),
    ("waterfall", IMAGE + b"image,lat,lon,range\nb,53,14,9\na,351,14,9\n"),
]


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_inputs_give_pings_or_a_message(name, tmp_path):
    rng, samples = random.Random(name), seeds(name, tmp_path)
    for _ in range(150):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.choice([1, 3, 20])):
            at, new = rng.randrange(len(data) + 1), rng.choice([rng.randbytes(1), *EXTREMES])
            data[at : at + rng.choice([len(new), len(new), 0, 40])] = new
        survive(name, bytes(data))


@pytest.mark.parametrize(("name", "data"), FOUND)
def test_what_fuzzing_found(name, data):
    survive(name, data)


def test_a_damaged_parquet_footer_does_not_abort_the_process(tmp_path):
    """Any of these bytes can make Arrow throw where Python cannot catch it."""
    (data,) = seeds("parquet", tmp_path)
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    for at in range(footer, data.index(b"ARROW:schema")):
        survive("parquet", data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
