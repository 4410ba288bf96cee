"""Reads a recording once, and sums up its channels and its navigation."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pyarrow as pa

from ...schemas.formats import NoPositionError, Recording
from ...schemas.pings import SIDES, Side, column, sample_buffer
from ...transforms.sonar.plane import Plane
from ...transforms.sonar.track import MAX_SPEED_MPS

HITS = 3  # the pings, and the samples, that must fall on an object for it to show

_PAUSE_S = 10.0  # a longer wait between pings is a pause, and not part of their rate
_LEG_S = 5.0  # distance is measured over legs this long, so that the fixes' scatter adds little
_LOGGED = ("latitude", "heading_deg", "altitude_m", "layback_m")


class Span(msgspec.Struct):
    min: float
    median: float
    max: float


class Channel(msgspec.Struct):
    side: Side
    frequency_khz: float  # 0 if the format does not say
    pings: int
    ping_hz: float | None
    bits: int
    samples: Span
    range_m: Span
    sample_m: float
    ground_range: bool


class Navigation(msgspec.Struct):
    position_share: float  # of the pings
    heading_share: float
    altitude_share: float
    altitude_m: Span | None
    layback_m: Span | None
    fix_interval_s: float | None = None  # between changes of position
    scatter_m: float | None = None  # of fixes about a smooth track
    jumps: int = 0
    speed_mps: float | None = None
    track_m: float = 0.0
    first: tuple[float, float] | None = None  # latitude and longitude
    last: tuple[float, float] | None = None


class Report(msgspec.Struct):
    path: str
    format: str
    device: str
    pings: int
    start: str
    end: str
    duration_s: float
    range_m: float  # the longest
    channels: list[Channel]
    navigation: Navigation
    smallest_object_m: float | None
    along_track_m: float | None  # between pings
    across_track_m: float  # between samples
    skipped: dict[str, int]
    notes: list[str]
    problem: str | None  # why it cannot be mapped as it is


class _Tally:
    """A histogram of rounded values, which stays small however long the recording."""

    def __init__(self) -> None:
        self.counts: Counter[float] = Counter()

    def add(self, values: np.ndarray, decimals: int = 2) -> None:
        known = values[np.isfinite(values)].astype(float).round(decimals)
        distinct, counts = np.unique(known, return_counts=True)
        self.counts.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

    def span(self) -> Span:
        values = sorted(self.counts) or [0]
        reached = np.cumsum([self.counts[value] for value in values])
        return Span(values[0], values[np.searchsorted(reached, reached[-1] / 2)], values[-1])


class _Survey:
    """Running totals over batches."""

    def __init__(self) -> None:
        self.pings, self.first_us, self.last_us = 0, 2**63, 0
        self.logged: dict[str, _Tally] = defaultdict(_Tally)
        self.known: Counter[str] = Counter()
        self.channels: dict[tuple[float, Side], dict[str, _Tally]] = {}
        self.fixes: list[np.ndarray] = []  # time, latitude and longitude; one a second at most

    def add(self, batch: pa.RecordBatch) -> None:
        time_us = column(batch, "time_us")
        self.pings += len(batch)
        self.first_us = min(self.first_us, int(time_us.min()))
        self.last_us = max(self.last_us, int(time_us.max()))
        for name in _LOGGED:
            self.known[name] += int(np.isfinite(column(batch, name)).sum())
        for name in ("altitude_m", "layback_m"):
            self.logged[name].add(column(batch, name), 1)
        self._add_fixes(time_us / 1e6, column(batch, "latitude"), column(batch, "longitude"))
        frequency, width = column(batch, "frequency_khz"), column(batch, "sample_bytes")
        for side in SIDES:
            samples = np.diff(sample_buffer(batch, side)[0]) // width
            for khz in set(frequency[samples > 0].tolist()):
                rows = (frequency == khz) & (samples > 0)
                tallies = self.channels.setdefault((khz, side), defaultdict(_Tally))
                reach = column(batch, f"{side}_range_m")[rows]
                tallies["samples"].add(samples[rows])
                tallies["range_m"].add(reach)
                tallies["sample_m"].add((reach - column(batch, "start_m")[rows]) / samples[rows], 4)
                tallies["bits"].add(8 * width[rows])
                tallies["ground_range"].add(column(batch, "ground_range")[rows])
                waits_s = np.diff(np.sort(time_us[rows])) / 1e6
                tallies["wait_s"].add(waits_s[waits_s < _PAUSE_S], 3)

    def _add_fixes(self, time_s: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> None:
        fixes = np.stack([time_s, latitude, longitude])[:, np.isfinite(latitude)]
        before = self.fixes[-1][1:, -1:] if self.fixes else np.full((2, 1), np.nan)
        fixes = fixes[:, (np.diff(fixes[1:], prepend=before) != 0).any(axis=0)]
        if fixes.size:
            self.logged["fix_s"].add(np.diff(fixes[0]))
            kept = np.diff(fixes[0] // 1, prepend=-np.inf) != 0
            kept[-1] = True
            self.fixes.append(fixes[:, kept])


def inspect_recording(recording: Recording) -> Report:
    survey, problem = _Survey(), None
    try:
        for segment in recording.segments():
            survey.add(recording.read(segment))
    except NoPositionError as error:
        problem = str(error)
    channels = [_channel(*key, tallies) for key, tallies in sorted(survey.channels.items())]
    navigation = _navigation(survey)
    rate_hz = max((channel.ping_hz or 0 for channel in channels), default=0)
    along_m = navigation.speed_mps / rate_hz if navigation.speed_mps and rate_hz else None
    across_m = min((channel.sample_m for channel in channels), default=0)
    return Report(
        path=recording.path,
        format=recording.format,
        device=recording.device,
        pings=survey.pings,
        start=_iso(survey.first_us),
        end=_iso(survey.last_us),
        duration_s=(survey.last_us - survey.first_us) / 1e6,
        range_m=max((channel.range_m.max for channel in channels), default=0),
        channels=channels,
        navigation=navigation,
        smallest_object_m=along_m and round(HITS * max(along_m, across_m), 2),
        along_track_m=along_m and round(along_m, 4),
        across_track_m=across_m,
        skipped=dict(recording.skipped),
        notes=recording.notes,
        problem=problem,
    )


def _channel(khz: float, side: Side, tallies: dict[str, _Tally]) -> Channel:
    waits = tallies["wait_s"].counts
    waited_s = sum(wait * count for wait, count in waits.items())
    samples = tallies["samples"].span()
    return Channel(
        side=side,
        frequency_khz=khz,
        pings=tallies["samples"].counts.total(),
        ping_hz=round(waits.total() / waited_s, 1) if waited_s else None,
        bits=int(tallies["bits"].span().max),
        samples=Span(*map(int, msgspec.structs.astuple(samples))),
        range_m=tallies["range_m"].span(),
        sample_m=tallies["sample_m"].span().median,
        ground_range=bool(tallies["ground_range"].span().median),
    )


def _navigation(survey: _Survey) -> Navigation:
    shares = (round(survey.known[name] / survey.pings, 4) for name in _LOGGED[:3])
    spans = (survey.logged[name].span() if survey.known[name] else None for name in _LOGGED[2:])
    navigation = Navigation(*shares, *spans)  # type: ignore[arg-type]
    if not survey.fixes:
        return navigation
    time_s, latitude, longitude = np.hstack(survey.fixes)
    navigation.first = float(latitude[0]), float(longitude[0])
    navigation.last = float(latitude[-1]), float(longitude[-1])
    navigation.fix_interval_s = survey.logged["fix_s"].span().median or None
    points = Plane(float(np.median(latitude)), float(longitude[0])).points(latitude, longitude)
    rows = np.flatnonzero(np.diff(time_s, prepend=-np.inf) > 0)
    time_s, points = time_s[rows], points[rows]
    if len(rows) > 2:
        share = np.diff(time_s)[:-1] / np.maximum(time_s[2:] - time_s[:-2], 1e-3)
        astray = np.abs(points[:-2] + share * (points[2:] - points[:-2]) - points[1:-1])
        navigation.scatter_m = round(float(np.median(astray)), 2)
        wild = np.concatenate([[False], astray > 3 + 8 * navigation.scatter_m, [False]])
        navigation.jumps = int((np.diff(wild.astype(int)) > 0).sum())
        time_s, points = time_s[~wild], points[~wild]
    ends = np.flatnonzero(np.diff(time_s // _LEG_S, prepend=-np.inf) != 0)
    ends = np.append(ends, len(time_s) - 1)
    legs_m, legs_s = np.abs(np.diff(points[ends])), np.diff(time_s[ends])
    sailed = (legs_s > 0) & (legs_s < 12 * _LEG_S) & (legs_m < MAX_SPEED_MPS * legs_s)
    if sailed.any():
        navigation.track_m = round(float(legs_m[sailed].sum()), 1)
        navigation.speed_mps = round(float(np.median(legs_m[sailed] / legs_s[sailed])), 2)
    return navigation


def _iso(time_us: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time_us)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
