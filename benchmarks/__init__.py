"""Benchmarks. Each runs as `python -m benchmarks.NAME` from the repository root."""

import swathmap.models  # noqa: F401  turns off ONNX Runtime's telemetry, here and for the peers
