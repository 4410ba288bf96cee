"""One track, in every form that people save it in."""

from math import isnan

import numpy as np
import pytest
from support.recordings import START_US, MemoryFiles
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats.navigation import load_fixes, timed_track
from swathmap.schemas.formats.nmea import NmeaParser

JUNE_13_US = START_US + 12 * 86_400_000_000 + 12 * 3_600_000_000  # 21:00 UTC
SOUTH_WEST = {"latitude": -42.5005, "longitude": -73.251}  # half-way between the two fixes


def track(text, crs=None):
    data = text.encode() if isinstance(text, str) else text
    return timed_track("nav", load_fixes("nav", crs, MemoryFiles({"nav": data})), 0.0)


def assert_same_track(text, crs=None, tolerance=1e-7):
    found = track(text, crs).at(np.array([JUNE_13_US + 5_000_000]))
    assert {name: found[name][0] for name in SOUTH_WEST} == pytest.approx(SOUTH_WEST, abs=tolerance)


def table(first, second, title="time"):
    return f"{title},lat,lon\n{first},-42.5,-73.25\n{second},-42.501,-73.252\n"


CLEAN = table("2026-06-13T21:00:00Z", "2026-06-13T21:00:10Z")
GPX = """ <?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">
<wpt lat="1" lon="1"/><trk><trkseg>
<trkpt lon="-73.25" lat="-42.5"><ele>3</ele><time>2026-06-13T21:00:00Z</time></trkpt>
</trkseg><trkseg><trkpt lat="-42.501" lon="-73.252"><time>2026-06-13T21:00:10.000Z</time></trkpt>
</trkseg></trk></gpx>"""
GGA = "$GNGGA,210000,4230.000,S,07315.000,W,1\n$GNGGA,210010.00,4230.060,S,07315.120,W,2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Track of Saturday,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n") + "Exported by Anna,,\n",
        "# " + CLEAN + "# the end\n" + CLEAN,
        CLEAN.replace("time,lat,lon", '"Time (UTC)",LATITUDE [deg],GPS_Longitude'),
        CLEAN.replace("-42.5,", "42°30'00\" S,").replace("-73.252", "W 073 15.120"),
        CLEAN.replace("-", "\u2212").replace("2026\u221206\u2212", "2026-06-"),
        CLEAN.replace("-42.501", "(42.501)").replace("-73.252", "73.252-") + "Total,1,2\n",
        CLEAN + "2026-06-13T21:00:07Z,,\n2026-06-13T21:00:06Z,0,0\n",
        ("Przejście\n" + CLEAN).encode("cp1250"),
        "lon,n,time,lat\n-73.252,2,1781384410,-42.501\n-73.25,1,1781384400,-42.5\n",
        GPX,
        GGA,
        "$GPZDA,205959,13,06,2026,,\n!AIVDM,1\n" + GGA,
        "12:00 " + GGA + "$GPRMC,210011,A,4230.066,S,07315.132,W,,,130626,,\n",
    ],
)
def test_the_form_of_the_file_changes_nothing(text):
    assert_same_track(text)


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-06-13 21:00:{}",
        "2026/6/13 23:00:{}.000+02:00",
        "2026-06-13t17:30:{}-0330",
        "13/06/2026 21:00:{} UTC",
        "6/13/26 9:00:{} PM",
        "13.06.2026 21:00:{}",
        "13-Jun-2026 21:00:{}",
        '"June 13, 2026 9:00:{} pm"',
        "20260613T2100{}Z",
        "21:00:{}",
        "17813844{}",
        "17813844{}000",
        "17813844{}000000000",
    ],
)
def test_the_spelling_of_times_changes_nothing(spelling):
    assert_same_track(table(spelling.format("00"), spelling.format("10")))


def test_dates_in_a_column_of_their_own_and_spreadsheet_days():
    assert_same_track(table("13/6/2026,21:00:00", "13/6/2026,21:00:10", "Date,Time"))
    assert_same_track(table(46186.875, 46186.875 + 10 / 86_400))


