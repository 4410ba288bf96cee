"""Humminbird: a NAME.DAT file beside a folder NAME with a .SON file for each beam."""

from .reader import HumminbirdRecording
from .writer import write_humminbird

__all__ = ["HumminbirdRecording", "write_humminbird"]
