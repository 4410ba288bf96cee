"""What must hold for all formats alike."""

import pickle

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import (
    START_US,
    SUFFIXES,
    MemoryFiles,
    echoes_of,
    make_pings,
    read_all,
    write,
)
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import (
    NoPositionError,
    Segment,
    find_recordings,
    framed,
    open_recording,
    read_pings,
)
from swathmap.schemas.formats.framing import DAMAGED
from swathmap.schemas.formats.humminbird.records import SAMPLE_M
from swathmap.schemas.pings import NUMERIC_COLUMNS, PING_SCHEMA, SIDES, column

FRAMED = (".xtf", ".jsf", ".DAT", ".sl2", ".sl3", ".svlog", ".logdoc")
ONE_FILE = tuple(suffix for suffix in FRAMED if suffix != ".DAT")
PRECISION_M = {".DAT": 0.6, ".sl2": 0.6, ".sl3": 0.6, ".jsf": 0.1}
SAMPLES, RANGE_M = 600, 600 * SAMPLE_M  # so that Humminbird need not resample


def pings(count=40, **changes):
    return make_pings(count, SAMPLES, RANGE_M, **changes)


def in_memory(folder, prefix="s3://bucket/day 1"):
    files = (file for file in folder.rglob("*") if file.is_file())
    return MemoryFiles(
        {f"{prefix}/{f.relative_to(folder).as_posix()}": f.read_bytes() for f in files}
    )