@pytest.mark.parametrize(
    "rows",
    [
        ("643792.72;5293223.12", "643626.09;5293115.46"),
        ("643.792,72;5.293.223,12", "643.626,09;5.293.115,46"),
        ("643,792.72;5,293,223.12", "643 626.09;5 293 115.46"),
    ],
)
def test_projected_tables(rows):
    text = "time;Easting;Northing\n21:00:00;{}\n21:00:10;{}\n".format(*rows)
    with pytest.raises(UserError, match="--crs"):
        track(text)
    assert_same_track(text, "EPSG:32718", tolerance=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("06/07/2026 21:00:00", "06/07/2026 21:00:10"), "line 2.*day first or month first"),
        (table("2026-06-13 21:00", "2026-06-13 21:00"), "without seconds"),
        (table("2026-06-13 21:00:00", "soon"), "line 3: time 'soon' is not a time"),
        (table("13 Foo 2026 21:00:00", "2026-06-13 21:00:01"), "line 2.*not a date"),
        (CLEAN.replace("-42.501", "south"), "line 3: lat 'south' is not an angle"),
        (CLEAN.replace(".", ","), "line 2: there are 5 values under 3 titles"),
        (CLEAN.replace("-42.5", "4230.0"), "not in degrees"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("lat,lon\n1,2\n1.1,2\n", "has no times"),
        ("1,2,3\n4,5,6\n", "no row of titles"),
        ("time,lat,lon\n", "holds no position"),
        ("date,time,lat,lon\n", "holds no position"),
        (GPX[:-9], "not well-formed"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "not well-formed"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, cause):
    with pytest.raises(UserError, match=cause):
        track(text)


def straight(times_s, places=None, heading=""):
    places = times_s if places is None else places
    rows = (
        f"{1781384400 + t},{50 + p * 1e-5},10,{heading}"
        for t, p in zip(times_s, places, strict=True)
    )
    return track("\n".join(["time,lat,lon,heading", *rows]))


def places_at(found, *times_s):
    time_us = JUNE_13_US + (np.array(times_s) * 1e6).astype(int)
    return (found.at(time_us)["latitude"] - 50) / 1e-5


def test_no_position_is_made_up_across_a_gap_or_past_the_ends():
    found = straight([0, 1, 2, 3, 60, 61])
    np.testing.assert_allclose(
        places_at(found, -2, 1.5, 30, 61.5, 63), [np.nan, 1.5, np.nan, 61.5, np.nan], 1e-6
    )


def test_repeated_fixes_a_coarse_clock_and_a_jump_leave_a_straight_track():
    fine = np.arange(0, 10, 0.25)
    jumpy = np.where(fine == 5, 900, fine)
    for found in (straight(fine, fine // 1), straight(fine // 1, fine), straight(fine, jumpy)):
        np.testing.assert_allclose(places_at(found, 2.6, 5.1, 9.7), [2.6, 5.1, 9.7], 1e-6)
    assert found.jumps == 1


def test_a_stop_stays_a_stop():
    times = np.arange(30)
    found = straight(times, np.clip(times, None, 5) + np.clip(times - 25, 0, None))
    np.testing.assert_allclose(places_at(found, 6, 24, 27), [5, 5, 7], 1e-6)


def test_midnight_the_antimeridian_and_north():
    found = track("t,lat,lon,hdg\n23:59:59,5,179.9999,350\n00:00:01,5,-179.9997,20\n")
    middle = found.at(np.array([JUNE_13_US + 3 * 3_600_000_000]))
    assert (middle["longitude"][0], middle["heading_deg"][0]) == pytest.approx((-179.9999, 5))
    assert "heading_deg" not in straight([0, 1], heading=0).at(np.array([JUNE_13_US]))


def test_nmea_as_it_arrives():
    parser = NmeaParser()
    fixes = parser.feed(
        b"$GPRMC,235959,A,5310.8,N,00525.7,E,1.0,99.0,311225,2.0,W\r\n$HCHDM,100,M\r\n"
        b"$GPGGA,000000,5310.8,N,00525.7,E,1\r\n$GPGGA,000001,5310.8,N,00525.7,E,0\r\n"
        b"$GPGGA,000002,5310.8,N,00525.7,E,1*00\r\n$SDDBT,10,f,,M,,F\r\n$HEHDT,12"
    )
    assert np.diff([fix.time_us for fix in fixes]).tolist() == [1_000_000] * 2
    assert isnan(fixes[0].heading_deg)  # a course is not a heading
    assert (fixes[1].heading_deg, fixes[1].latitude) == (98, pytest.approx(53.18))
    assert isnan(fixes[2].latitude)
    assert (parser.skipped.total(), parser.latest.depth_m) == (1, pytest.approx(3.048))
    parser.feed(b"3.5,T\n$HCHDM,100,M\n")
    assert parser.latest.heading_deg == 123.5
    parser.feed(b"".join(b"$GPGGA,00001%d,5310.8,N,00525.7,E,1\n" % k for k in range(9)))
    assert isnan(parser.latest.heading_deg)
