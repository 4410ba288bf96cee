"""The meaning of the fields in an XTF ping's headers."""

import numpy as np

from ..echoes import calendar_us
from ..positions import METRES_PER_DEGREE


def one_way(sound_mps: np.ndarray) -> np.ndarray:
    halved = np.where(sound_mps > 1000, sound_mps / 2, sound_mps)
    return np.where((halved > 650) & (halved < 850), halved, 750)


def ping_columns(pings: np.ndarray) -> dict[str, np.ndarray]:
    seconds = (pings["hour"].astype(np.int64) * 60 + pings["minute"]) * 60 + pings["second"]
    year = pings["year"]
    year = np.where(year < 200, year + np.where(year < 70, 2000, 1900), year)
    ms = seconds * 1000 + pings["hundredths"].astype(np.int64) * 10
    undated = (pings["month"] == 0) & (pings["day"] == 0)  # some converters keep only the clock
    time_us = calendar_us(year, pings["month"] + undated, pings["day"] + undated, ms)
    own = (pings["x"] != 0) | (pings["y"] != 0)
    return {
        "time_us": time_us,
        "number": pings["number"],
        "pulse": time_us + pings["number"],
        "latitude": np.where(own, pings["y"], pings["ship_y"]),
        "longitude": np.where(own, pings["x"], pings["ship_x"]),
        "heading_deg": pings["heading_deg"],
        "altitude_m": pings["altitude_m"],
        "layback_m": _layback(pings, own),
    }


def _layback(pings: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The layback still to be applied: none where the fish is already placed behind the ship."""
    if not (pings["layback_m"].any() or pings["cable_m"].any()):
        return np.full(len(pings), np.nan)
    ship = (pings["ship_x"] != 0) | (pings["ship_y"] != 0)
    east, north = pings["x"] - pings["ship_x"], pings["y"] - pings["ship_y"]
    degrees = (np.abs(pings["x"]) <= 360) & (np.abs(pings["y"]) <= 90)
    arc = np.hypot(((east + 180) % 360 - 180) * np.cos(np.radians(pings["y"])), north)
    apart_m = np.where(
        ship & own, np.where(degrees, arc * METRES_PER_DEGREE, np.hypot(east, north)), 0
    )
    cable_m = np.sqrt(np.square(pings["cable_m"], dtype=float) - np.square(pings["depth_m"]))
    stated = np.abs(pings["layback_m"])
    layback = np.where(stated > 0, stated, np.where(ship, cable_m, np.nan))
    layback = np.where((layback > 0) & (layback < 10_000), layback, np.nan)
    return np.where(apart_m > layback / 2, 0, layback)


def describe_sides(
    table: np.ndarray,
    head: np.ndarray,
    channel: np.ndarray,
    one_way_mps: np.ndarray,
    given_m: float | None,
) -> None:
    for name in ("side", "coding", "ground_range", "frequency_khz"):
        table[name] = channel[name]
    delay_m, span_m = head["delay_s"] * one_way_mps, head["duration_s"] * one_way_mps
    reach = np.where(head["slant_m"] > 0, head["slant_m"], delay_m + span_m)
    # With a delay, some writers give the range of the last sample and others the span.
    delayed = (delay_m > 0) & (span_m > 0)
    spans = delayed & (np.abs(reach - span_m) < np.abs(reach - span_m - delay_m))
    reach = np.where(spans, reach + delay_m, reach)
    table["start_m"] = np.where((delay_m > 0) & (delay_m < reach), delay_m, 0)
    reach = np.where(channel["ground_range"] & (head["ground_m"] > 0), head["ground_m"], reach)
    table["range_m"] = np.where(reach > 0, reach, given_m or np.nan)
    weight = np.where(np.abs(head["weight"]) < 48, head["weight"], 0)
    table["gain"] = np.ldexp(np.float32(1), -weight)
