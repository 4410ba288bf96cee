"""Keeps a worker's memory from growing with the size of a batch job."""

import ctypes
import sys

import pyarrow as pa
from apache_beam.runners.worker.data_plane import SizeBasedBufferingClosableOutputStream as Output

_OUTPUT_BYTES = 2**18
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def send_output_in_small_parts() -> None:
    """Beam gathers 10 MB for each output of a bundle, and has no option for less.

    Sending makes five copies of that, and a bundle that has ended keeps its buffers for a minute.
    This replaces the check that Beam makes between elements, which its exact pin makes safe.
    """
    Output.maybe_flush = _flush_if_full


def _flush_if_full(output: Output) -> None:
    if output.size() > _OUTPUT_BYTES:
        output.flush()


def release_freed_memory() -> None:
    """Beam runs bundles on many threads, and what one has freed is kept for that thread alone.

    A worker would come to hold the sum of its steps' peaks, rather than the largest.
    """
    pa.default_memory_pool().release_unused()
    if _TRIM:
        _TRIM(0)
