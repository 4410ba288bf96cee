"""Third-party readers agree on the files that we write."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from support.recordings import START_US, echoes_of, make_pings, read_all, write
from swathmap.schemas.formats.humminbird import write_humminbird
from swathmap.schemas.formats.nmea import sentences
from swathmap.schemas.pings import SIDES, column

SENT = make_pings(latitude=-42.9, longitude=147.3, layback_m=12.5)
PORT, STARBOARD = (echoes_of(SENT, side) for side in SIDES)


def test_pyxtf(tmp_path):
    pyxtf = pytest.importorskip("pyxtf")
    header, packets = pyxtf.xtf_read(str(write(tmp_path / "a.xtf", SENT)))
    pings = packets[pyxtf.XTFHeaderType.sonar]
    assert [info.TypeOfChannel for info in header.sonar_info] == [1, 2]
    np.testing.assert_array_equal([ping.data[0][::-1] for ping in pings], PORT)
    np.testing.assert_array_equal([ping.data[1] for ping in pings], STARBOARD)
    last = pings[-1]
    assert last.get_time() == np.datetime64("2026-06-01T09:00:03.900")
    assert (last.SensorYcoordinate, last.SensorXcoordinate) == (-42.9, 147.3)
    assert (last.SensorPrimaryAltitude, last.Layback) == (3, 12.5)
    assert last.ping_chan_headers[1].SlantRange == 20


@pytest.mark.parametrize("suffix", [".sl2", ".sl3"])
def test_sllib(tmp_path, suffix):
    sllib = pytest.importorskip("sllib")
    with write(tmp_path / f"a{suffix}", SENT).open("rb") as file:
        frames = list(sllib.Reader(file))
    np.testing.assert_array_equal(
        [list(f.packet) for f in frames], np.hstack([PORT[:, ::-1], STARBOARD])
    )
    last = frames[-1]
    assert (last.channel, last.time1) == (5, 3900)
    assert (last.latitude, last.longitude) == pytest.approx((-42.9, 147.3), abs=1e-5)
    assert (last.water_depth_m, last.heading_deg) == pytest.approx((3, 30.8), abs=0.01)
    assert sorted([last.upper_limit, last.lower_limit]) == pytest.approx([-65.617, 65.617], 1e-4)


def test_pyjsf(tmp_path):
    messages = pytest.importorskip("pyjsf.jsf_io").jsf_read(write(tmp_path / "a.jsf", SENT))
    for channel, sent in enumerate((PORT, STARBOARD)):
        echoes = [echo for head, _, echo in messages if head.channel_number == channel]
        np.testing.assert_array_equal(echoes, sent)
    trace = messages[-1][1]
    assert (trace.ping_time, trace.milliseconds) == (START_US // 10**6 + 3, 32_403_900)
    assert (trace.year, trace.day, trace.coordinate_units) == (2026, 152, 2)
    assert (trace.latitude, trace.longitude) == (-42.9 * 600_000, 147.3 * 600_000)
    assert (trace.altitude, trace.compass_heading, trace.layback) == (3000, 3080, 12.5)
    range_m = trace.number_samples * trace.sampling_interval * 1e-9 * trace.sound_speed / 2
    assert (range_m, trace.pulse_start_freq) == (pytest.approx(20, abs=0.001), 45_500)


def test_the_makers_omniscan_library(tmp_path):
    omniscan = pytest.importorskip("brping").Omniscan450
    with write(tmp_path / "a.svlog", SENT).open("rb") as file:
        messages = list(iter(lambda: omniscan.read_packet(file), None))
    profiles = [message for message in messages if message.message_id == 2198]
    assert len(profiles) == 80
    assert all(profile.verify_checksum() for profile in profiles)
    for profile, sent, facing_deg in zip(profiles[-2:], (PORT, STARBOARD), (-90, 90), strict=True):
        profile.pwr_results = np.frombuffer(profile.pwr_results, "<u2").tolist()
        np.testing.assert_allclose(
            omniscan.scale_power(profile), 20 * np.log10(sent[-1]), atol=0.01
        )
        assert (profile.length_mm, profile.timestamp_ms) == (20_000, 3900)
        assert profile.transducer_heading_deg == facing_deg
    assert json.loads(messages[1].msg_data[8:-2])["message"]["lat"] == -429_000_000


@pytest.mark.parametrize("header_bytes", [67, 72, 152])
def test_pingverter(tmp_path, header_bytes):
    other = pytest.importorskip("pingverter.humminbird_class").hum(str(tmp_path / "a.DAT"))
    write_humminbird(tmp_path / "a.DAT", [SENT], header_bytes)
    _, ours = read_all(tmp_path / "a.DAT")
    other.tempC = 1.0
    other._getHumDatStruct()
    other._getHumdat()
    assert other.humDat["unix_time"] * 10**6 == column(ours, "time_us")[0] == START_US
    beam = tmp_path / "a" / "B003.SON"
    other.frame_header_size = other._cntHead(str(beam))
    assert other.frame_header_size == header_bytes
    other._getHeadStruct()
    with beam.open("rb") as file:
        header, _ = other._getPingHeader(file, other._getPingHeader(file, 0)[1])
        assert file.read(header["ping_cnt"]) == ours["starboard"][1].as_py()
    names = ("time_s", "beam", "f", "inst_dep_m", "instr_heading")
    assert [header[name] for name in names] == [100, 3, 455_000, 30, 308]
    assert np.degrees(header["utm_e"] / 6_378_388) == pytest.approx(column(ours, "longitude")[1])


def test_pynmea2():
    pynmea2 = pytest.importorskip("pynmea2")
    lines = sentences(START_US + 250_000, -42.9999999999, -7.25, 12.5).decode().split()
    heading, fix = (pynmea2.parse(line, check=True) for line in lines)
    assert fix.datetime == datetime(2026, 6, 1, 9, 0, 0, 250_000, UTC)
    assert (fix.latitude, fix.longitude, heading.heading) == (-43, -7.25, 12.5)
