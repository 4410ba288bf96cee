"""`swathmap detect`: find objects in plain sonar images."""

import sys
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from .options import Config, Json, Model


class Side(StrEnum):
    port = "port"
    starboard = "starboard"
    both = "both"


def _check_pixel_size(pixel_m: float | None) -> float | None:
    if pixel_m is not None and not 0.001 <= pixel_m <= 10:
        raise BadParameter("it must be from 0.001 to 10, in metres: 4 cm is 0.04.")
    return pixel_m


PIXEL_SIZE = Option(
    "--pixel-size", metavar="METRES", callback=_check_pixel_size, help="The ground in one pixel."
)
ImageSide = Annotated[
    Side | None,
    Option(
        "--side",
        case_sensitive=False,
        help="port: shadows fall left. starboard: shadows fall right. both: a two-sided waterfall. "
        "Without it, a waterfall is recognised and other images are read both ways.",
    ),
]
Threshold = Annotated[
    float | None,
    Option("--threshold", metavar="0..1", help="The lowest confidence; the model has its own."),
]


def detect(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="Files, folders or globs.")],
    pixel_size: Annotated[float, PIXEL_SIZE],
    side: ImageSide = None,
    model: Model = None,
    threshold: Threshold = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Find objects in plain sonar images whose rows run along the track."""
    import json

    from ...models.detector import load_detector
    from ...models.images import too_coarse_for
    from ...schemas.errors import UserError
    from ...schemas.settings import load_settings
    from ..stills import detect_files, find_images, share_cores

    settings = load_settings(config, model=model, threshold=threshold)
    paths = find_images(images)
    workers, threads = share_cores(len(paths))
    detector = load_detector(settings.model, threads)
    names = list(detector.card.labels)
    if hidden := too_coarse_for(detector, pixel_size):
        _tell(f"Pixels of {pixel_size:g} m are too coarse to look for: {', '.join(hidden)}.")

    count = failures = 0
    facing: Any = side.value if side else None
    results = detect_files(detector, paths, pixel_size, facing, settings, workers)
    for path, boxes in zip(paths, results, strict=True):
        if isinstance(boxes, UserError):
            _tell(f"swathmap: {boxes}")
            failures += 1
            continue
        for xyxy, confidence, label in zip(*(column.tolist() for column in boxes), strict=True):
            count += 1
            if as_json:
                line = {"image": path, "label": names[label], "confidence": round(confidence, 4)}
                print(json.dumps(line | {"box": [round(edge, 1) for edge in xyxy]}))
            else:
                box = ", ".join(f"{edge:.0f}" for edge in xyxy)
                print(f"{path}  {names[label]}-like  {confidence:.2f}  [{box}]")
    if not as_json:
        _tell(f"Detections: {count}. Images read: {len(paths) - failures}.")
    if failures:
        raise Exit(1)


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
