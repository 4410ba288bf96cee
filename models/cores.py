"""How many cores there are to work on."""

import os


def usable_cores() -> int:
    """Those that this process may run on, which can be fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1
