"""`process` on this machine: from recordings to a finished survey folder."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...models.detector import load_detector
from ...schemas.cards import ModelCard
from ...schemas.errors import UserError
from ...schemas.formats import find_recordings
from ...schemas.inputs import Failure
from ...schemas.settings import Settings
from ...transforms.sonar.windows import BLOCK_US
from ..progress import watching
from ..survey.fuser import Fuser
from ..survey.mapstore import read_map
from ..survey.outputs import write_outputs
from ..survey.store import Store, check_writable, writing
from .adding import is_survey, neighbours, pings_in, reading_digest, reviews_in, unprocessed
from .plan import SPLIT_WINDOWS, plan_splits
from .sources import Source, assign_vessels, index_recording
from .workers import started_workers, worker_count


def process_recordings(
    inputs: Sequence[str | Path],
    out: Path,
    settings: Settings,
    *,
    vessel: str | None = None,
    workers: int | None = None,
    reviewed: Path | None = None,
    beam_args: Sequence[str] = (),
    meanwhile: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Adds recordings to a survey, new or old, and returns its summary.

    Files that cannot be read are listed under `failed`. If none can be, nothing is written.
    `meanwhile` runs while they are being indexed. Reviews are carried over from the survey
    `reviewed`, and from any survey that is an input.
    """
    check_writable(out)
    reviews = reviews_in([*filter(is_survey, map(Path, inputs)), *filter(None, [reviewed])])
    with pings_in(inputs) as places:
        sources, failures, card = _index(find_recordings(places), settings, meanwhile)
        from . import graph  # noqa: F401  Beam is imported once, before the workers fork

        count = workers or worker_count(sum(source.input.pings for source in sources))
        with started_workers(count - 1) as pool, writing(out, settings, card) as store:
            fresh = unprocessed(sources, store.inputs(), reading_digest(settings))
            earlier = list(neighbours(store, fresh))
            fresh = assign_vessels(fresh, settings, vessel=vessel, earlier=earlier)
            if fresh:
                _gather(store, fresh, earlier, pool, count, beam_args)
            store.add_inputs([source.input for source in fresh])
            store.put(failed=failures)
            own = {review.contact_id for review in store.reviews()}
            for review in reviews:
                if review.contact_id not in own:
                    store.add_review(review)
            Fuser(store).settle()
            return write_outputs(store, read_map(store))


def _index(
    paths: list[str], settings: Settings, meanwhile: Callable[[], None]
) -> tuple[list[Source], list[Failure], ModelCard]:
    with ThreadPoolExecutor(4) as beside:
        indexing = beside.map(lambda path: index_recording(path, settings), paths)
        meanwhile()
        card = load_detector(settings.model).card
        indexed = list(indexing)
    sources = [found for found in indexed if isinstance(found, Source)]
    failures = [found for found in indexed if isinstance(found, Failure)]
    if not sources:
        raise UserError("\n".join(failure.message for failure in failures))
    return sources, failures, card


def _gather(
    store: Store,
    fresh: list[Source],
    earlier: list[Source],
    pool: Executor,
    count: int,
    beam_args: Sequence[str],
) -> None:
    from .graph import run_graph

    spans = (s.last_us - s.first_us for source in fresh for s in source.segments)
    span = min(max(sum(spans) // BLOCK_US // (4 * count), 4), SPLIT_WINDOWS)
    splits = plan_splits(fresh, span if count > 1 else SPLIT_WINDOWS, earlier)
    shares: list[list] = [[] for _ in range(count)]
    for split in sorted(splits, key=lambda split: split.first - split.stop):
        min(shares, key=lambda share: sum(s.stop - s.first for s in share)).append(split)
    since = store.last_seq()

    def done() -> int:
        with Store(store.folder) as reader:
            return reader.pings_since(since)

    with watching("pings", sum(source.input.pings for source in fresh), done):
        jobs = [pool.submit(run_graph, s, store.folder, beam_args) for s in shares[1:] if s]
        run_graph(shares[0], store.folder, beam_args)
        for job in jobs:
            job.result()
