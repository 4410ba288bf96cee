"""Pings of flat, bright discs, from geodesics and Pythagoras alone, and the maps made of them.

Nothing here comes from the simulator or the engine's geometry, so they cannot share a mistake.
Places are (metres along the line, metres to starboard of it).
"""

from dataclasses import dataclass

import cv2
import h3
import numpy as np
from pyproj import Geod
from swathmap.models.boxes import Boxes
from swathmap.schemas.cards import Label, ModelCard, Scale
from swathmap.schemas.pings import ping_batch
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.fuse import fuse
from swathmap.transforms.sonar.observe import observe
from swathmap.transforms.sonar.windows import cut_windows

EARTH = Geod(ellps="WGS84")
PLATE_M = 1.2
BED = 40


class BrightSpots:
    """Boxes whatever is bright, so that geometry is tested and not a network."""

    card = ModelCard("spots", "test", (Scale(0.05, (Label("body", 0.5, 0.2),), 1.5),), floor=0.3)

    def scan(self, images, scale):
        return [self._boxes(image) for image in images]

    @staticmethod
    def _boxes(image):
        bright = (cv2.blur(image, (3, 3)) > 165).astype(np.uint8)
        bright[:, :24] = 0  # beneath the boat, one grain of speckle is stretched over many pixels
        stats = cv2.connectedComponentsWithStats(bright)[2][1:]
        x, y, width, height, _ = stats[stats[:, 4] > 60].T
        xyxy = np.stack([x, y, x + width, y + height], 1).astype(np.float32)
        return Boxes(xyxy, np.full(len(x), 0.9, np.float32), np.zeros(len(x), int))


def map_of(batches, detector=None, **settings):
    """The map of one boat's pings. Every ping must be accounted for."""
    batches, detector, settings = list(batches), detector or BrightSpots(), Settings(**settings)
    evidence = [observe(window, detector, settings) for window in cut_windows("boat", batches)]
    assert sum(e.pings for e in evidence) == sum(map(len, batches))
    return fuse(evidence, settings, detector.card)


def searched_cells(survey_map):
    return {h3.int_to_str(row["h3"]) for row in survey_map.cells.to_pylist() if row["searched"]}


def searched_centres(survey_map):
    """The latitudes and longitudes of the cells that the map calls searched."""
    return np.array([*map(h3.cell_to_latlng, searched_cells(survey_map))]).reshape(-1, 2).T


@dataclass(frozen=True)
class Line:
    latitude: float = 48.2
    longitude: float = -4.7
    course_deg: float = 35.0
    start: str = "2026-03-14T10:00:01"

    def place(self, along_m, starboard_m=0.0):
        """Latitude, longitude, and the line's course there."""
        along_m, starboard_m = np.broadcast_arrays(np.atleast_1d(along_m), starboard_m)
        start = (np.full(len(along_m), x) for x in (self.longitude, self.latitude, self.course_deg))
        longitude, latitude, back = EARTH.fwd(*start, along_m.astype(float))
        longitude, latitude, _ = EARTH.fwd(longitude, latitude, back + 270, starboard_m * 1.0)
        return latitude, longitude, (back + 180) % 360

    def locate(self, latitude, longitude):
        return np.stack(
            _abeam(self.latitude, self.longitude, self.course_deg, latitude, longitude), 1
        )

    def pings(
        self, time_s, run_m, plates=(), range_m=15.0, samples=500, altitude_m=2.5, crab_deg=0.0
    ):
        """Ping columns, to be edited and then given to `batch`."""
        latitude, longitude, course = self.place(run_m)
        count, heading = len(time_s), (course + crab_deg) % 360
        range_m, altitude_m = np.full(count, range_m), np.full(count, altitude_m)
        slant = (np.arange(samples, dtype=np.float32) + 0.5) / samples * range_m[:, None]
        ground = np.sqrt(np.maximum(slant**2 - altitude_m[:, None] ** 2, 0))
        sides = {name: np.where(ground > 0, BED, 2.0) for name in ("port", "starboard")}
        for plate in plates:
            ahead, aside = _abeam(latitude, longitude, heading, *self.place(*plate)[:2])
            for row in np.flatnonzero(np.abs(ahead) < PLATE_M / 2):
                on = np.hypot(ground[row] - abs(aside[row]), ahead[row]) < PLATE_M / 2
                sides["starboard" if aside[row] > 0 else "port"][row, on & (ground[row] > 0)] *= 3.2
        rng = np.random.default_rng(count)
        for name, echo in sides.items():
            sides[name] = (echo * rng.gamma(12, 1 / 12, echo.shape)).clip(0, 255).astype(np.uint8)
        start_us = np.datetime64(self.start, "us").astype(np.int64)
        return sides | {
            "time_us": start_us + np.round(np.asarray(time_s) * 1e6).astype(np.int64),
            "number": np.arange(count),
            "frequency_khz": np.full(count, 900.0),
            "latitude": latitude,
            "longitude": longitude,
            "heading_deg": heading,
            "altitude_m": altitude_m,
            "port_range_m": range_m,
            "starboard_range_m": range_m.copy(),
        }

    def steady(self, length_m=40.0, plates=(), speed_mps=1.25, ping_hz=20.0, **sonar):
        time_s = np.arange(round(length_m / speed_mps * ping_hz)) / ping_hz
        return self.pings(time_s, time_s * speed_mps, plates, **sonar)

    def contacts(self, survey_map):
        found = np.array([(c.latitude, c.longitude) for c in survey_map.contacts]).reshape(-1, 2)
        return self.locate(*found.T)

    def searched(self, survey_map):
        """Along and to starboard, for each searched cell."""
        return self.locate(*searched_centres(survey_map)).T

    def assert_found(self, survey_map, plates, within_m=0.3, size_share=0.1):
        """Each plate is one contact, in its place and of its size, and there is nothing else."""
        found = self.contacts(survey_map)
        assert len(found) == len(plates), f"found {found.round(2).tolist()} for {plates}"
        for plate in plates:
            misses_m = np.hypot(*(found - plate).T)
            assert misses_m.min() <= within_m, f"{plate} is put at {found[misses_m.argmin()]}"
            box = survey_map.contacts[misses_m.argmin()].best.detection
            sizes = np.array([box.along_m, box.across_m])
            assert np.abs(sizes / PLATE_M - 1).max() <= size_share, f"{plate} measures {sizes}"


def _abeam(latitude, longitude, heading_deg, to_latitude, to_longitude):
    """How far ahead, and how far to starboard."""
    ends = np.broadcast_arrays(longitude, latitude, np.atleast_1d(to_longitude), to_latitude)
    azimuth, _, distance_m = EARTH.inv(*(np.array(end, float) for end in ends))
    angle = np.radians(azimuth - heading_deg)
    return distance_m * np.cos(angle), distance_m * np.sin(angle)


def batch(pings, rows=slice(None), **changes):
    """Some rows as a batch. A change to None leaves the column out."""
    columns = {name: values[rows] for name, values in pings.items()} | changes
    return ping_batch(**{name: values for name, values in columns.items() if values is not None})


def hold_fixes(pings, every=20):
    """Repeats each fix until the next, as a 1 Hz receiver does."""
    held = np.arange(len(pings["time_us"])) // every * every
    return pings | {name: pings[name][held] for name in ("latitude", "longitude")}
