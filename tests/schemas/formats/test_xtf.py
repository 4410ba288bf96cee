"""XTF as other writers make it. The files are packed here from the offsets of the specification."""

import struct

import numpy as np
import pytest
from support.recordings import START_US, echoes_of, make_pings, read_all
from swathmap.schemas.errors import UserError
from swathmap.schemas.pings import SIDES, column

PORT, STARBOARD = (echoes_of(make_pings(), side)[0].astype("u1") for side in SIDES)
FIX = {160: ("d", 48.4), 168: ("d", -68.8)}


def packed(size, fields):
    block = bytearray(size)
    for offset, (kind, *values) in fields.items():
        struct.pack_into(f"<{kind}", block, offset, *values)
    return bytes(block)


def slot(kind, width=1, khz=0, more=None):
    return packed(128, {0: ("B", kind), 6: ("H", width), 32: ("f", khz)} | (more or {}))


def channel(number, samples, more=None):
    fields = {0: ("H", number), 4: ("f", 20), 42: ("I", len(samples))} | (more or {})
    return packed(64, fields) + samples.tobytes()


def ping(index, channels, more=FIX):
    body = b"".join(channels)
    clock = ("H6B", 2026, 6, 1, 9, 0, index // 10, index % 10 * 10)
    fields = {0: ("H", 0xFACE), 4: ("H", len(channels)), 10: ("I", 256 + len(body)), 14: clock}
    return packed(256, fields | {28: ("I", index)} | more) + body


def other_packet(kind, more=None):
    return packed(64, {0: ("HB", 0xFACE, kind), 10: ("I", 64)} | (more or {}))


SLOTS = [slot(1), slot(2)]
BOTH = [channel(0, PORT[::-1]), channel(1, STARBOARD)]


@pytest.fixture
def read(tmp_path):
    def read(packets, slots=SLOTS, units=3, **settings):
        header = packed(256, {0: ("B", 123), 164: ("2H", units, len(slots))}) + b"".join(slots)
        (tmp_path / "a.xtf").write_bytes(header + bytes(-len(header) % 1024) + b"".join(packets))
        return read_all(tmp_path / "a.xtf", **settings)

    return read


def assert_sides(batch, count=10):
    np.testing.assert_allclose(echoes_of(batch, "port"), [PORT] * count, rtol=1e-6)
    np.testing.assert_allclose(echoes_of(batch, "starboard"), [STARBOARD] * count, rtol=1e-6)


@pytest.mark.parametrize(
    ("slots", "numbers"),
    [
        ([slot(2), slot(1)], (1, 0)),
        ([slot(3), slot(1), slot(2)], (1, 2)),
        ([slot(3), slot(1), slot(2)], (0, 1)),
        ([slot(1), slot(2)], (1, 2)),
        ([slot(1), slot(2)], (0, 0)),
        ([slot(3)] * 6 + [slot(1), slot(2)], (6, 7)),
        ([slot(0, more={12: ("4s", name)}) for name in (b"Stbd", b"PORT")], (1, 0)),
    ],
    ids=["swapped", "slot", "sonar only", "from one", "unnumbered", "long header", "named"],
)
def test_channels_are_found_by_type(read, slots, numbers):
    channels = [channel(numbers[0], PORT[::-1]), channel(numbers[1], STARBOARD)]
    assert_sides(read([ping(k, channels) for k in range(10)], slots)[1])


def test_other_channels_and_packets_are_counted(read):
    channels = [channel(0, np.ones(50, "<u2")), channel(1, PORT[::-1]), channel(2, STARBOARD)]
    packets = [other_packet(3) + ping(k, channels) + other_packet(199) for k in range(10)]
    recording, batch = read(packets, [slot(0, 2), slot(1), slot(2)])
    assert_sides(batch)
    assert sorted(recording.skipped.values()) == [10, 20]
    with pytest.raises(UserError, match="no side-scan pings"):
        read([ping(0, channels[:1])], [slot(0, 2)])


def test_sides_in_packets_of_their_own_are_paired(read):
    assert_sides(read([ping(k, [side]) for k in range(10) for side in BOTH])[1])


@pytest.mark.parametrize(
    ("stated", "names"),
    [((0, 0, 0, 0), [0, 1]), ((400e3, 410e3, 100e3, 105e3), [410, 105])],
)
def test_four_channels_are_two_frequencies(read, stated, names):
    slots = [slot(1 + k % 2, khz=khz) for k, khz in enumerate(stated)]
    channels = [*BOTH, channel(2, PORT[::-1]), channel(3, STARBOARD)]
    _, batch = read([ping(k, channels) for k in range(5)], slots)
    assert_sides(batch)
    assert column(batch, "frequency_khz").tolist() == names * 5


def ibm(values):
    return (values.astype("<u4") << 16) | 0x42000000


@pytest.mark.parametrize(
    ("convert", "code"),
    [
        (lambda v: v.astype("<u2"), 0),
        (lambda v: v.astype("<i2") * np.resize([1, -1], len(v)).astype("<i2"), 3),
        (lambda v: v.astype("<u4"), 2),
        (lambda v: v.astype("<f4"), 5),
        (lambda v: v.astype("<f4"), 0),
        (ibm, 1),
    ],
    ids=["u16", "signed", "u32", "float", "undeclared float", "IBM"],
)
def test_sample_types(read, convert, code):
    channels = [channel(0, convert(PORT[::-1])), channel(1, convert(STARBOARD))]
    slots = [slot(kind, convert(PORT).itemsize, more={74: ("B", code)}) for kind in (1, 2)]
    assert_sides(read([ping(k, channels) for k in range(10)], slots)[1])


def test_weight_legacy_count_and_duration(read):
    more = {42: ("I", 0), 58: ("h", 3), 4: ("f", 0), 16: ("f", 0.04)}
    channels = [
        channel(k, s.astype("<u2") * 8, more) for k, s in enumerate((PORT[::-1], STARBOARD))
    ]
    slots = [slot(kind, 2, more={8: ("I", 200)}) for kind in (1, 2)]
    _, batch = read([ping(k, channels, FIX | {32: ("f", 1480)}) for k in range(10)], slots)
    assert_sides(batch)
    np.testing.assert_allclose(column(batch, "port_range_m"), 29.6)
    assert column(batch, "time_us")[3] == START_US + 300_000


def test_port_stored_near_to_far_is_noticed(read):
    recording, batch = read([ping(k, [channel(0, PORT), BOTH[1]]) for k in range(10)])
    assert_sides(batch)
    assert "near to far" in recording.notes[0]


def test_padding_on_a_lone_port_side_is_not_taken_for_water(read):
    stored = np.concatenate([np.zeros(30, "u1"), PORT[::-1]])
    _, batch = read([ping(k, [channel(0, stored)]) for k in range(10)])
    assert batch["port"][0].as_py() == stored[::-1].tobytes()


def test_echoes_that_say_nothing_leave_the_usual_order(read):
    noise = np.random.default_rng(0).integers(60, 100, (2, 200), dtype="u1")
    _, batch = read([ping(k, [channel(0, noise[0]), channel(1, noise[1])]) for k in range(10)])
    assert batch["port"][0].as_py() == noise[0, ::-1].tobytes()


@pytest.mark.parametrize("units", [0, 3])
def test_projected_positions_need_their_system(read, units):
    packets = [ping(k, BOTH, {160: ("2d", 0.0 + k / 1000, 500_000.0)}) for k in range(10)]
    with pytest.raises(UserError, match=r"projected positions.*--crs"):
        read(packets, units=units)
    for crs, cause in (("EPSG:4326", "not a projected"), ("zone 19", "not a known system")):
        with pytest.raises(UserError, match=cause):
            read(packets, units=units, crs=crs)
    _, batch = read(packets, units=units, crs="EPSG:32619")
    np.testing.assert_allclose(column(batch, "longitude"), -69)
    np.testing.assert_allclose(column(batch, "latitude"), 0, atol=1e-6)


def test_degrees_under_a_header_that_says_metres(read):
    _, batch = read([ping(k, BOTH) for k in range(10)], units=0, crs="EPSG:32619")
    assert set(column(batch, "latitude")) == {48.4}


def test_the_ships_position_or_a_navigation_packet_stands_in(read):
    ship = ping(0, BOTH, {128: ("2d", 48.1, -68.1)})
    _, batch = read([ship, other_packet(42, {33: ("2d", 48.2, -68.2)}), ping(1, BOTH, {})])
    assert column(batch, "latitude").tolist() == [48.1, 48.2]


@pytest.mark.parametrize(
    ("fields", "layback_m"),
    [
        ({184: ("f", 30)}, 30),
        ({184: ("f", 30), 128: ("2d", 48.4, -68.8)}, 30),
        ({184: ("f", 30), 128: ("2d", 48.40027, -68.8)}, 0),
        ({178: ("H", 50), 192: ("f", 30), 128: ("2d", 48.4, -68.8)}, 40),
        ({}, np.nan),
    ],
    ids=["stated", "at the ship", "already applied", "from the cable", "none"],
)
def test_layback_is_applied_once(read, fields, layback_m):
    _, batch = read([ping(0, BOTH, FIX | fields)])
    np.testing.assert_allclose(column(batch, "layback_m"), layback_m)


@pytest.mark.parametrize("length", [0, 13, 300, 2000, 7 << 20, 0xFFFFFFFF])
def test_a_wrong_length_costs_one_ping(read, length):
    packets = [ping(k, BOTH, FIX | ({10: ("I", length)} if k == 4 else {})) for k in range(11)]
    recording, batch = read(packets)
    assert_sides(batch)
    assert recording.skipped


def test_a_wrong_sample_count_costs_one_side(read):
    bad = [BOTH[0], channel(1, STARBOARD, {42: ("I", 0xFFFFFFFF)})]
    recording, batch = read([ping(k, bad if k == 4 else BOTH) for k in range(11)])
    assert [len(row) for row in batch["starboard"].to_pylist()] == [200] * 4 + [0] + [200] * 6
    assert recording.skipped == {"pings with an impossible layout": 1}
