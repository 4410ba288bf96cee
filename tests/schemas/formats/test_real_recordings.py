"""The real recordings against the values that other readers got from them."""

import hashlib
import json
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from support.recordings import read_all
from support.shared import shared_path
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import find_recordings, open_recording
from swathmap.schemas.formats.nmea import NmeaParser
from swathmap.schemas.formats.xtf import write_xtf
from swathmap.schemas.pings import SAMPLE_TYPES, SIDES, column, ping_batch

WRECK = "xtf-wreck/scotsman-iver2.xtf"
RIVER = "humminbird-river/test.DAT"
REEF = "starfish-reef/20160112_110920_BARBADOS_IVER2-218_WP32.logdoc"


def real(name):
    expected = json.loads(shared_path("recordings/expected.json").read_text())[name]
    return *read_all(shared_path(f"recordings/{name}")), expected


def rows_of(batch, side):
    kind = SAMPLE_TYPES[column(batch, "sample_bytes")[0]]
    return [np.frombuffer(row, kind) for row in batch[side].to_pylist()]


def assert_samples(rows, expected):
    assert Counter(str(len(row)) for row in rows) == expected["samples"]
    digest = hashlib.sha256(b"".join(row.tobytes() for row in rows)).hexdigest()
    assert digest == expected["sha256_stored_order"]


def assert_navigation(batch, expected):
    places = np.stack([column(batch, "latitude"), column(batch, "longitude")], axis=1)
    fixes = places[np.isfinite(places[:, 0])]
    assert len(places) - len(fixes) == expected["nav"]["zero_fixes"]
    np.testing.assert_allclose(fixes[0], expected["nav"]["first"], rtol=0, atol=1e-8)
    np.testing.assert_allclose(fixes[-1], expected["nav"]["last"], rtol=0, atol=1e-8)
    if "time" in expected:
        times = column(batch, "time_us")[[0, -1]].astype("M8[us]").astype("M8[ms]").astype(str)
        assert times.tolist() == [expected["time"]["first"], expected["time"]["last"]]


def test_the_wreck():
    recording, batch, expected = real(WRECK)
    assert_samples([row[::-1] for row in rows_of(batch, "port")], expected["port"])
    assert_samples(rows_of(batch, "starboard"), expected["starboard"])
    assert_navigation(batch, expected)
    np.testing.assert_allclose(column(batch, "port_range_m"), 29.984, atol=1e-3)
    assert np.nanmax(column(batch, "altitude_m")) == pytest.approx(expected["altitude_m"][1])
    assert np.isnan(column(batch, "altitude_m")).sum() == expected["altitude_zero"]
    assert set(column(batch, "frequency_khz")) == {600}
    assert not recording.skipped


def test_the_river():
    recording, batch, expected = real(RIVER)
    for side, beam in zip(SIDES, ("B002", "B003"), strict=True):
        assert_samples(rows_of(batch, side), expected["beams"][beam])
    beam = expected["beams"]["B002"]
    assert_navigation(batch, beam)
    for name, key in (("heading_deg", "heading_deg"), ("altitude_m", "depth_m")):
        assert [column(batch, name).min(), column(batch, name).max()] == pytest.approx(beam[key])
    estimate_m = 1495 * expected["pingverter_m_per_sample_estimate"]
    assert np.median(column(batch, "port_range_m")) == pytest.approx(estimate_m, rel=0.015)
    assert not recording.skipped


def test_the_reef():
    recording, batch, expected = real(REEF)
    for side in SIDES:
        assert_samples(rows_of(batch, side), expected[side])
    assert_navigation(batch, expected)
    altitude = column(batch, "altitude_m")
    assert [altitude.min(), altitude.max()] == pytest.approx(expected["scalars"]["0x29"], abs=1e-3)
    assert (recording.device, recording.skipped) == ("StarFish 452", {})


@pytest.mark.parametrize("name", ["lowrance-sl2/version-1.sl2", "lowrance-sl3/40MCAL3.sl3"])
def test_lowrance_logs(name):
    recording, batch, expected = real(name)
    halves = zip(rows_of(batch, "port"), rows_of(batch, "starboard"), strict=True)
    channel = expected["channels"]["5"]
    assert_samples([np.concatenate([port[::-1], other]) for port, other in halves], channel)
    assert_navigation(batch, channel)
    np.testing.assert_allclose(column(batch, "starboard_range_m"), 5 * 0.3048)
    assert np.ptp(column(batch, "time_us")) == 1000 * np.ptp(channel["time_ms"])
    assert np.isnan(column(batch, "heading_deg")).all()
    assert np.isfinite(column(batch, "altitude_m")).all()
    total = sum(each["pings"] for each in expected["channels"].values())
    assert recording.skipped["pings of channels that are not side-scan"] == total - len(batch)


def test_a_log_without_side_scan_says_so():
    with pytest.raises(UserError, match=r"example.sl2 has no side-scan.*1,308 pings"):
        real("lowrance-no-sidescan/example.sl2")


def test_the_nmea_log():
    path = shared_path("recordings/nmea/gofree-merrimac.log")
    expected = json.loads(shared_path("recordings/expected.json").read_text())
    expected = expected["nmea/gofree-merrimac.log"]
    parser, data = NmeaParser(), path.read_bytes()
    fixes = [fix for at in range(0, len(data), 97) for fix in parser.feed(data[at : at + 97])]
    assert len(fixes) == 3 * expected["rmc_fixes"]
    assert not parser.skipped
    assert [*fixes[0][2:4], *fixes[-1][2:4]] == pytest.approx(
        expected["nav"]["first"] + expected["nav"]["last"], abs=1e-9
    )
    assert str(datetime.fromtimestamp(fixes[-1].time_us / 1e6, UTC)) == expected["time"]["last"]
    assert fixes[3].heading_deg == pytest.approx(182.4, abs=0.5)
    with pytest.raises(UserError, match=r"NMEA log.*--nav"):
        open_recording(str(path))


def test_the_folder_holds_six_recordings():
    assert len(find_recordings([str(shared_path("recordings"))])) == 6


@pytest.mark.parametrize("name", [WRECK, RIVER, REEF])
@pytest.mark.parametrize("sides", [SIDES, ("port",)])
@pytest.mark.parametrize("outward", [False, True])
def test_real_echoes_show_which_way_an_xtf_stores_port(tmp_path, name, sides, outward):
    _, batch, _ = real(name)
    batch = batch.slice(0, 230) if name == RIVER else batch
    samples = {side: np.stack(rows_of(batch, side)) for side in sides}
    stored = samples | {"port": samples["port"][:, :: -1 if outward else 1]}
    ranges = {f"{side}_range_m": 30 for side in sides}
    time_us = column(batch, "time_us")
    pings = ping_batch(time_us=time_us, number=0, latitude=1, longitude=1, **stored, **ranges)
    write_xtf(tmp_path / "a.xtf", [pings])
    np.testing.assert_array_equal(rows_of(read_all(tmp_path / "a.xtf")[1], "port"), samples["port"])


@pytest.mark.parametrize("name", [WRECK, RIVER, REEF])
def test_a_picture_of_real_echoes_is_seen_to_be_in_slant_range(tmp_path, name):
    from swathmap.schemas.formats.waterfall import write_waterfall

    _, batch, _ = real(name)
    write_waterfall(tmp_path / "a.png", [batch.slice(1, 230)])
    assert not column(read_all(tmp_path / "a.png")[1], "ground_range").any()
