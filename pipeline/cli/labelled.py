"""What `learn`, `train` and `evaluate` share: their options, and reading labelled data."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from ...schemas.errors import UserError
from .detect import PIXEL_SIZE, Side

if TYPE_CHECKING:
    from ...models.learning.labels import Labelled
    from ...models.learning.learn import Taught

Data = Annotated[
    Path, Argument(metavar="DATA", help="Class folders, or images with YOLO, VOC or CSV boxes.")
]
Out = Annotated[Path, Option("--out", metavar="FILE.onnx", help="The model to write.")]
PixelSize = Annotated[float | None, PIXEL_SIZE]
DataSide = Annotated[
    Side | None,
    Option(
        "--side",
        case_sensitive=False,
        help="port: shadows fall left. starboard: shadows fall right. both: two-sided waterfalls. "
        "Leave it out for a mixture.",
    ),
]
Rename = Annotated[
    list[str] | None,
    Option("--rename", metavar="OLD=NEW", help="Rename a label; NEW may be 'background'."),
]
Background = Annotated[
    list[Path] | None,
    Option("--background", metavar="PATH", help="Images of empty seabed, at the same pixel size."),
]
Weights = Annotated[
    Path | None,
    Option("--weights", metavar="FILE.safetensors", help="The backbone's, instead of a download."),
]
EveryWindow = Annotated[
    bool, Option("--every-window", help="Classify every window, as the papers do. Much slower.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="For the random choices.")]

_TELL_EVERY_S = 5


def renames(pairs: Sequence[str] | None) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs or ()]
    if not all(old.strip() and new.strip() for old, _, new in parts):
        raise BadParameter("write it as OLD=NEW, such as effigy=body.", param_hint="--rename")
    return {old: new for old, _, new in parts}


def read_data(
    place: Path,
    pixel_m: float | None,
    side: Side | None,
    rename: Sequence[str] | None,
    background: Sequence[Path] | None = None,
) -> "Labelled":
    from ...models.learning.boxfiles import Example
    from ...models.learning.labels import read_labelled
    from ..stills import find_images

    data = read_labelled(place, renames(rename))
    if side == Side.both and data.kind == "chips":
        raise UserError(f"{place} holds chips, which show one side each. Leave --side out.")
    empty = [Example(Path(path)) for path in find_images([*map(str, background or ())])]
    # A class folder that is also given as --background is background.
    taken = {example.path.resolve() for example in empty}
    examples = [example for example in data.examples if example.path.resolve() not in taken] + empty
    if side:
        examples = [replace(example, side=side.value) for example in examples]
    return replace(data, examples=examples, pixel_m=pixel_m or data.pixel_m)


def teach(
    data: "Labelled", out: Path, method: Callable[..., "Taught"], remedy: str, **options: Any
) -> None:
    """Checks what can be checked before the long work, does it, and writes the model."""
    from ...models.cores import usable_cores
    from ..files import replacing

    if data.pixel_m is None:
        raise UserError(
            f"{data.place} does not say how much ground a pixel covers, and the model must know "
            "how large its objects are. Give --pixel-size METRES, such as 0.04."
        )
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"{out} is not a name for a model. Give --out a file that ends in .onnx.")
    found = ", ".join(f"{count:,} {name}" for name, count in data.counts.items())
    tell(*data.notes, f"Found {found or 'no object'} in {len(data.examples):,} images.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as draft:
            draft.touch()
            taught = method(name=out.stem, threads=usable_cores(), progress=reporter(), **options)
            draft.write_bytes(taught.content)
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror}. Change --out.") from error

    tell(*taught.notes)
    if weak := [name for name in taught.card.labels if taught.scores[name].recall < 0.5]:
        tell(
            f"The model misses most held-out {', '.join(weak)}. Do not search with it yet. {remedy}"
        )
    rows = [
        (n, s.hits + s.misses, f"{s.precision:.2f}", f"{s.recall:.2f}")
        for n, s in taught.scores.items()
    ]
    print_table([("Held out in training", "windows", "precision", "recall"), *rows])
    threshold = next(iter(taught.card.labels.values())).threshold
    print(f"Wrote {out}, with a threshold of {threshold:g}. Use it with --model {out}")


def reporter() -> Callable[[str, int, int], None]:
    """Progress as a line every few seconds, so that quick work says nothing."""
    last = time.monotonic()

    def report(doing: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _TELL_EVERY_S:
            last = time.monotonic()
            tell(f"{doing}: {done:,} of {total:,}")

    return report


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first column to the left, and the others to the right."""
    first, *widths = (max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(f"{name!s:{first}}", *map(str.rjust, map(str, cells), widths), sep="  ")
