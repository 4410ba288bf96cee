"""`swathmap evaluate`: score a model on chips or images, or a survey against the truth."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...schemas.errors import UserError
from . import labelled as given
from .detect import Threshold
from .options import Config, Json, Model

if TYPE_CHECKING:
    from ...models.boxes import Boxes
    from ...models.evaluation.report import Evaluation
    from ...models.learning.labels import Labelled
    from ...schemas.settings import Settings


def evaluate(
    data: Annotated[
        Path, Argument(metavar="DATA", help="Class folders, images with boxes, or a survey folder.")
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For curves, the worst errors and all figures.")
    ] = None,
    model: Model = None,
    pixel_size: given.PixelSize = None,
    side: given.DataSide = None,
    rename: given.Rename = None,
    threshold: Threshold = None,
    iou: Annotated[
        float | None,
        Option(metavar="0..1", min=0.01, max=1, help="Match boxes by overlap, not by centre."),
    ] = None,
    truth: Annotated[
        str | None,
        Option(metavar="FILE", help="A survey's objects as GeoJSON, GPX or CSV, or 'none'."),
    ] = None,
    radius: Annotated[
        float, Option(metavar="METRES", min=0, help="How near a contact must be to an object.")
    ] = 3.0,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Precision, recall, F1 and false alarms a hectare, for chips, images or a whole survey."""
    from contextlib import ExitStack

    from ...schemas.settings import load_settings
    from ..survey.store import STORE_NAME, Store

    with ExitStack() as stack:
        if truth or (data / STORE_NAME).exists():
            from ..evaluation import evaluate_survey

            store = stack.enter_context(Store(data))
            if not truth:
                raise UserError(
                    f"{data} is a survey, so it needs --truth FILE with the objects' positions, "
                    "or --truth none if the seabed is known to be empty."
                )
            if any((model, pixel_size, side, threshold, iou, config)):
                raise UserError(
                    f"{data} is scored as it was processed, and takes only --truth, --radius and "
                    "--rename. To try another model or threshold, process the recording again."
                )
            file = None if truth.lower() == "none" else Path(truth)
            evaluation = evaluate_survey(store, file, radius, given.renames(rename))
        else:
            settings = load_settings(config, model=model, threshold=threshold)
            evaluation = _score(given.read_data(data, pixel_size, side, rename), settings, iou)

        if as_json:
            print(json.dumps(evaluation.figures(), indent=2))
        else:
            _print(evaluation)
        if out:
            from ..evaluation import write_report

            write_report(evaluation, out)
            given.tell(f"Wrote curves.png, errors.png and figures.json into {out}.")
        elif not as_json:
            given.tell("Add --out DIR for curves and a sheet of the worst errors.")


def _score(data: "Labelled", settings: "Settings", min_iou: float | None) -> "Evaluation":
    from ...models.detector import load_detector
    from ...models.evaluation.stills import Scorer
    from ..stills import in_threads, share_cores

    workers, threads = share_cores(len(data.examples))
    scorer = Scorer(load_detector(settings.model, threads), data, settings)
    report = given.reporter()

    def claims() -> Iterator["Boxes"]:
        for done, boxes in enumerate(in_threads(scorer.claims, data.examples, workers), 1):
            report("Images", done, len(data.examples))
            yield boxes

    return scorer.evaluation(claims(), min_iou)


def _print(evaluation: "Evaluation") -> None:
    figures = evaluation.figures()
    rows: list[tuple] = [
        ("label", "objects", "found", "false", "precision", "recall", "F1", "false/ha")
    ]
    for name, row in [*figures["labels"].items(), ("all", figures["all"])]:
        if row["objects"] or row["false_alarms"] or name == "all":
            shares = (
                f"{row[key]:.3f}" if row["objects"] else "-"
                for key in ("precision", "recall", "f1")
            )
            rate = "-" if (r := row["false_alarms_per_hectare"]) is None else f"{r:.1f}"
            rows.append((name, row["objects"], row["hits"], row["false_alarms"], *shares, rate))
    given.print_table(rows)
    if confusion := figures.get("confusion"):
        said = sorted({name for counts in confusion.values() for name in counts})
        print()
        body = [(name, *(counts[s] for s in said)) for name, counts in sorted(confusion.items())]
        given.print_table([("truth, taken for", *said), *body])
    if figures.get("median_error_m") is not None:
        print(f"Contacts lie a median of {figures['median_error_m']:g} m from their objects.")
    given.tell(*evaluation.notes)
