"""A survey as the pings that its sonar would log."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import numpy as np
import pyarrow as pa

from ...schemas.pings import SAMPLE_TYPES, ping_batch
from .noise import speckle
from .render import View, bed_power, imprint, spread_beam, stamp_all
from .survey import Sonar, Survey

BATCH_PINGS = 250
_ARRAY_M = 0.04  # the beam's width at the transducer
_MOST_BEAM_PINGS = 24  # a stopped boat's beam covers any number of pings
_FULL_SCALE = {8: 2.6, 16: 30.0}  # in amplitudes of the bed beneath the boat
_LOG_SPAN_DB = 60


def simulate(survey: Survey, threads: int = 1) -> Iterator[pa.RecordBatch]:
    """The survey's pings in time order. They are the same on any number of threads."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[pa.RecordBatch]] = deque()
        for first in range(0, survey.pings, BATCH_PINGS):
            numbers = np.arange(first, min(first + BATCH_PINGS, survey.pings))
            ahead.append(pool.submit(_batch, survey, numbers))
            if len(ahead) >= 2 * threads - 1:
                yield ahead.popleft().result()
        for batch in ahead:
            yield batch.result()


def _batch(survey: Survey, numbers: np.ndarray) -> pa.RecordBatch:
    sonar = survey.sonar
    channels = len(sonar.frequencies_khz)
    times_s = np.repeat(numbers / sonar.ping_hz, channels)
    port, starboard = (_side(survey, numbers, side) for side in (-1, 1))
    return ping_batch(
        vessel=survey.vessel,
        time_us=survey.start_us + np.round(times_s * 1e6).astype(np.int64),
        number=np.repeat(numbers, channels),
        frequency_khz=np.tile(sonar.frequencies_khz, len(numbers)),
        port=port,
        starboard=starboard,
        port_range_m=sonar.range_m,
        starboard_range_m=sonar.range_m,
        **survey.logged(times_s),  # type: ignore[arg-type]
    )


def _side(survey: Survey, numbers: np.ndarray, side: int) -> np.ndarray:
    """One side's samples: a row for each ping and frequency."""
    sonar = survey.sonar
    ends = survey.pose(numbers[[0, -1]] / sonar.ping_hz)
    moved_m = float(np.hypot(np.diff(ends.east_m), np.diff(ends.north_m))[0])
    spacing_m = max(moved_m / max(len(numbers) - 1, 1), 1e-3)
    coarseness = [(max(sonar.frequencies_khz) / khz) ** 0.7 for khz in sonar.frequencies_khz]
    beams = np.hypot(_ARRAY_M, np.radians(sonar.beam_deg) * np.array([0, sonar.range_m]))
    beams = np.minimum(np.outer(coarseness, beams) / spacing_m, _MOST_BEAM_PINGS)

    # The beam blurs across the batch's ends, so the pings beyond them are drawn too.
    halo = int(beams.max()) + 1
    times_s = np.arange(numbers[0] - halo, numbers[-1] + 1 + halo) / sonar.ping_hz
    east, north, heading, altitude = survey.pose(times_s)
    columns = min(sonar.samples, round(1.5 * sonar.range_m / sonar.pulse_m))
    bearing, step_m = heading + side * np.pi / 2, sonar.range_m / columns
    view = View(east, north, bearing, altitude, times_s, 0.0, step_m, columns, slant=True)
    power = bed_power(survey.scene.bed, view)
    reach_m = sonar.range_m + np.hypot(east - east.mean(), north - north.mean()).max()
    things = survey.scene.near(east.mean(), north.mean(), reach_m)
    stamp_all(power, [mark for thing in things if (mark := imprint(thing, view))])

    rng = np.random.default_rng((survey.seed, int(numbers[0]), side + 1))
    channels = []
    for coarse, (near, far) in zip(coarseness, beams, strict=True):
        echo = spread_beam(power, near, far)[halo:-halo]
        amplitude = _received(echo, view.ranges_m, sonar, survey.boat.altitude_m, coarse)
        amplitude *= rng.lognormal(0, 0.02, (len(numbers), 1)).astype(np.float32)
        amplitude = cv2.resize(amplitude, (sonar.samples, len(numbers)))
        grain = (0.5 * near, 0.8 * coarse * sonar.pulse_m * sonar.samples / sonar.range_m)
        amplitude *= speckle(rng, amplitude.shape, grain)
        channels.append(_digitised(amplitude, sonar))
    return np.stack(channels, 1).reshape(-1, sonar.samples)


def _received(
    power: np.ndarray, slant_m: np.ndarray, sonar: Sonar, altitude_m: float, coarseness: float
) -> np.ndarray:
    """Amplitude after the losses that the sonar's own gain leaves, over a steady noise floor."""
    reach_m = (sonar.reach_m or 1.7 * sonar.range_m) * coarseness

    def loss(range_m: np.ndarray) -> np.ndarray:
        return np.minimum(altitude_m / range_m, 1) ** 0.6 * 10 ** (-1.7 * range_m / reach_m)

    ringing = np.exp(-slant_m / 0.06)  # the transducer, just after it transmits
    power = power * loss(slant_m) + (ringing + float(loss(np.array(reach_m))))
    return cv2.sqrt(np.maximum(power, 0))


def _digitised(amplitude: np.ndarray, sonar: Sonar) -> np.ndarray:
    top = 2**sonar.bits - 1
    if sonar.log:
        decibels = cv2.log(amplitude / 6 + 1e-6) * 8.686
        amplitude, scale = np.maximum(decibels + _LOG_SPAN_DB, 0), top / _LOG_SPAN_DB
    else:
        scale = top / _FULL_SCALE[sonar.bits]
    if sonar.bits == 8:
        return cv2.convertScaleAbs(amplitude, alpha=scale)
    return np.minimum(amplitude * scale, top).astype(SAMPLE_TYPES[2])
