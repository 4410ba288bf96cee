"""Which pings from outside, off a topic or out of an archive, are safe to store and to read."""

import numpy as np
import pyarrow as pa

from .pings import MAX_RANGE_M, MAX_SAMPLES, SIDES, column, sample_buffer

LATEST_US = 4_102_444_800_000_000  # the year 2100


def drop_invalid(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, dict[str, int]]:
    """The valid pings, and a count of the others by reason.

    Each is judged alone, so that the answer does not depend on what shared its batch. Missing or
    wild navigation is no fault here: tiling mends or counts it.
    """
    time, width = column(batch, "time_us"), column(batch, "sample_bytes").astype(np.int32)
    size = np.stack([np.diff(sample_buffer(batch, side)[0]) for side in SIDES])
    reach = np.stack([column(batch, f"{side}_range_m") for side in SIDES])
    in_reach = (reach > column(batch, "start_m")) & (reach <= MAX_RANGE_M)
    faults = {
        "pings with an impossible time": (time < 0) | (time > LATEST_US),
        "pings whose sample_bytes is not 1, 2 or 4": (width != 1) & (width != 2) & (width != 4),
        "pings with a sample cut short": (size & (width - 1)).any(axis=0),
        f"pings of over {MAX_SAMPLES} samples a side": size.max(axis=0) > MAX_SAMPLES * width,
        "pings with an impossible range": ((size > 0) & ~in_reach).any(axis=0),
    }
    bad, counts = np.zeros(batch.num_rows, bool), {}
    for reason, found in faults.items():
        if count := np.count_nonzero(found & ~bad):
            counts[reason] = int(count)
            bad |= found
    return (batch.filter(~bad) if counts else batch), counts
