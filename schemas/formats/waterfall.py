"""A waterfall image with a navigation table: a row for each ping, port on the left."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..errors import UserError
from ..pings import MAX_RANGE_M, MAX_SAMPLES, SIDES, column, ping_batch
from ..validity import LATEST_US
from .echoes import tally
from .framed import SEGMENT_BYTES
from .positions import rough_points
from .recording import Recording, Segment, segment_of
from .storage import opened, read_at, siblings, split_path
from .undated import undated_start_us
from .writing import joined, runs

if TYPE_CHECKING:
    from .fixes import Fixes

NAVIGATION_KINDS = ("csv", "tsv", "gpx", "nmea")

_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|P[56]\s|RIFF.{4}WEBP", re.S
)
_ONE_SIDE = re.compile(r"(?:^|[\W_])(?:(port)|starboard|stbd)(?:$|[\W_\d]*$)", re.IGNORECASE)
_ASSUMED_MPS = 1.5
_DARK = 0.75  # water is darker than this share of the bed beyond it
_YEAR_1980_US = 315_532_800_000_000


class WaterfallRecording(Recording):
    format, device = "waterfall", "waterfall image"

    @staticmethod
    def recognises(head: bytes) -> bool:
        return bool(_SIGNATURE.match(head))

    def index(self, after: Segment | None, growing: bool) -> Iterator[Segment]:
        rows, columns = self._rows
        if after is None:
            tally(
                self.skipped,
                "image rows that the navigation does not reach",
                len(self._image) - len(rows),
            )
        if self._corrected:
            self.note("No water column shows, so the image is taken to be in ground range.")
        if len(sides := self._halves(self._image)) == 1:
            self.note(f"The image is taken to show only the {next(iter(sides))} side, as named.")
        step = max(SEGMENT_BYTES // self._image.shape[1], 1)
        for begin in range(0 if after is None else after.locator[1], len(rows), step):
            part = slice(begin, begin + step)
            yield segment_of(
                columns["time_us"][part], columns["latitude"][part], (begin, begin + step)
            )

    def read(self, segment: Segment) -> pa.RecordBatch:
        import cv2

        rows, columns = self._rows
        part = slice(*segment.locator)
        sides = self._halves(self._image[rows[part]])
        if "port" in sides:
            sides["port"] = cv2.flip(sides["port"], 1)
        named = {name: values[part] for name, values in columns.items()}
        reach = named.pop("range_m")
        ranges = {f"{side}_range_m": reach for side in sides}
        return ping_batch(ground_range=self._corrected, **(sides | ranges | named))  # type: ignore[arg-type]

    @cached_property
    def _image(self) -> np.ndarray:
        from ..images import read_image

        with opened(self.path, self.opener) as file:
            image = read_image(self.path, file)
        if not 16 <= image.shape[1] <= MAX_SAMPLES or len(image) < 2:
            raise UserError(
                f"{self.path} is {image.shape[1]} x {len(image)} pixels. A waterfall has a row for "
                f"each ping, and is 16 to {MAX_SAMPLES:,} pixels wide."
            )
        return image

    @cached_property
    def _table(self) -> tuple[str, "Fixes"]:
        from .navigation import load_fixes

        beside = siblings(self.path, self.opener)
        own = next((beside[kind] for kind in (*NAVIGATION_KINDS, "txt") if kind in beside), None)
        stem = split_path(self.path)[1]
        if (path := self.settings.nav or own) is None:
            raise UserError(
                f"{self.path} is an image, and has no navigation. Put {stem}.csv, .gpx or .nmea "
                "beside it, or give --nav FILE. To search a plain image, use `swathmap detect`."
            )
        fixes = load_fixes(path, self.settings.crs, self.opener)
        if names := fixes.texts.get("image"):
            mine = np.array([stem.lower() in (n.lower(), split_path(n)[1].lower()) for n in names])
            if np.isfinite(fixes.columns["latitude"][mine]).any():
                fixes = fixes.only(mine)
            elif len(set(names)) > 1:
                raise UserError(f"{path} lists images, but no position for {self.path}.")
        return path, fixes

    def _halves(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each side as it is drawn."""
        stated = self._table[1].texts.get("side", [split_path(self.path)[1]])[0]
        if found := _ONE_SIDE.search(stated):
            return {"port" if found[1] else "starboard": rows}
        half = rows.shape[1] // 2
        return {"port": rows[:, :half], "starboard": rows[:, -half:]}

    @cached_property
    def _corrected(self) -> bool:
        """Whether the water column, a dark band beside the track, has been cut out."""
        image = self._image
        depths = []
        for rows in np.array_split(image, min(16, len(image) // 64 + 1)):
            sides = self._halves(rows[:: len(rows) // 64 + 1])
            outward = [s[:, ::-1] if side == "port" else s for side, s in sides.items()]
            depths.append(_darkest_start(np.vstack(outward).mean(axis=0) + 1))
        return bool(np.median(depths) > _DARK)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The image's rows in order of time, and their ping columns."""
        from .navigation import make_track

        path, fixes = self._table
        height = len(self._image)
        with np.errstate(all="ignore"):
            clock, places = self._clock_and_places(path, fixes, height)
        known = np.flatnonzero(np.isfinite(clock) & np.isfinite(places))
        known = known[np.unique(places[known], return_index=True)[1]]
        track = make_track(path, fixes, clock)
        rows = np.arange(height)
        rows = rows[
            (rows >= places[known].min(initial=height)) & (rows <= places[known].max(initial=-1))
        ]
        if not len(rows):
            raise UserError(
                f"{path} names no row of {self.path}, which has rows 0 to {height - 1}."
            )
        time_us = np.round(np.interp(rows, places[known], clock[known]) * 1e6).astype(np.int64)
        order = np.argsort(time_us, kind="stable")
        rows, time_us = rows[order], time_us[order]
        columns = track.at(time_us)
        for name in ("altitude_m", "range_m"):
            values = fixes.columns.get(name, np.zeros(len(clock)))[known]
            if (given := values > 0).any():
                last = np.searchsorted(places[known][given], rows + 1e-6) - 1
                columns[name] = values[given][np.maximum(last, 0)]
        columns["range_m"] = self._ranges(columns.get("range_m"), len(rows))
        if fixes.daily or time_us[0] < _YEAR_1980_US:
            self.note("The navigation has no date, so the times are only relative.")
            time_us += undated_start_us(read_at(self.path, self.opener, 0, 1 << 16)) - time_us[0]
        time_us += round(self.settings.nav_offset_s * 1e6)
        if time_us[0] < 0 or time_us[-1] > LATEST_US:
            raise UserError(f"{path} has times outside the years 1970 to 2100. Check their unit.")
        return rows, columns | {"time_us": time_us, "number": np.arange(len(rows))}

    def _clock_and_places(
        self, path: str, fixes: "Fixes", height: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each fix, its time in seconds and the image row at which it was taken."""
        from .navigation import spread_times

        columns = fixes.columns
        count = len(columns["latitude"])
        clock = spread_times(path, columns.get("time_s", np.full(count, np.nan)))
        timed = np.isfinite(clock).any()
        if "row" in columns:
            from_one = 0 not in columns["row"] and height in columns["row"]
            places = columns["row"] - from_one
        elif count == height:
            places = np.arange(count, dtype=float)
        else:
            along = columns.get("ping", clock if timed else np.arange(count, dtype=float))
            along = along - np.nanmin(along, initial=np.inf)
            places = along / np.nanmax(along, initial=0) * (height - 1)
            self.note("The navigation is taken to run from the image's top row to its bottom row.")
        if not timed:
            self.note(f"The navigation has no times, so a speed of {_ASSUMED_MPS} m/s is assumed.")
            clock = places / height * _length_m(fixes) / _ASSUMED_MPS
        return clock, places

    def _ranges(self, stated: np.ndarray | None, count: int) -> np.ndarray:
        reach = self.settings.range_m
        if reach is None and self.settings.sample_m is not None:
            reach = self.settings.sample_m * next(iter(self._halves(self._image).values())).shape[1]
        ranges = stated if reach is None else np.full(count, reach)
        if ranges is None:
            raise UserError(
                f"{self.path} has no scale. Give one side's range with --range METRES, "
                "or add a range column to its navigation table."
            )
        if ranges.max() > MAX_RANGE_M:
            raise UserError(
                f"{self.path} has a range over the limit of {MAX_RANGE_M:,.0f} m. Check its unit."
            )
        return ranges


def _darkest_start(profile: np.ndarray) -> float:
    """The least ratio of the echo before some range to the echo beyond it.

    Water is dark all the way from the pulse's ringing to the bed, which a shadow or mud is not.
    """
    step = max(len(profile) // 200, 1)
    return min(
        float(np.median(profile[at // 3 : at]) / np.median(profile[at:][: max(at, 6 * step)]))
        for at in range(2 * step, len(profile) * 2 // 3, step)
    )


def _length_m(fixes: "Fixes") -> float:
    """Measured between a few fixes, so that the scatter of the others does not add to it."""
    known = np.flatnonzero(np.isfinite(fixes.columns["latitude"]))
    rows = known[np.linspace(0, len(known) - 1, 50).astype(int)]
    points = rough_points(fixes.columns["latitude"][rows], fixes.columns["longitude"][rows])
    return float(np.abs(np.diff(points)).sum())


def write_waterfall(path: str | Path, batches: Iterable[pa.RecordBatch]) -> None:
    """An image, and a CSV table beside it. Every ping must have both sides, of one length."""
    from PIL import Image

    names = ("latitude", "longitude", "heading_deg", "altitude_m", f"{SIDES[0]}_range_m")
    rows, lines = [], ["time,latitude,longitude,heading,altitude,range"]
    for run in runs(batches):
        rows.append(joined(run.as_bytes(0)[:, ::-1], run.as_bytes(1)))
        times = np.datetime_as_string(run["time_us"].astype("M8[us]"), timezone="UTC")
        values = zip(times, *(column(run.batch, name).astype(str) for name in names), strict=True)
        lines += [",".join(line).replace("nan", "") for line in values]
    Image.fromarray(np.vstack(rows)).save(path, compress_level=1)
    Path(path).with_suffix(".csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
