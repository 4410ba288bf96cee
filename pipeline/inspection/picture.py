"""A recording's waterfall, with the bottom line that tiling would follow."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...schemas.errors import UserError
from ...schemas.formats import Recording
from ...schemas.pings import SIDES, Side
from ...transforms.sonar.bottom import find_bottom
from ...transforms.sonar.resample import echogram
from ...transforms.sonar.runs import gather
from ...transforms.sonar.windows import PingWindow
from .report import Report

BINS = 512  # a side
MAX_ROWS = 4000

_PINGS_A_ROW = 4  # more than these add little to a row's average
_BOTTOM_BINS, _BOTTOM_STEP_M, _BOTTOM_ROWS = 256, 0.25, 120  # as tiling sees it
_MARGIN = 44
_FOUND, _LOGGED, _INK = (0, 160, 255), (255, 190, 60), (235, 235, 235)  # blue, green, red


@dataclass(frozen=True)
class Waterfall:
    sides: dict[Side, np.ndarray]  # near to far
    bin_m: float
    time_s: np.ndarray
    logged_m: np.ndarray
    bottom_m: np.ndarray


def make_waterfall(recording: Recording, report: Report) -> Waterfall:
    """The highest frequency, in stored order, averaged down to at most `MAX_ROWS` rows."""
    khz = max(channel.frequency_khz for channel in report.channels)
    channels = [channel for channel in report.channels if channel.frequency_khz == khz]
    height = min(max(channel.pings for channel in channels), MAX_ROWS)
    bin_m = max(max(channel.range_m.max for channel in channels), 0.01) / BINS
    sums = {channel.side: np.zeros((height, BINS + 1), np.float32) for channel in channels}
    time_s, logged_m = np.full((2, height), np.nan)
    stride, done, start_m = max(channels[0].pings // (height * _PINGS_A_ROW), 1), 0, 0.0
    for segment in recording.index(None, growing=False):
        pings = gather(PingWindow("", 0, (recording.read(segment),)))
        places = (done + np.arange(len(pings))) * height // report.pings
        done += len(pings)
        for frequency, side, rows in pings.channels():
            if frequency == khz:
                rows = rows[::stride]
                echo = echogram(pings, side, rows, rows, bin_m).echo[:, :BINS]
                firsts = np.flatnonzero(np.diff(places[rows], prepend=-1))
                sums[side][places[rows][firsts], : echo.shape[1]] += np.add.reduceat(echo, firsts)
                sums[side][places[rows][firsts], -1] += np.diff(firsts, append=len(rows))
                time_s[places[rows]] = pings["time_us"][rows] / 1e6
                logged_m[places[rows]] = pings["altitude_m"][rows]
                start_m = float(pings["start_m"][rows[0]])
    sides = {side: _averaged(total) for side, total in sums.items()}
    if channels[0].ground_range:
        bottom_m = np.full(height, np.nan)
    else:
        rows_m = report.navigation.track_m / height or _BOTTOM_STEP_M
        merge = int(np.clip(round(_BOTTOM_STEP_M / rows_m), 1, 16))
        bottom_m = _bottom_line([*sides.values()], bin_m, logged_m, start_m, merge)
    return Waterfall(sides, bin_m, time_s, logged_m, bottom_m)


def _averaged(total: np.ndarray) -> np.ndarray:
    """A row that got no ping of this side repeats the row above, unless that too got none."""
    counts = total[:, -1]
    rows = np.arange(len(total))
    rows = np.where(counts > 0, rows, np.maximum(rows - 1, 0))
    return total[rows, :BINS] / np.maximum(counts[rows, None], 1)


def _bottom_line(
    sides: list[np.ndarray], bin_m: float, logged_m: np.ndarray, start_m: float, merge: int
) -> np.ndarray:
    height = len(logged_m)
    count = max(height // merge, 1)
    coarse = [cv2.resize(s, (_BOTTOM_BINS, count), interpolation=cv2.INTER_AREA) for s in sides]
    centres = (np.arange(count) + 0.5) * height / count - 0.5
    logged, found = logged_m[centres.round().astype(int)], np.empty(count)
    step = _BOTTOM_ROWS // 3
    for begin in range(0, count, step):
        near = slice(max(begin - step, 0), begin + 2 * step)
        images = [side[near] for side in coarse]
        bottom = find_bottom(images, bin_m * BINS / _BOTTOM_BINS, logged[near], start_m)
        found[begin : begin + step] = bottom.altitude_m[begin - near.start :][:step]
    return np.interp(np.arange(height), centres, found)


def write_picture(path: Path, waterfall: Waterfall) -> None:
    """Port on the left and time running down, as `swathmap process` takes waterfall images."""
    height = len(waterfall.time_s)
    halves = [waterfall.sides.get(side, np.zeros((height, BINS), np.float32)) for side in SIDES]
    echo = np.hstack([halves[0][:, ::-1], halves[1]])
    lit = echo[:: height // 200 + 1]
    black, middle, white = np.percentile(lit[lit > 0], [0.5, 50, 99.7]) if lit.any() else (0, 0, 1)
    span = max(white - black, 1e-30)
    gamma = np.log(0.4) / np.log(np.clip((middle - black) / span, 0.01, 0.5))
    grey = (255 * np.clip((echo - black) / span, 0, 1) ** np.float32(gamma)).astype(np.uint8)
    image = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    for line_m, colour in ((waterfall.logged_m, _LOGGED), (waterfall.bottom_m, _FOUND)):
        rows = np.flatnonzero(line_m < waterfall.bin_m * BINS)
        reach = (line_m[rows] / waterfall.bin_m).astype(int)
        for side in waterfall.sides:
            image[rows, BINS + reach if side == "starboard" else BINS - 1 - reach] = colour
    image = cv2.copyMakeBorder(image, _MARGIN, 0, _MARGIN, 0, cv2.BORDER_CONSTANT)
    _label(image, waterfall)
    try:
        path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path given to --picture.") from error


def _label(image: np.ndarray, waterfall: Waterfall) -> None:
    def write(text: str, x: float, y: float, colour: tuple[int, int, int] = _INK) -> None:
        cv2.putText(
            image, text, (int(x), int(y)), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, 1, cv2.LINE_AA
        )

    middle = _MARGIN + BINS
    write("port", _MARGIN, 14)
    write("starboard", middle + BINS - 72, 14)
    write("bottom used", middle - 110, 14, _FOUND)
    write("altitude logged", middle + 20, 14, _LOGGED)
    reach_m = waterfall.bin_m * BINS
    step_m = next(s for s in (0.5, 1, 2, 5, 10, 20, 50, 100, 200) if reach_m / s <= 8)
    for tick in range(-8, 9):
        if abs(offset := tick * step_m / waterfall.bin_m) < BINS - 20:
            image[_MARGIN - 6 : _MARGIN, middle + round(offset)] = _INK
            write(f"{abs(tick) * step_m:g} m", middle + offset - 14, _MARGIN - 10)
    elapsed_s = waterfall.time_s - np.nanmin(waterfall.time_s, initial=np.inf)
    for row in np.flatnonzero(np.isfinite(elapsed_s))[::200].tolist():
        write("{}:{:02}".format(*divmod(round(elapsed_s[row]), 60)), 2, _MARGIN + row + 10)
