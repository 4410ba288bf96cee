"""Detectors on ONNX Runtime, their training and evaluation, and the sonar simulator."""
