"""An evaluation's curves, and its sheet of the worst errors."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .report import Evaluation, Mistake
from .scores import Score

SHOWN = 18  # of each kind of mistake

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_PLOT_PX, _MARGIN_PX = 720, 130  # drawn at twice the size, for smooth lines
_CELL_PX, _COLUMNS = 200, 6


def draw_curves(evaluation: Evaluation) -> Image.Image:
    """Precision against recall, and recall against false alarms. A dot is the threshold in use."""
    figures = evaluation.figures()["labels"]
    shown = {name: found for name, found in evaluation.outcomes.items() if found.objects}
    in_use = {name: found.at(evaluation.thresholds[name]) for name, found in shown.items()}
    # Far enough to show what a lower threshold would buy, and no further.
    most = max([5, *(3 * score.false_alarms for score in in_use.values())])
    rate = evaluation.per_hectare(1)
    panels: list[tuple[str, str, float, Callable[[Score], tuple[float, float]]]] = [
        ("Recall", "Precision", 1, lambda score: (score.recall, score.precision)),
        (
            "False alarms a hectare" if rate else "False alarms",
            "Recall",
            most * (rate or 1),
            lambda score: (score.false_alarms / most, score.recall),
        ),
    ]
    pitch = _PLOT_PX + 2 * _MARGIN_PX
    page = Image.new("RGB", (2 * pitch, pitch + 44 * max(len(shown), 1)), "white")
    pen = ImageDraw.Draw(page)
    pen.font = ImageFont.load_default(28)
    for panel, (across, up, widest, place) in enumerate(panels):
        origin = np.array([panel * pitch + _MARGIN_PX, _MARGIN_PX + _PLOT_PX])
        _draw_axes(pen, origin, across, up, widest)
        for (name, found), colour in zip(shown.items(), cycle(_COLOURS)):
            shares = np.array([place(score) for _, score in found.curve()]).reshape(-1, 2)
            points = origin + shares[shares[:, 0] <= 1] * (_PLOT_PX, -_PLOT_PX)
            pen.line(points.ravel().tolist(), colour, 5, joint="curve")
            pen.circle(
                (origin + np.array(place(in_use[name])) * (_PLOT_PX, -_PLOT_PX)).tolist(),
                12,
                colour,
            )
    for row, (name, colour) in enumerate(zip(shown, cycle(_COLOURS))):
        text = "{0}: F1 {f1:.2f} at the dot, {best_f1:.2f} at best; AP {average_precision:.2f}"
        pen.text((_MARGIN_PX, pitch - 20 + 44 * row), text.format(name, **figures[name]), colour)
    if not shown:
        pen.text(
            (_MARGIN_PX, pitch - 20), "The truth holds no objects, so there is no curve.", "black"
        )
    return page.reduce(2)


def draw_errors(evaluation: Evaluation) -> Image.Image:
    headings = {
        "false alarm": "False alarms, most confident first",
        "miss": "Misses, faintest first",
    }
    worst = {kind: evaluation.worst(kind, SHOWN) for kind in headings}
    heights = {
        kind: 40 + -(-len(found) // _COLUMNS) * (_CELL_PX + 44) for kind, found in worst.items()
    }
    page = Image.new("RGB", (_COLUMNS * (_CELL_PX + 8) + 8, sum(heights.values()) + 8), "white")
    pen, top = ImageDraw.Draw(page), 8
    for (kind, found), colour in zip(worst.items(), ("#ff8c1a", "#33ccff"), strict=True):
        total = sum(mistake.kind == kind for mistake in evaluation.mistakes)
        heading = f"{headings[kind]}: {len(found)} of {total}"
        pen.text((8, top + 4), heading, "black", ImageFont.load_default(20))
        _draw_cells(page, top + 36, found, colour)
        top += heights[kind]
    return page


def _draw_axes(
    pen: ImageDraw.ImageDraw, origin: np.ndarray, across: str, up: str, widest: float
) -> None:
    x, y = origin.tolist()
    for share in np.linspace(0, 1, 6):
        at = share * _PLOT_PX
        pen.line((x + at, y, x + at, y - _PLOT_PX), "#dddddd", 2)
        pen.line((x, y - at, x + _PLOT_PX, y - at), "#dddddd", 2)
        pen.text((x + at, y + 16), f"{float(f'{share * widest:.3g}'):g}", "black", anchor="ma")
        pen.text((x - 18, y - at), f"{share:g}", "black", anchor="rm")
    pen.text((x + _PLOT_PX / 2, y + 56), across, "black", anchor="ma")
    pen.text((x - 60, y - _PLOT_PX - 30), up, "black", anchor="ld")


def _draw_cells(page: Image.Image, top: int, mistakes: Sequence[Mistake], colour: str) -> None:
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(13)
    for at, mistake in enumerate(mistakes):
        x, y = 8 + at % _COLUMNS * (_CELL_PX + 8), top + at // _COLUMNS * (_CELL_PX + 44)
        grey, box = mistake.picture()
        cell = ImageOps.contain(Image.fromarray(grey), (_CELL_PX, _CELL_PX))
        cell = ImageOps.autocontrast(cell, cutoff=(0, 0.2)).convert("RGB")
        if box is not None:
            edges = box * cell.width / grey.shape[1] + (-3, -3, 3, 3)
            ImageDraw.Draw(cell).rectangle(edges.tolist(), outline=colour, width=2)
        page.paste(cell, (x, y))
        where = mistake.where if len(mistake.where) <= 27 else "..." + mistake.where[-25:]
        pen.text(
            (x, y + _CELL_PX + 3),
            f"{mistake.label} {mistake.confidence:.2f}\n{where}",
            "black",
            font,
        )
