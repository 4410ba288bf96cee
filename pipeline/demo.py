"""A simulated search through the live graph, with its contacts set against the planted truth."""

import itertools
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ..models.simulator import Survey, scenarios, simulate, truth_of
from ..schemas.errors import UserError
from ..schemas.maps import Contact
from ..schemas.settings import Settings
from ..transforms.fusion import earth
from .live.sources import replay
from .live.station import run_station
from .survey.mapstore import read_contacts
from .survey.store import Store
from .survey.summary import describe

_MATCH_M = 3.0


def run_demo(
    out: Path | None,
    settings: Settings,
    serving: Callable[[Path], AbstractContextManager[str]],
    *,
    seed: int,
    speed: float,
    wait: bool,
) -> None:
    names = itertools.chain(["demo-survey"], (f"demo-survey-{n}" for n in itertools.count(2)))
    out = out or next(path for path in map(Path, names) if not path.exists())
    if out.is_dir() and any(out.iterdir()):
        raise UserError(
            f"{out} is not empty, and simulated pings must not join a survey. Use a new --out."
        )
    survey = scenarios.demo(seed)
    print("A simulated search: crossing passes over a body, some rocks, and a fish that moves on.")
    with ExitStack() as lasting:
        urls = []

        @contextmanager
        def view(folder: Path) -> Iterator[str]:
            urls.append(lasting.enter_context(serving(folder)))
            if wait:
                webbrowser.open(urls[0])
            yield urls[0]

        print(describe(run_station(replay(simulate(survey), speed), out, settings, view=view), out))
        with Store(out) as store:
            print(*_against_truth(survey, read_contacts(store)), sep="\n")
        print(f"The picture is {out / 'map.png'}.")
        if not wait:
            print(f"For the web map, run: swathmap serve {out}")
            return
        print(f"The map stays at {urls[0]} until Ctrl-C.", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)


def _against_truth(survey: Survey, contacts: list[Contact]) -> Iterator[str]:
    body, fish = truth_of(survey)[:2]
    for name, truth in (("planted body", body), ("passing fish", fish)):
        place = earth.to_points(truth.latitude, truth.longitude)
        apart = [
            float(earth.distances(place, earth.to_points(c.latitude, c.longitude)))
            for c in contacts
        ]
        if min(apart, default=_MATCH_M) < _MATCH_M:
            nearest = contacts[apart.index(min(apart))]
            yield f"The {name} is contact {nearest.rank}, placed {min(apart):.1f} m from the truth."
        else:
            yield f"The {name} is not among the contacts."
