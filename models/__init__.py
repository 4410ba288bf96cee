"""Detectors on ONNX Runtime, their training and evaluation, and the sonar simulator."""

import os

# ONNX Runtime's wheels report their use to Microsoft unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
