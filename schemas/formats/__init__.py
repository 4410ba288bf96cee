"""Recording formats. A new one is a `Recording` in a file of its own, and a line in `FORMATS`."""

from .finding import find_recordings
from .opening import FORMATS, open_recording, read_pings
from .recording import NoPositionError, Recording, Segment
from .storage import LOCAL, Opener

__all__ = [
    "FORMATS",
    "LOCAL",
    "NoPositionError",
    "Opener",
    "Recording",
    "Segment",
    "find_recordings",
    "open_recording",
    "read_pings",
]
