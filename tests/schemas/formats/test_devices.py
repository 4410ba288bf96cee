"""What is particular to Humminbird, Lowrance, JSF and Omniscan."""

import json
import shutil
import struct
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import START_US, echoes_of, make_pings, read_all, write
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import find_recordings
from swathmap.schemas.formats.nmea import sentences
from swathmap.schemas.formats.omniscan import OmniscanParser, omniscan_packets
from swathmap.schemas.formats.omniscan.packets import packet
from swathmap.schemas.pings import SIDES, column


@pytest.fixture
def card(tmp_path):
    write(tmp_path / "Rec 1.é.DAT", make_pings())
    return tmp_path


@pytest.mark.parametrize(
    "given", ["", "Rec 1.é.DAT", "Rec 1.é", "Rec 1.é/B003.SON", "Rec 1.é/B002.IDX"]
)
def test_any_part_of_a_humminbird_recording_opens_all_of_it(card, given):
    assert find_recordings([card / given]) == [str(card / "Rec 1.é.DAT")]
    _, batch = read_all(card / given)
    assert (len(batch), column(batch, "time_us")[0]) == (40, START_US)
    assert all(batch[side][0].as_py() for side in SIDES)


def test_a_beam_given_from_inside_its_folder_finds_the_date(card, monkeypatch):
    monkeypatch.chdir(card / "Rec 1.é")
    assert column(read_all("B002.SON")[1], "time_us")[0] == START_US


def test_humminbird_files_may_be_renamed_or_lost(card):
    folder = card / "Rec 1.é"
    for file in list(folder.iterdir()):
        file.unlink() if file.name != "B003.SON" else file.rename(folder / "b002.son")
    _, batch = read_all(card / "Rec 1.é.DAT")
    assert (bool(batch["port"][0].as_py()), bool(batch["starboard"][0].as_py())) == (False, True)
    (card / "Rec 1.é.DAT").rename(card / "other.DAT")
    recording, batch = read_all(folder)
    assert len(batch) == 40
    assert "only relative" in recording.notes[-1]
    with pytest.raises(UserError, match="Copy the folder other"):
        read_all(card / "other.DAT")


def test_two_humminbird_recordings_in_one_folder_stay_apart(tmp_path):
    for name, count in (("R1", 10), ("R2", 20)):
        write(tmp_path / f"{name}.DAT", make_pings(count))
        for beam in (tmp_path / name).glob("*.SON"):
            beam.rename(tmp_path / f"{name}_{beam.name}")
        shutil.rmtree(tmp_path / name)
    assert [len(read_all(path)[1]) for path in find_recordings([tmp_path])] == [10, 20]


def test_an_onix_has_no_date_and_spacing_can_be_given(card):
    (card / "Rec 1.é.DAT").write_bytes(b"\xc1" + bytes(47) + b"<NumberOfPings=40>" * 9)
    recording, batch = read_all(card / "Rec 1.é.DAT", sample_m=0.01)
    assert recording.notes == ["No .DAT file gives the date, so the times are only relative."]
    assert column(batch, "port_range_m")[0] == pytest.approx(10.52)


