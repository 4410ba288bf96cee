"""Running a detector over many image files, on all the cores."""

import glob
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ..models.boxes import Boxes
from ..models.cores import usable_cores
from ..models.detector import Detector
from ..models.images import Side, detect_image
from ..schemas.errors import UserError
from ..schemas.images import images_under, read_image
from ..schemas.settings import Settings

T = TypeVar("T")
R = TypeVar("R")

_MAX_WORKERS = 4  # each holds a whole image


def find_images(inputs: Sequence[str]) -> list[str]:
    """Files as they were given, and the images in folders and under globs."""
    paths = []
    for given in inputs:
        if Path(given).is_dir():
            found = [str(path) for path in images_under(Path(given))]
            if not found:
                raise UserError(f"{given} holds no images. Give PNG, JPEG or TIFF files.")
            paths += found
        elif Path(given).exists():
            paths.append(given)
        else:  # Windows shells leave globs to the program
            paths += sorted(glob.glob(given, recursive=True)) or [given]  # noqa: PTH207
    return paths


def share_cores(images: int) -> tuple[int, int]:
    """How many images to work on at once, and how many threads the model gets."""
    workers = min(images, usable_cores(), _MAX_WORKERS)
    return workers, min(usable_cores() // workers, _MAX_WORKERS)


def detect_files(
    detector: Detector,
    paths: Sequence[str],
    pixel_m: float,
    side: Side | None,
    settings: Settings,
    workers: int,
) -> Iterator[Boxes | UserError]:
    """Each file's boxes in order, or why it could not be read."""

    def detect_file(path: str) -> Boxes | UserError:
        try:
            image = read_image(path)
        except UserError as error:
            return error
        threshold, overlap = settings.threshold, settings.nms_overlap
        return detect_image(detector, image, pixel_m, side, threshold=threshold, overlap=overlap)

    return in_threads(detect_file, paths, workers)


def in_threads(work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    """Results in order. An error or Ctrl-C drops what has not begun."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
