"""`swathmap gather`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def gather(
    run: Annotated[str, Argument(metavar="RUN", help="The --out of a run on a runner.")],
    out: Annotated[Path, Option(metavar="DIR", help="The survey folder to make or add to.")],
    area: Annotated[
        str | None,
        Option(metavar="FILE", help="Take only what lies near this GeoJSON, KML or GPX area."),
    ] = None,
) -> None:
    """Make a survey folder from a run on a cluster."""
    from ..cluster.gather import gather_run
    from ..cluster.runner import read_options
    from ..survey.summary import describe

    read_options([], streaming=False)
    print(describe(gather_run(run, out, area and str(Path(area).absolute())), out))
