"""Small pings with known values, and recordings held in memory."""

import io

import numpy as np
import pyarrow as pa
from swathmap.schemas.formats import open_recording
from swathmap.schemas.pings import SAMPLE_TYPES, column, ping_batch, sample_buffer
from swathmap.schemas.settings import Settings

START_US = 1_780_304_400_000_000  # 2026-06-01 09:00 UTC
SUFFIXES = (".xtf", ".jsf", ".DAT", ".sl2", ".sl3", ".svlog", ".logdoc", ".png", ".parquet")


def make_pings(count=40, samples=200, range_m=20.0, sides=("port", "starboard"), **columns):
    """Ten a second, going north-east over a bed 3 m down that fades with range."""
    rng = np.random.default_rng(samples)
    slant_m = (np.arange(samples) + 0.5) * range_m / samples
    level = np.where(slant_m < 3, 8, 170 - 110 * slant_m / range_m)
    steps = np.arange(count)
    defaults = {
        "time_us": START_US + 100_000 * steps,
        "number": 100 + steps,
        "frequency_khz": 455,
        "latitude": 53.47 + 1e-6 * steps,
        "longitude": 14.66 + 1e-6 * steps,
        "heading_deg": 30.8,
        "altitude_m": 3.0,
    }
    for side in sides:
        defaults[side] = (level * rng.uniform(0.6, 1.4, (count, samples))).astype(np.uint8)
        defaults[f"{side}_range_m"] = range_m
    return ping_batch(**(defaults | columns))


def write(path, *batches):
    from swathmap.models.simulator.files import WRITERS

    WRITERS[path.suffix.lower()](path, batches)
    return path


def read_all(path, opener=None, **settings):
    """The recording and its pings, read as workers do: afresh, from an index made elsewhere."""
    arguments = (str(path), Settings(**settings), *([opener] if opener else []))
    recording, worker = open_recording(*arguments), open_recording(*arguments)
    return recording, pa.concat_batches([worker.read(s) for s in list(recording.segments())])


def echoes_of(batch, side):
    """A side as one array of sample times gain."""
    offsets, data = sample_buffer(batch, side)
    samples = data[offsets[0] : offsets[-1]].view(SAMPLE_TYPES[column(batch, "sample_bytes")[0]])
    return samples.reshape(len(batch), -1) * column(batch, f"{side}_gain")[:, None].astype(float)


class MemoryFiles:
    """An `Opener` over a dict of paths and their bytes."""

    def __init__(self, files):
        self.files = files

    def open(self, path):
        if path not in self.files:
            raise FileNotFoundError(2, "No such file or directory")
        return io.BytesIO(self.files[path])

    def list(self, folder):
        prefix = folder.rstrip("/") + "/"
        inside = (path.removeprefix(prefix) for path in self.files if path.startswith(prefix))
        return sorted({prefix + rest.split("/")[0] for rest in inside})
