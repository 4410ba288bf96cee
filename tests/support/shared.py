"""Finds the real recordings and labelled imagery, which live outside the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("SWATHMAP_DATA", ROOT.parent / "shared"))


def shared_path(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"{name} is not in {SHARED}; set SWATHMAP_DATA to the data folder")
    return path
