"""Pings from a file or a folder that the sonar's software goes on writing."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...schemas.errors import UserError
from ...schemas.formats import find_recordings
from ...schemas.settings import Settings
from .budget import Budget
from .files import QUIET_S, File
from .notices import say
from .sources import STEP_S, Deliveries, Delivery, Source

_SEARCH_EVERY_S = 1.0
_SEARCH_SHARE = 0.05


def followed(inputs: Sequence[str], settings: Settings, vessel: str | None) -> Source:
    """One boat's files as they grow and appear, without end."""
    for given in map(Path, inputs):
        if not given.parent.is_dir():
            raise UserError(f"{given.parent}: no such folder. Check the path.")
        if not given.exists():
            say(f"Waiting for {given} to appear.")
    return lambda places: _Follower(inputs, settings, vessel, places).follow()


class _Follower:
    def __init__(
        self,
        inputs: Sequence[str],
        settings: Settings,
        vessel: str | None,
        places: Mapping[str, bytes],
    ) -> None:
        self._inputs, self._settings, self._places = inputs, settings, dict(places)
        self._vessel = vessel or places.get("vessel", b"").decode()
        self._files: dict[str, File] = {}
        self._failing: dict[str, tuple[float, Budget]] = {}  # since when, and when to try again

    def follow(self) -> Deliveries:
        searching = Budget(_SEARCH_SHARE, _SEARCH_EVERY_S)
        while True:
            new, thorough = [], searching.allows
            if thorough:
                with searching.spending():
                    paths = self._search()
                new = sorted(filter(None, map(self._open, paths)), key=lambda file: file.first_us)
            for file in new:
                if not self._vessel:
                    self._vessel = file.name
                    yield Delivery(places={"vessel": file.name.encode()})
                self._files[file.path], file.vessel = file, self._vessel
                file.resume(self._places)
            for file in list(self._files.values()):
                if thorough or not file.is_quiet():
                    for delivery in self._read(file, first=file in new):
                        self._places |= delivery.places
                        yield delivery
            time.sleep(STEP_S)
            yield Delivery()

    def _read(self, file: File, *, first: bool) -> Iterator[Delivery]:
        try:
            if file.has_grown() or first:
                yield from file.read_on()
            elif file.is_quiet():
                yield from file.read_end()
        except (UserError, OSError):  # moved or replaced: it is opened afresh if it is there
            del self._files[file.path]

    def _search(self) -> list[str]:
        paths = []
        for given in self._inputs:
            with suppress(UserError):  # nothing there yet
                paths += find_recordings([given])
        return [path for path in paths if path not in self._files]

    def _open(self, path: str) -> File | None:
        """A new file may hold half a header, so one that cannot be read is told of only in time."""
        since, trying = self._failing.setdefault(path, (time.monotonic(), Budget(_SEARCH_SHARE)))
        if not trying.allows:
            return None
        try:
            with trying.spending():
                file = File(path, self._settings)
        except (UserError, OSError) as error:
            if time.monotonic() - since > QUIET_S:
                say(f"Not read yet: {error}")
                self._failing[path] = float("inf"), trying
            return None
        del self._failing[path]
        return file
