"""Cerulean Omniscan: .svlog files and the live feed, which are the same packets."""

from .reader import OmniscanParser, OmniscanRecording
from .writer import omniscan_packets, write_svlog

__all__ = ["OmniscanParser", "OmniscanRecording", "omniscan_packets", "write_svlog"]
