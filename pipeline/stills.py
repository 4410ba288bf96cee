"""Running a detector over many image files, on all the cores."""

import glob
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..models.boxes import Boxes
from ..models.detector import Detector
from ..models.images import Side, detect_image
from ..schemas.errors import UserError
from ..schemas.images import images_under, read_image
from ..schemas.settings import Settings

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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(images, cores or 1, _MAX_WORKERS)
    return workers, min((cores or 1) // workers, _MAX_WORKERS)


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

    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(detect_file, paths)
    finally:
        pool.shutdown(cancel_futures=True)