def test_humminbird_pings_that_share_a_time_are_still_paired(tmp_path):
    pings = make_pings(time_us=START_US + np.arange(40) // 3 * 300_000)
    assert len(read_all(write(tmp_path / "a.DAT", pings))[1]) == 40


def sl2_frame(channel, samples, limits_ft, index=0, depth_ft=0.0):
    head = bytearray(144)
    struct.pack_into(
        "<H2xHHI2f", head, 28, 144 + len(samples), channel, len(samples), index, *limits_ft
    )
    struct.pack_into("<if", head, 60, -1, depth_ft)
    struct.pack_into("<2i", head, 108, 1_000_000, 7_000_000)
    return bytes(head) + bytes(samples)


def read_sl2(tmp_path, *frames):
    (tmp_path / "a.sl2").write_bytes(struct.pack("<4H", 2, 1, 3200, 0) + b"".join(frames))
    return read_all(tmp_path / "a.sl2")[1]


def test_lowrance_sides_in_frames_of_their_own_take_depth_from_the_sounder(tmp_path):
    frames = [sl2_frame(0, [9] * 8, (0, 30), depth_ft=10), sl2_frame(3, [1, 2], (0, 50))]
    (ping,) = read_sl2(tmp_path, *frames, sl2_frame(4, [3, 4], (0, 50))).to_pylist()
    assert (ping["port"], ping["starboard"]) == (b"\1\2", b"\3\4")
    assert (ping["altitude_m"], ping["port_range_m"]) == pytest.approx((3.048, 15.24))


def test_a_lowrance_row_is_parted_where_its_limits_put_the_track(tmp_path):
    (ping,) = read_sl2(tmp_path, sl2_frame(5, range(8), (-10, 30))).to_pylist()
    assert (ping["port"], ping["starboard"]) == (b"\1\0", bytes(range(2, 8)))
    assert (ping["port_range_m"], ping["starboard_range_m"]) == pytest.approx((3.048, 9.144))


def test_undated_logs_get_days_of_their_own(tmp_path):
    logs = [read_sl2(tmp_path, sl2_frame(5, [k] * 8, (-9, 9))) for k in (1, 2, 1)]
    first, other, copy = (column(log, "time_us")[0] for log in logs)
    assert first == copy != other


def edited_jsf(tmp_path, edit, lead=b""):
    """`edit` changes each message in place. Offsets count from its 16-byte header."""
    data = write(tmp_path / "a.jsf", make_pings()).read_bytes()
    messages = [bytearray(data[at : at + 656]) for at in range(0, len(data), 656)]
    for message in messages:
        edit(message)
    (tmp_path / "a.jsf").write_bytes(lead + b"".join(messages))
    return tmp_path / "a.jsf"


def test_jsf_before_protocol_8_is_dated_by_year_and_day(tmp_path):
    _, batch = read_all(edited_jsf(tmp_path, lambda m: struct.pack_into("<i", m, 16, 0)))
    assert column(batch, "time_us")[12] == START_US + 1_200_000


def test_jsf_complex_samples_and_large_envelopes(tmp_path):
    def edit(message):
        complex_pairs = message[8] == 1
        struct.pack_into("<h", message, 16 + 34, complex_pairs)
        struct.pack_into("<H", message, 16 + 114, 100)
        struct.pack_into("<h", message, 16 + 168, -1)
        message[256:] = struct.pack("<2h", 3, -4) * 100 if complex_pairs else b"\0\x90" * 200

    _, batch = read_all(edited_jsf(tmp_path, edit))
    assert [set(echoes_of(batch, side).ravel()) for side in SIDES] == [{2 * 0x9000}, {10}]


def test_jsf_in_the_makers_compression_says_so(tmp_path):
    with pytest.raises(UserError, match="compressed"):
        read_all(edited_jsf(tmp_path, lambda m: struct.pack_into("<h", m, 16 + 34, 256)))


def test_jsf_in_decimetres_needs_a_system(tmp_path):
    path = edited_jsf(tmp_path, lambda m: struct.pack_into("<2ih", m, 96, 5_000_000, 10, 3))
    with pytest.raises(UserError, match="--crs"):
        read_all(path)
    np.testing.assert_allclose(column(read_all(path, crs="EPSG:32633")[1], "longitude"), 15)


def test_jsf_without_positions_takes_them_from_its_nmea(tmp_path):
    text = sentences(START_US, 10.5, -20.25, np.nan)
    lead = struct.pack("<HxxH6xi12x", 0x1601, 2002, 12 + len(text)) + text
    _, batch = read_all(edited_jsf(tmp_path, lambda m: struct.pack_into("<H", m, 46, 8), lead))
    assert set(column(batch, "longitude")) == {-20.25}


def profile(ms, channel=0, facing_deg=-90.0):
    head = struct.pack("<5I3HBx", ms // 50, 0, 20_000, ms, 450_000, 0, 2, 15_000, channel)
    head += struct.pack("<6f", 0, 0, 60, 20, facing_deg, 0)
    return packet(2198, head + struct.pack("<2H", 0, 65_535))


def session(clock):
    return packet(10, json.dumps({"timestamp": f"2026-06-01T{clock}Z", "os_uptime": None}).encode())


def mavlink(kind, lat):
    return packet(150, json.dumps({"message": {"type": kind, "lat": lat, "lon": 10**8}}).encode())


def read_svlog(tmp_path, *packets):
    (tmp_path / "a.svlog").write_bytes(b"".join(packets))
    return read_all(tmp_path / "a.svlog")


FIX = mavlink("GLOBAL_POSITION_INT", 500_000_000)


def test_omniscan_devices_keep_their_own_clocks_through_sessions_and_restarts(tmp_path):
    first = [profile(70_000), profile(900_000, 1, 90), profile(70_050), profile(900_050, 1, 90)]
    second = [profile(75_000), profile(74_950), profile(10)]
    _, batch = read_svlog(tmp_path, session("09:00:00"), FIX, *first, session("09:10:00"), *second)
    assert ((column(batch, "time_us") - START_US) // 1000).tolist() == [
        0,
        50,
        600_000,
        599_950,
        610_000,
    ]
    assert np.isnan(column(batch, "latitude")).tolist() == [False] * 2 + [True] * 3
    np.testing.assert_allclose(echoes_of(batch, "port"), [[10, 1000]] * 5, rtol=1e-5)


@pytest.mark.parametrize(
    ("channel", "facing_deg", "side"),
    [(0, 90, "starboard"), (255, 270, "port"), (1, 0, "starboard"), (0, 0, "port")],
)
def test_an_omniscans_side(tmp_path, channel, facing_deg, side):
    assert read_svlog(tmp_path, FIX, profile(0, channel, facing_deg))[1][side][0].as_py()


def test_omniscan_positions(tmp_path):
    sources = [
        packet(109, sentences(START_US, 48.0, 10.0, 77.0)),
        mavlink("GPS_RAW_INT", 490_000_000),
        FIX + mavlink("GPS_RAW_INT", 1) + mavlink("ADSB_VEHICLE", 2) + packet(150, b'{"lat"'),
    ]
    recording, batch = read_svlog(tmp_path, *(s + profile(50 * k) for k, s in enumerate(sources)))
    assert column(batch, "latitude").tolist() == [48, 49, 50]
    assert column(batch, "heading_deg")[0] == 77
    assert recording.skipped == {"damaged JSON packets": 1}


FEED = b"".join(omniscan_packets([make_pings(12)], logged=False))


@given(cuts=st.lists(st.integers(0, len(FEED)), max_size=30))
def test_a_live_feed_gives_the_same_pings_in_any_pieces(cuts):
    parser, edges = OmniscanParser(), [0, *sorted(cuts), len(FEED)]
    pieces = [b"noiseBR", *(FEED[a:b] for a, b in pairwise(edges))]
    batches = [parser.feed(piece, START_US) for piece in pieces]
    batch = pa.concat_batches([*batches, parser.feed(b"", START_US, final=True)])
    np.testing.assert_array_equal(column(batch, "time_us"), START_US + 100_000 * np.arange(12))
    for side in SIDES:
        np.testing.assert_allclose(echoes_of(batch, side), echoes_of(make_pings(12), side), 1e-3)
    assert (parser.skipped.total(), parser.dated) == (7, False)
