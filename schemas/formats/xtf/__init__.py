"""Triton's eXtended Triton Format."""

from .reader import XtfRecording
from .writer import write_xtf

__all__ = ["XtfRecording", "write_xtf"]
