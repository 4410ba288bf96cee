"""Reading sonar pictures of any depth or colour as grey."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from .errors import UserError

IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm")
MAX_IMAGE_PIXELS = 250_000_000

Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below a long waterfall; ours replaces it


def visible_files(folder: Path) -> list[Path]:
    """The files at any depth, in order, without the hidden ones that archives and macOS add."""
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def images_under(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def read_image(path: Path | str, file: BinaryIO | None = None) -> np.ndarray:
    """A picture as uint8 grey, the way up that a viewer shows it. `file` is it, already open."""
    with _opened(path, file) as image:
        ImageOps.exif_transpose(image, in_place=True)
        grey = image.mode == "L" or image.mode[0] in "IF"
        return to_bytes(np.asarray(image if grey else image.convert("L")))


def image_size(path: Path) -> tuple[int, int]:
    """The width and height that `read_image` will give."""
    with _opened(path, None) as image:
        # Pillow has already turned a TIFF's size, and must decode a PNG to look for EXIF.
        turned = image.format != "TIFF" and "exif" in image.info
        turned = turned and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


@contextmanager
def _opened(path: Path | str, file: BinaryIO | None) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps the file into memory, and then garbles a turned TIFF.
        with (
            nullcontext(file) if file else Path(path).open("rb") as opened,
            Image.open(opened, formats=IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise UserError(
                    f"{path} is {image.width} x {image.height}, and the limit is "
                    f"{MAX_IMAGE_PIXELS:,} pixels. Cut it into parts."
                )
            yield image
    except UnidentifiedImageError as error:
        raise UserError(f"{path} is not an image. Save it as PNG, JPEG or TIFF.") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise UserError(f"{path}: {cause}. Check the file.") from error


def to_bytes(grey: np.ndarray) -> np.ndarray:
    """Grey of any depth as uint8. Highlights clip only where the seabed would be lost in black."""
    if grey.dtype == np.uint8:
        return grey
    sample = grey.ravel()[:: grey.size // 1_000_000 | 1].astype(np.float64)
    # Rasters mark missing data with zero, NaN or a number such as -9999.
    sample = sample[np.isfinite(sample) & (sample != 0) & (sample > -999)]
    if not len(sample):
        return np.zeros(grey.shape, np.uint8)
    lowest, middle, highest = np.percentile(sample, [0.1, 50, 99.99])
    black = min(lowest, 0)  # decibels are negative
    gain = max(255 / max(highest - black, 1e-30), 24 / max(middle - black, 1e-30))
    result = np.empty(grey.shape, np.uint8)
    for top in range(0, len(grey), 256):
        rows = np.nan_to_num((grey[top : top + 256].astype(np.float64) - black) * gain)
        result[top : top + 256] = rows.clip(0, 255).round()
    return result
