"""GeoParquet."""

from pathlib import Path

from .frames import to_frame
from .survey import Survey


def write(survey: Survey, layer: str, path: Path) -> None:
    to_frame(survey, layer).to_parquet(path, index=False, compression="zstd")
