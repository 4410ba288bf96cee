"""`process` with its defaults on real recordings."""

import json

import cv2
import numpy as np
import rasterio
from pyproj import Transformer
from rasterio.warp import Resampling, reproject
from support.cli import swathmap
from support.plates import Line
from support.shared import shared_path


def process(name, out):
    swathmap("process", shared_path(f"recordings/{name}"), "--out", out)
    return json.loads((out / "summary.json").read_text())


def texture(grey):
    """Detail of a metre or so, without the gain, and nothing near the edges."""
    inside = cv2.erode((grey > 0).astype(np.uint8), np.ones((15, 15)))
    grey = grey.astype(np.float32)
    return inside * (cv2.GaussianBlur(grey, None, 1.5) - cv2.GaussianBlur(grey, None, 5))


def test_the_river_lies_within_two_metres_of_a_peers_mosaic(tmp_path):
    summary = process("humminbird-river", tmp_path)
    assert (summary["pings"], summary["passes"], summary["rejected"]) == (3453, 1, {})
    peer_path = shared_path("recordings/humminbird-river/pingmapper-mosaic.tif")
    with rasterio.open(peer_path) as peer, rasterio.open(tmp_path / "mosaic.tif") as ours:
        theirs, mine, pixel_m = peer.read(1), np.zeros(peer.shape, np.uint8), peer.res[0]
        grid = {"dst_transform": peer.transform, "dst_crs": peer.crs}
        reproject(rasterio.band(ours, 1), mine, resampling=Resampling.average, **grid)
    theirs, mine, reach = np.pad(texture(theirs), 40), texture(mine), 40
    misses_m = []
    for left in range(200, 1100, 150):  # each piece of the river, searched for within 10 m
        piece = mine[:, left : left + 150]
        match = cv2.matchTemplate(
            theirs[:, left : left + 150 + 2 * reach], piece, cv2.TM_CCORR_NORMED
        )
        misses_m.append(np.hypot(*np.subtract(cv2.minMaxLoc(match)[3], reach)) * pixel_m)
    assert max(misses_m) <= 2, misses_m


def test_the_wreck_is_one_contact_to_starboard_with_its_shadow_beyond(tmp_path):
    assert process("xtf-wreck", tmp_path)["pings"] == 461
    line = Line(48.44545, -68.827935, 327.1)  # from the first fix to the last
    contacts = json.loads((tmp_path / "contacts.geojson").read_text())["features"]
    (wreck,) = (c for c in contacts if c["properties"]["label"] == "wreck")
    assert wreck["properties"]["rank"] == 1
    ((along, starboard),) = line.locate(*wreck["geometry"]["coordinates"][::-1])
    assert 25 < along < 45
    assert 3 < starboard < 13

    latitude, longitude, _ = line.place(np.full(160, along), np.arange(-80, 80) / 4)
    with rasterio.open(tmp_path / "mosaic.tif") as mosaic:
        places = Transformer.from_crs(4326, mosaic.crs).transform(latitude, longitude)
        across = np.concatenate(list(mosaic.sample(zip(*places, strict=True))))
    darkest_m = (np.convolve(across, np.ones(12), "valid").argmin() + 6 - 80) / 4
    assert starboard + 2 < darkest_m < starboard + 10
