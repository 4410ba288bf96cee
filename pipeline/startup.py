"""Loads Beam for a run on this machine, without the optional libraries that it would load too."""

import gc
import logging
import sys

# Beam looks for these at import, for connectors and type hints that no local graph uses. Together
# they take longer to load than a short recording takes to map.
_UNUSED = ("boto3", "bson", "google.cloud", "pandas", "pymongo", "torch")


def load_local_beam() -> None:
    """For commands only: afterwards this process's Beam cannot reach object storage."""
    absent = _Absent()
    sys.meta_path.insert(0, absent)
    logging.disable(logging.WARNING)  # it would remark on each connector that it lacks
    gc.disable()
    try:
        import apache_beam.runners.portability.fn_api_runner  # noqa: F401
        import pyarrow as pa

        pa.array([])  # Arrow looks for pandas once, and again only when it needs it
    finally:
        gc.freeze()  # modules live for ever, so the collector need never walk them
        gc.enable()
        logging.disable(logging.NOTSET)
        sys.meta_path.remove(absent)


class _Absent:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name, name=name)
