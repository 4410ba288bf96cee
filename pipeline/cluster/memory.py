"""Gives a worker's freed memory back to the system."""

import ctypes
import sys

import pyarrow as pa

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """Beam runs bundles on many threads, and what one has freed is kept for that thread alone.

    A worker would come to hold the sum of its steps' peaks, rather than the largest.
    """
    pa.default_memory_pool().release_unused()
    if _TRIM:
        _TRIM(0)