def assert_same(batch, other):
    for name in NUMERIC_COLUMNS:
        np.testing.assert_array_equal(column(batch, name), column(other, name), name)
    assert all(batch[side].equals(other[side]) for side in SIDES)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("latitude", "longitude"),
    [(53.47, 14.66), (-42.9, -73.5), (-16.8, 179.99998), (0.001, 11.99998)],
    ids=["north", "south-west", "antimeridian", "zone edge"],
)
def test_pings_come_back_within_the_formats_precision(tmp_path, suffix, latitude, longitude):
    steps = np.arange(40)
    sent = pings(
        time_us=START_US + 15 * 3_600_000_000 - 2_000_000 + 100_000 * steps,  # across midnight
        latitude=latitude + 1e-6 * steps,
        longitude=(longitude + 1e-6 * steps + 180) % 360 - 180,
    )
    recording, got = read_all(write(tmp_path / f"a{suffix}", sent))
    assert got.schema == PING_SCHEMA
    assert not recording.skipped
    np.testing.assert_array_equal(column(got, "time_us"), column(sent, "time_us"))
    for name in ("latitude", "longitude"):
        error_m = ((column(got, name) - column(sent, name) + 180) % 360 - 180) * 111_320
        assert np.abs(error_m).max() < PRECISION_M.get(suffix, 0.01)
    np.testing.assert_allclose(column(got, "heading_deg"), 30.8, atol=0.01)
    np.testing.assert_allclose(column(got, "altitude_m"), np.nan if suffix == ".svlog" else 3, 1e-6)
    assert (np.diff(column(got, "number")) > 0).all()
    for side in SIDES:
        np.testing.assert_allclose(column(got, f"{side}_range_m"), RANGE_M, atol=0.002)
        np.testing.assert_allclose(echoes_of(got, side), echoes_of(sent, side), rtol=1e-3)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_url_is_read_through_the_opener_and_segments_travel(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", pings())
    opener = in_memory(tmp_path)
    (url,) = find_recordings(["s3://bucket/day 1"], opener)
    assert url == f"s3://bucket/day 1/a{suffix}"
    (segment,) = open_recording(url, opener=opener).segments()
    packed = msgspec.msgpack.decode(msgspec.msgpack.encode(segment), type=Segment)
    for copy in (packed, pickle.loads(pickle.dumps(segment))):
        assert_same(open_recording(url, opener=opener).read(copy), read_all(path)[1])


@pytest.mark.parametrize("suffix", ONE_FILE)
def test_content_names_the_format(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", pings())
    name = open_recording(str(path)).format
    assert open_recording(str(path.rename(tmp_path / "Zażółć 1.JSF"))).format == name


@pytest.mark.parametrize("suffix", FRAMED)
@pytest.mark.parametrize("size", [7001, 20_000])
def test_the_size_of_segments_changes_nothing(tmp_path, monkeypatch, suffix, size):
    path = write(tmp_path / f"a{suffix}", pings(100))
    whole = read_all(path)[1]
    monkeypatch.setattr(framed, "SEGMENT_BYTES", size)
    assert len(list(open_recording(str(path)).segments())) > 3
    assert_same(read_all(path)[1], whole)
    assert_same(pa.concat_batches(read_pings(open_recording(str(path)))), whole)


@pytest.mark.parametrize("suffix", [*FRAMED, ".parquet"])
@pytest.mark.parametrize("side", SIDES)
def test_a_lone_side_stays_on_its_side(tmp_path, suffix, side):
    sent = pings(sides=(side,))
    _, got = read_all(write(tmp_path / f"a{suffix}", sent))
    np.testing.assert_allclose(echoes_of(got, side), echoes_of(sent, side), rtol=1e-3)
    assert set(got[SIDES[side == "port"]].to_pylist()) == {b""}


@pytest.mark.parametrize("suffix", FRAMED)
def test_range_and_samples_may_change(tmp_path, suffix):
    later = make_pings(
        20, 300, 30.0, time_us=START_US + 100_000 * np.arange(20, 40), number=np.arange(200, 220)
    )
    _, got = read_all(write(tmp_path / f"a{suffix}", make_pings(20, 200, 15.0), later))
    np.testing.assert_allclose(column(got, "port_range_m"), [15] * 20 + [30] * 20, atol=0.02)
    for part, range_m in ((got.slice(0, 20), 15), (got.slice(20), 30)):
        profile = echoes_of(part, "port").mean(axis=0)
        assert (profile > 80).argmax() / len(profile) * range_m == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("suffix", [".xtf", ".jsf", ".DAT", ".svlog"])
def test_sides_with_unequal_counts(tmp_path, suffix):
    both, port = pings(), pings(sides=("port",))
    path = write(tmp_path / f"a{suffix}", both.slice(0, 10), port.slice(10, 5), both.slice(15))
    _, got = read_all(path)
    assert [bool(row) for row in got["starboard"].to_pylist()] == [
        not 10 <= k < 15 for k in range(40)
    ]


@pytest.mark.parametrize("suffix", [".xtf", ".jsf"])
def test_two_frequencies_with_layback_and_a_late_start(tmp_path, monkeypatch, suffix):
    columns = {"layback_m": 25, "start_m": 2.0}
    low, high = (make_pings(frequency_khz=khz, range_m=22, **columns) for khz in (120, 850))
    sent = pa.concat_batches([low, high]).take(np.arange(80).reshape(2, 40).T.ravel())
    monkeypatch.setattr(framed, "SEGMENT_BYTES", 9000)
    _, got = read_all(write(tmp_path / f"a{suffix}", sent))
    for name in ("frequency_khz", "layback_m", "start_m", "port_range_m", "starboard_range_m"):
        np.testing.assert_allclose(column(got, name), column(sent, name), atol=0.01)


@pytest.mark.parametrize("suffix", FRAMED)
def test_unknown_navigation_is_nan_and_north_is_not(tmp_path, suffix):
    lost = np.arange(40) < 5
    sent = pings(
        latitude=np.where(lost, np.nan, 53.47),
        longitude=np.where(lost, np.nan, 14.66),
        heading_deg=np.where(lost, np.nan, 0),
        altitude_m=np.nan,
    )
    _, got = read_all(write(tmp_path / f"a{suffix}", sent))
    for name in ("latitude", "longitude", "heading_deg"):
        np.testing.assert_array_equal(np.isnan(column(got, name)), lost)
    assert np.isnan(column(got, "altitude_m")).all()


@pytest.mark.parametrize("suffix", FRAMED)
def test_no_position_asks_for_navigation_which_then_places_it(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", pings(latitude=np.nan, longitude=np.nan))
    with pytest.raises(NoPositionError, match=r"has no positions.*--nav"):
        read_all(path)
    nav = tmp_path / "track.csv"
    nav.write_text("time,lat,lon\n2026-06-01 11:00:00,50,10\n2026-06-01 11:00:04,50.00004,10\n")
    with pytest.raises(NoPositionError, match=r"--nav-offset SECONDS; -7200 lines up"):
        read_all(path, nav=str(nav))
    _, got = read_all(path, nav=str(nav), nav_offset_s=-7200)
    np.testing.assert_allclose(column(got, "latitude"), 50 + 1e-6 * np.arange(40), 0, 1e-10)
    np.testing.assert_allclose(column(got, "heading_deg"), 30.8, atol=0.01)


@pytest.fixture(scope="module", params=FRAMED)
def stored(request, tmp_path_factory):
    """A recording in memory, the file of it to damage, and its pings."""
    folder = tmp_path_factory.mktemp("stored")
    whole = read_all(write(folder / f"a{request.param}", pings(60)))[1]
    path = f"x/a{request.param}"
    return in_memory(folder, "x").files, path, path.replace(".DAT", "/B003.SON"), whole


def intact(batch, whole):
    """How many pings have both sides exactly as they were."""
    sides = [zip(*(b[side].to_pylist() for side in SIDES), strict=True) for b in (batch, whole)]
    return len(set(sides[0]) & set(sides[1]))


@given(back=st.integers(1, 20_000))
def test_a_file_cut_anywhere_keeps_every_whole_ping(stored, back):
    files, path, victim, whole = stored
    data = files[victim]
    recording, got = read_all(path, MemoryFiles(files | {victim: data[:-back]}))
    ping_bytes = (len(data) - recording.first_byte) / 60
    assert 60 - back / ping_bytes - 1.02 <= intact(got, whole) < 60
    assert recording.skipped[DAMAGED] < ping_bytes


@given(
    back=st.integers(6_000, 25_000),
    lost=st.integers(0, 600),
    junk=st.binary(max_size=300),
    size=st.sampled_from([9_001, 1 << 22]),
)
def test_damage_in_the_middle_costs_only_the_pings_that_it_touches(stored, back, lost, junk, size):
    files, path, victim, whole = stored
    data = files[victim]
    damaged = MemoryFiles(files | {victim: data[:-back] + junk + data[lost - back :]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framed, "SEGMENT_BYTES", size)
        recording, got = read_all(path, damaged)
    assert intact(got, whole) >= 58
    assert recording.skipped or lost == len(junk)


def test_bytes_between_records_are_counted_exactly(stored):
    files, path, victim, whole = stored
    recording = open_recording(path, opener=MemoryFiles(files))
    records = recording.load(len(recording.files) - 1, recording.first_byte, 1 << 22, True)
    at = recording.first_byte + int(records.starts[len(records) // 2])
    data = files[victim][:at] + bytes(777) + files[victim][at:] + b"\x1a\n"
    recording, got = read_all(path, MemoryFiles(files | {victim: data}))
    assert_same(got, whole)
    assert recording.skipped == {DAMAGED: 779}


@pytest.mark.parametrize("records_before", [1, 2, 3, 4, 5])
def test_reading_goes_on_past_a_blank_longer_than_any_record(stored, monkeypatch, records_before):
    files, path, victim, whole = stored
    recording = open_recording(path, opener=MemoryFiles(files))
    records = recording.load(len(recording.files) - 1, recording.first_byte, 1 << 22, True)
    at = recording.first_byte + int(records.starts[records_before])
    monkeypatch.setattr(framed, "SEGMENT_BYTES", 10_000)
    monkeypatch.setattr(framed, "MAX_RECORD_BYTES", 20_000)
    data = files[victim][:at] + bytes(100_000) + files[victim][at:]
    recording, got = read_all(path, MemoryFiles(files | {victim: data}))
    for side in SIDES:
        assert [row for row in got[side].to_pylist() if row] == whole[side].to_pylist()
    assert recording.skipped == {DAMAGED: 100_000}


@given(steps=st.lists(st.integers(1, 15_000), max_size=12))
def test_a_growing_file_gives_each_ping_once(stored, steps):
    files, path, victim, whole = stored
    opener, last, batches = MemoryFiles(dict(files)), None, []
    sizes = [*(len(files[victim]) - 30_000 + np.cumsum([0, *steps])), None]
    for size in sizes:
        opener.files[victim] = files[victim][:size]
        recording = open_recording(path, opener=opener)
        for last in recording.segments(after=last, growing=size is not None):  # noqa: B020
            batches.append(recording.read(last))
    assert_same(pa.concat_batches(batches), whole)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"samples": 70_000}, "more than 65,536 samples"),
        ({"range_m": 1200.0}, "range over 1,000 m"),
    ],
)
def test_pings_beyond_the_limits_are_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(UserError, match=cause):
        read_all(write(tmp_path / "a.xtf", make_pings(2, **changes)))


def test_one_wild_time_is_dropped_but_a_second_outing_is_not(tmp_path):
    time_us = START_US + 100_000 * np.arange(40)
    time_us[7] += 10**15
    time_us[25:] += 10**11
    recording, got = read_all(write(tmp_path / "a.xtf", pings(time_us=time_us)))
    np.testing.assert_array_equal(column(got, "time_us"), np.delete(time_us, 7))
    assert recording.skipped == {"sides with an impossible time": 2}


def test_a_file_that_changes_after_indexing_is_refused(tmp_path):
    path = write(tmp_path / "a.xtf", pings())
    (segment,) = open_recording(str(path)).segments()
    write(path, pings(20))
    with pytest.raises(UserError, match="changed while"):
        open_recording(str(path)).read(segment)


@pytest.mark.parametrize("suffix", [".jsf", ".svlog"])
def test_a_headerless_file_may_begin_in_mid_record(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", pings())
    path.write_bytes(path.read_bytes()[5000:])
    assert len(read_all(path)[1]) >= 38
