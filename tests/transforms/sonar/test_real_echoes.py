"""The bottom and the usable range on real recordings."""

from functools import cache

import numpy as np
import pytest
from support.plates import BrightSpots
from support.shared import shared_path
from swathmap.schemas.formats import open_recording, read_pings
from swathmap.schemas.pings import column
from swathmap.schemas.settings import Settings
from swathmap.transforms.sonar.assembly import assemble_tiles
from swathmap.transforms.sonar.windows import cut_windows

RIVER = "humminbird-river/test.DAT"
REEF = "starfish-reef/20160112_110920_BARBADOS_IVER2-218_WP32.logdoc"


@cache
def read(name, logged=True):
    """Ping times, logged altitudes, and stretches."""
    batches = list(read_pings(open_recording(str(shared_path(f"recordings/{name}")))))
    time, altitude = (
        np.concatenate([column(b, c) for b in batches]) for c in ("time_us", "altitude_m")
    )
    if not logged:
        at = batches[0].schema.get_field_index("altitude_m")
        batches = [b.set_column(at, "altitude_m", b["layback_m"]) for b in batches]  # all NaN
    tiled = (assemble_tiles(w, Settings(), BrightSpots.card) for w in cut_windows("boat", batches))
    return time, altitude, [stretch for window in tiled for stretch in window.evidence.stretches]


def altitudes(stretches):
    return (
        np.concatenate(x)
        for x in zip(*((s.track.time_us, s.altitude_m) for s in stretches), strict=True)
    )


@pytest.mark.parametrize(("name", "good_pings"), [(RIVER, 2400), (REEF, 3259)])
def test_the_echoes_alone_find_the_bed_where_a_good_log_has_it(name, good_pings):
    time, logged, stretches = read(name, logged=False)
    when, found = altitudes(stretches)
    error = np.abs(found - np.interp(when, time, logged))[when < time[good_pings - 1]]
    assert np.median(error) < 0.3  # boulders and coral stand that far off a sounder's reading
    assert np.mean(error < 1) > 0.85


def test_the_bottom_line_stays_on_the_bed_through_the_rivers_bad_depths():
    time, logged, stretches = read(RIVER)
    when, found = altitudes(stretches)
    late = found[when > time[2600]]
    assert np.nanmax(logged[2600:]) > 5
    assert late.min() > 0.9
    assert late.max() < 2.3
    assert np.abs(np.diff(late)).max() < 0.35


def test_the_river_is_not_searched_beyond_its_starboard_bank():
    swaths = [swath for stretch in read(RIVER)[2][1:6] for swath in stretch.swaths]
    far = {
        side: np.concatenate([s.far_m for s in swaths if s.side == side])
        for side in ("port", "starboard")
    }
    assert 13 < np.median(far["starboard"]) < 20  # the echoes end at about 17 of 28 m
    assert far["starboard"].max() < 22
    assert np.median(far["port"]) > 26


def test_the_shadow_behind_the_wreck_is_not_searched():
    swaths = [s for stretch in read("xtf-wreck/scotsman-iver2.xtf")[2] for s in stretch.swaths]
    hidden = [(a + b) / 2 for s in swaths if s.side == "starboard" for _, a, b in s.hidden]
    assert len(hidden) >= 10
    assert 11 < np.median(hidden) < 16
