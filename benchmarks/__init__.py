"""Benchmarks. Each runs as `python -m benchmarks.NAME` from the repository root."""
