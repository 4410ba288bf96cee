"""JSON Schemas of the topics' messages.

`python -m swathmap.schemas.topics.json_schemas FOLDER` writes them.
"""

import sys
from pathlib import Path

import msgspec

from .features import CellFeature, ContactFeature, DetectionFeature
from .pings import JsonMessage
from .rejections import Rejection

_MESSAGES = {
    "pings": JsonMessage,
    "detections": DetectionFeature,
    "cells": CellFeature,
    "contacts": ContactFeature,
    "rejected": Rejection,
}


def schema_files() -> dict[str, bytes]:
    """By file name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {name: dialect | msgspec.json.schema(kind) for name, kind in _MESSAGES.items()}
    return {
        f"{name}.schema.json": msgspec.json.format(msgspec.json.encode(schema), indent=1) + b"\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for file, content in schema_files().items():
        Path(sys.argv[1], file).write_bytes(content)
