"""Batch: recordings are indexed, split by time, and run through the graph on local cores."""
