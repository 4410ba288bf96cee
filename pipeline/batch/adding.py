"""What a run takes from earlier surveys: their pings, their reviews, and what is already done."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from ...schemas.errors import UserError
from ...schemas.inputs import Input
from ...schemas.maps import Review
from ...schemas.settings import Settings
from ...transforms.sonar.windows import BLOCK_US, WINDOW_BLOCKS
from ..survey.store import STORE_NAME, Store
from .sources import Source, hash_files, index_recording

ARCHIVE_FOLDER = "pings"
_REACH_US = WINDOW_BLOCKS * BLOCK_US


def is_survey(folder: Path) -> bool:
    return (folder / STORE_NAME).is_file()


@contextmanager
def pings_in(inputs: Iterable[str | Path]) -> Iterator[list[str]]:
    """The inputs, with each survey folder replaced by its pings, those not yet archived too."""
    with ExitStack() as stack:
        places: list[str] = []
        for given in map(Path, inputs):
            found = [given]
            if is_survey(given):
                from ..live.journal import copy_unarchived

                rest = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="swathmap-")))
                copy_unarchived(given, rest)
                found = [p for p in (given / ARCHIVE_FOLDER, rest) if any(p.rglob("*.parquet"))]
            if not found:
                raise UserError(f"{given} is a survey with no archive. Give its recordings.")
            places += map(str, found)
        yield places


def reviews_in(folders: Iterable[Path]) -> list[Review]:
    reviews = []
    for folder in folders:
        with Store(folder) as store:
            reviews += store.reviews()
    return reviews


def reading_digest(settings: Settings) -> str:
    """Differs when the same file would give other pings."""
    nav = hash_files([settings.nav])[0] if settings.nav else None
    values = (settings.crs, nav, settings.nav_offset_s, settings.range_m, settings.sample_m)
    return hashlib.sha256(repr((*values, settings.layback_m)).encode()).hexdigest()[:16]


def unprocessed(sources: Sequence[Source], held: Sequence[Input], reading: str) -> list[Source]:
    done = {(found.sha256, found.reading) for found in held}
    return [
        replace(s, input=replace(s.input, path=str(Path(s.input.path).resolve()), reading=reading))
        for s in sources
        if (s.input.sha256, reading) not in done
    ]


def neighbours(store: Store, sources: Sequence[Source]) -> Iterator[Source]:
    """The survey's earlier recordings that share windows with new ones, opened again.

    A window is always worked out from all its pings. Without these, a new file would replace what
    an earlier one showed of the same minutes.
    """
    fresh = [source.input for source in sources]
    again = {new.sha256 for new in fresh} | {new.path for new in fresh}
    for old in store.inputs():
        if again & {old.sha256, old.path} or not any(
            _overlap_us(old, n) > -_REACH_US for n in fresh
        ):
            continue
        found = index_recording(old.path, store.settings)
        if isinstance(found, Source) and found.input.sha256 == old.sha256:
            yield replace(found, input=old)
        elif clash := [new for new in fresh if _overlap_us(old, new) > 0]:
            raise UserError(
                f"{clash[0].path} covers the same time as {old.path}, which is in {store.folder} "
                "but can no longer be read there. Give both files, or use a new --out."
            )
    for path in sorted((store.folder / ARCHIVE_FOLDER).rglob("*.parquet")) if fresh else []:
        found = index_recording(str(path), Settings())
        if isinstance(found, Source) and found.input.sha256 not in again:
            yield found


def _overlap_us(one: Input, other: Input) -> int:
    return min(one.last_us, other.last_us) - max(one.first_us, other.first_us)
