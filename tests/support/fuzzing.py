"""For each parser, a function that must survive any bytes, and well-formed bytes to start from."""

import struct
import warnings
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np
from swathmap.schemas.errors import UserError
from swathmap.schemas.formats import framed, open_recording, starfish
from swathmap.schemas.formats.navigation import load_fixes, timed_track
from swathmap.schemas.formats.nmea import NmeaParser, sentences
from swathmap.schemas.formats.omniscan import OmniscanParser, packets
from swathmap.schemas.pings import MAX_RANGE_M, MAX_SAMPLES, SIDES, column, sample_buffer
from swathmap.schemas.settings import Settings

from support.recordings import START_US, MemoryFiles, make_pings, write

LOGDOC_HEADER = b"StarfishScanlineLog".ljust(starfish.StarfishRecording.first_byte, b"\0")
SPLIT = b"\n--split--\n"  # parts one input into several files
_SETTINGS = Settings(crs="EPSG:32633")
_NMEA = b"".join(sentences(START_US + k * 10**6, 53.47 + k * 1e-5, -14.66, 30.0) for k in range(3))
_OTHER_NMEA = (
    b"$GPGGA,235959.5,5310.8115,N,00525.7025,E,1,07,1.1,-2,M,,M,,\r\n$SDHDG,181.7,,,0.6,E\r\n"
    b"$GPGLL,5310.8116,N,00525.7025,E,000001,A,A\n$GPZDA,000002,16,04,2014,,\n$SDDPT,3.5,0\n"
    b"$SDDBT,1.8,f,,M,,F\n$GNGNS,000003,5310.8117,S,00525.7025,W,AA\n$HCHDM,12,M\n"
)
_TABLES = (
    b"time,lat,lon,heading\n2026-06-01T09:00:00Z,53.47,14.66,30\n"
    b"2026-06-01T09:00:01+01:00,53.4701,14.66,31\n",
    b"Track 1\n\nDate;Time;Easting (m);Northing\n"
    b"13.06.2026;9:00:00 PM;477.431,5;5.924.600,25\n"
    b"13 Jun 2026;21:00:01;477.432,5;5.924.601,0\n",
    b"t\tLatitude\tLongitude\n1780304400\t53 28.2 N\tW 14 39 36.0\n"
    b"1780304400\t53 28.21 N\tW 14 39 36\n1780304401\t\t\n",
)
_GPX = (
    b'<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>'
    b'<trkpt lat="53.47" lon="14.66"><time>2026-06-01T09:00:00Z</time></trkpt>'
    b'<trkpt lat="53.4701" lon="14.66"><time>2026-06-01T09:00:01Z</time></trkpt>'
    b"</trkseg></trk></gpx>"
)


def _check(batch):
    batch.validate(full=True)
    assert (column(batch, "time_us") >= 0).all()
    for side in SIDES:
        counts = np.diff(sample_buffer(batch, side)[0]) // column(batch, "sample_bytes")
        assert (counts <= MAX_SAMPLES).all()
        assert (column(batch, f"{side}_range_m")[counts > 0] <= MAX_RANGE_M).all()


def _recording(names, data, header=b""):
    """Segments are made tiny, so that short inputs cross their edges."""
    files = dict(zip(names, (header + data).split(SPLIT), strict=False))
    arguments = (names[0], _SETTINGS, MemoryFiles(files))
    with suppress(UserError), patch.object(framed, "SEGMENT_BYTES", 2048):
        worker = None
        for segment in open_recording(*arguments).segments():
            worker = worker or open_recording(*arguments)
            try:
                batch = worker.read(segment)
            except UserError as error:
                raise AssertionError("an indexed segment cannot be read") from error
            assert len(batch) == segment.pings
            _check(batch)


def _logdoc(data):
    """Checksums are taken on trust for half of the inputs, or few would get past them."""
    check = starfish.sound_records if len(data) % 2 else lambda found: found.starts >= 0
    with patch.object(starfish, "sound_records", check):
        _recording(["x/a"], data, LOGDOC_HEADER)


def _svlog(data):
    check = packets.sound_packets if len(data) % 2 else lambda found: found.starts >= 0
    with patch.object(packets, "sound_packets", check):
        _recording(["x/a"], data)
        parser = OmniscanParser()
        _check(parser.feed(data[: len(data) // 2], START_US))
        _check(parser.feed(data[len(data) // 2 :], START_US, final=True))


def _navigation(data):
    with suppress(UserError):
        track = timed_track("a", load_fixes("a", _SETTINGS.crs, MemoryFiles({"a": data})), 0.0)
        track.at(np.array([START_US]))
        track.why_apart("b", START_US, START_US)


def _nmea(data):
    parser = NmeaParser()
    parser.feed(data[: len(data) // 2])
    parser.feed(data[len(data) // 2 :])
    _navigation(data)


_ONE_FILE = partial(_recording, ["x/a"])
TARGETS = {
    "xtf": _ONE_FILE,
    "jsf": _ONE_FILE,
    "humminbird": partial(_recording, ["x/a.DAT", "x/a/B002.SON", "x/a/B003.SON"]),
    "lowrance": _ONE_FILE,
    "svlog": _svlog,
    "logdoc": _logdoc,
    "parquet": _ONE_FILE,
    "waterfall": partial(_recording, ["x/a.png", "x/a.csv"]),
    "nmea": _nmea,
    "table": _navigation,
    "gpx": _navigation,
}


def survive(name, data):
    """A warning counts as a failure, since a user would see it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        TARGETS[name](data)


def seeds(name, folder):
    def written(suffix, *others, pings=None):
        path = write(folder / f"a{suffix}", pings or make_pings(10, 64, range_m=4.0))
        return SPLIT.join(file.read_bytes() for file in (path, *map(folder.joinpath, others)))

    match name:
        case "xtf":
            floats = make_pings(
                5, 64, sides=(), starboard=np.ones((5, 64), "f4"), starboard_range_m=9
            )
            return [written(".xtf"), written(".xtf", pings=floats)]
        case "jsf":
            text = struct.pack("<HxxH6xi12x", 0x1601, 2002, 12 + len(_NMEA)) + _NMEA
            return [
                written(".jsf"),
                text + written(".jsf", pings=make_pings(3, 64, latitude=0, longitude=0)),
            ]
        case "humminbird":
            return [written(".DAT", "a/B002.SON", "a/B003.SON")]
        case "lowrance":
            return [written(".sl2"), written(".sl3")]
        case "svlog":
            return [written(".svlog"), packets.packet(packets.NMEA, _NMEA) + written(".svlog")]
        case "logdoc":
            return [written(".logdoc").removeprefix(LOGDOC_HEADER)]
        case "parquet":
            return [written(".parquet")]
        case "waterfall":
            image = b"P5 16 4 255\n" + bytes(range(64)) + SPLIT
            return [
                written(".png", "a.csv"),
                image + b"row,lat,lon,range (ft),side\n0,53,14,60,port\n3,53.0001,14,60,port\n",
                image + b"image,ping,t,lat,lon,range\na,7,0,53,14,9\na,9,1,53.0001,14,9\n",
            ]
    return {"nmea": [_NMEA, _OTHER_NMEA], "table": [*_TABLES], "gpx": [_GPX]}[name]
