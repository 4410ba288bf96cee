"""A window's pings as plain arrays, separated into unbroken runs of one clock and counter."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...schemas.pings import MAX_RANGE_M, SIDES, Side, numeric_columns, sample_buffer
from .windows import PingWindow

MIN_SAMPLES = 16
_MIN_GAP_S = 1.5
_MAX_COUNTERS = 4  # past this many in one window, ping numbers are taken to mean nothing


@dataclass(frozen=True)
class Pings:
    """Ping columns by name, in time order, and the buffers that hold their samples.

    Beside the schema's columns there are `time_s` (since the window's own span began), `block`,
    and for each side `SIDE_at` (byte offset) and `SIDE_count` (samples; 0 if unusable).
    """

    columns: dict[str, np.ndarray]
    buffers: dict[Side, list[np.ndarray]]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["time_s"])

    def select(self, rows: np.ndarray | slice) -> "Pings":
        return Pings({name: values[rows] for name, values in self.columns.items()}, self.buffers)

    def channels(self) -> Iterator[tuple[float, Side, np.ndarray]]:
        """Each frequency and side that has samples, with its rows."""
        frequency = self["frequency_khz"]
        for khz in _distinct(frequency):
            for side in SIDES:
                rows = np.flatnonzero((frequency == khz) & (self[f"{side}_count"] > 0))
                if len(rows):
                    yield khz, side, rows


def gather(window: PingWindow) -> Pings:
    blocks = window.blocks
    columns = numeric_columns(blocks)
    columns["time_s"] = (columns["time_us"] - window.owned_us[0]) / 1e6
    columns["block"] = np.repeat(np.arange(len(blocks)), [len(b) for b in blocks])
    columns["frequency_khz"] = np.where(
        np.abs(columns["frequency_khz"]) < 1e6, columns["frequency_khz"], 0
    )
    size, start = columns["sample_bytes"], columns["start_m"]
    readable = ((size == 1) | (size == 2) | (size == 4)) & (start >= 0)
    buffers = {}
    for side in SIDES:
        offsets, buffers[side] = map(
            list, zip(*(sample_buffer(b, side) for b in blocks), strict=True)
        )
        at = np.concatenate([ends[:-1] for ends in offsets])
        count = (np.concatenate([ends[1:] for ends in offsets]) - at) // np.maximum(size, 1)
        reach, gain = columns[f"{side}_range_m"], columns[f"{side}_gain"]
        sound = readable & (reach > start) & (reach <= MAX_RANGE_M) & (gain > 1e-15) & (gain < 1e7)
        columns[f"{side}_at"] = at
        columns[f"{side}_count"] = np.where(sound & (count >= MIN_SAMPLES), count, 0)
    return Pings(columns, buffers)


def split_runs(pings: Pings) -> Iterator[tuple[Pings, bool]]:
    """Splits where the counter restarts, the clock jumps or pings stop for a while.

    A clock that is set back lays two runs over the same seconds. Their counters tell them apart.
    Each run comes with whether it begins a new count.
    """
    stream = (
        pings["frequency_khz"] * 4.0
        + (pings["port_count"] > 0)
        + 2 * (pings["starboard_count"] > 0)
    )
    streams = [np.flatnonzero(stream == key) for key in _distinct(stream)]
    counter = np.zeros(len(pings), int)
    time = pings["time_s"].copy()
    for rows in streams:
        counter[rows] = _counters(pings["number"][rows], time[rows])
        for index in _distinct(counter[rows]):
            same = rows[counter[rows] == index]
            time[same] = _spread_repeats(time[same])
    pings = Pings(pings.columns | {"time_s": time}, pings.buffers)
    for index in _distinct(counter):
        rows = np.flatnonzero(counter == index)
        rows = rows[np.argsort(time[rows], kind="stable")]
        whole = len(rows) == len(pings) and bool(np.all(time[1:] >= time[:-1]))
        run = pings if whole else pings.select(rows)
        steps = np.diff(run["time_s"])
        usual = len(streams) * (run["time_s"][-1] - run["time_s"][0]) / len(run)
        breaks = np.flatnonzero(steps > max(_MIN_GAP_S, min(3 * usual, 3.0))) + 1
        for first, last in zip([0, *breaks], [*breaks, len(run)], strict=True):
            yield run.select(slice(first, last)), index > 0 and first == 0


def _distinct(values: np.ndarray) -> list:
    """Like `np.unique`, but quick in the usual case of one value."""
    return values[:1].tolist() if np.all(values == values[:1]) else np.unique(values).tolist()


def _counters(number: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Which rising sequence each ping number belongs to, in order of first appearance."""
    which = np.zeros(len(number), int)
    if np.all(number[1:] >= number[:-1]):
        return which
    tails: list[tuple[int, float]] = []
    for row, (count, time) in enumerate(zip(number.tolist(), time_s.tolist(), strict=True)):
        fits = [
            (count - last, index)
            for index, (last, then) in enumerate(tails)
            if 0 <= count - last <= 20 + 500 * (time - then)
        ]
        which[row] = min(fits)[1] if fits else len(tails)
        tails[which[row] : which[row] + 1] = [(count, time)]
        if len(tails) > _MAX_COUNTERS:
            return np.zeros(len(number), int)
    return which


def _spread_repeats(time_s: np.ndarray) -> np.ndarray:
    """Shares out the ticks of a clock that is coarser than the ping rate."""
    ticks = np.flatnonzero(np.diff(time_s, prepend=-np.inf))
    if len(ticks) == len(time_s) or len(ticks) < 2:
        return time_s
    lengths = np.diff(ticks, append=len(time_s))
    steps = np.diff(time_s[ticks])
    tick_s = np.minimum(np.append(steps, np.inf), 1.5 * np.median(steps))  # a real gap stays one
    place = np.arange(len(time_s)) - np.repeat(ticks, lengths)
    return time_s + place * np.repeat(tick_s / lengths, lengths)
