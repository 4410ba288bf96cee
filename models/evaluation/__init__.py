"""Scoring detectors against the truth."""
