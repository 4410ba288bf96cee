"""A run's folder, on any file system. run.json says whose it is, so no other run writes there."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...models.detector import WEIGHTLESS, Detector, load_detector
from ...schemas.areas import read_area
from ...schemas.cards import ModelCard, is_upgrade
from ...schemas.errors import UserError
from ...schemas.inputs import Failure, Input
from ...schemas.settings import Settings
from ...transforms.fusion.labels import Labels
from ..survey.store import FORMAT_VERSION
from . import files
from .choice import is_url

RUN_NAME = "run.json"
INPUTS_NAME = "inputs.json"
SUMMARY_NAME = "summary.json"
EVIDENCE_FOLDER = "evidence"
_GIVEN_FOLDER = "given"


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """All that decides a run's result."""

    format_version: int = FORMAT_VERSION
    settings: Settings
    card: ModelCard
    vessel: str | None = None
    survey: str | None = None  # on Kafka
    recordings: list[str] = []
    swathmap: str = ""  # a batch run is resumed only by the version that began it
    contents: str = ""  # a digest of the sizes and times of the files that are read
    earlier_models: list[str] = []  # hashes, where a stream has gone on across an upgrade


class Inputs(msgspec.Struct, frozen=True):
    inputs: list[Input] = []
    failed: list[Failure] = []


@dataclass(frozen=True)
class Job:
    """What workers are told. The launcher's own files reach them as copies in the folder."""

    folder: str
    settings: Settings
    card: ModelCard

    @classmethod
    def prepare(cls, out: str, settings: Settings) -> "Job":
        """Checks the model, the target and the area. Nothing is written."""
        with files.reaching(settings.model):
            card = load_detector(files.local_copy(settings.model)).card
        Labels(settings, card)
        if settings.search_area:
            with files.reaching(settings.search_area):
                read_area(files.local_copy(settings.search_area))
        return cls(files.absolute(out), settings, card)

    def path(self, *names: str) -> str:
        return "/".join([self.folder, *names])

    def copy_of(self, given: str) -> str:
        """Named for the original's place too, since two may share a name."""
        place = hashlib.sha256(given.encode()).hexdigest()[:8]
        return self.path(_GIVEN_FOLDER, f"{place}-{Path(given).name}")

    def load_detector(self, model: str) -> Detector:
        detector = load_detector(
            files.local_copy(self.copy_of(model)) if _is_file(model) else model
        )
        if detector.card.sha256 != self.card.sha256:
            raise UserError(
                f"This worker's model ({model}) is not the launcher's. Install the same swathmap "
                "on both."
            )
        return detector

    def reading(self) -> Settings:
        """The settings for a worker's readers."""
        nav = self.settings.nav
        return replace(self.settings, nav=self.copy_of(nav)) if nav else self.settings

    def claim(self, **source: Any) -> bool:
        """Takes a new folder, or one that the same run began. Says whether it holds evidence."""
        run = Run(settings=self.settings, card=self.card, **source)
        with files.reaching(self.folder):
            held = read_run(self.folder)
            begun = bool(files.files_under(self.path(EVIDENCE_FOLDER), limit=1))
            if held is None and (files.files_under(self.folder, 1) or Path(self.folder).is_file()):
                raise UserError(
                    f"{self.folder} holds files that no run on a runner made, and is left as it "
                    "is. Use a new --out; `swathmap gather` adds a run to an existing survey."
                )
            if not begun:
                self._begin(run)
            elif held:
                self._resume(held, run)
        return begun

    def _resume(self, held: Run, run: Run) -> None:
        if run.survey and is_upgrade(run.settings.model, run.card, held.card):
            earlier = {*held.earlier_models, held.card.sha256} - {run.card.sha256}
            run = replace(run, earlier_models=sorted(earlier))
            held = replace(held, card=run.card, earlier_models=run.earlier_models)
        if held != run:
            raise UserError(
                f"{self.folder} holds a run with {_difference(held, run)}, and is left as it is. "
                "Use a new --out."
            )
        if run.earlier_models:
            self._begin(run)

    def _begin(self, run: Run) -> None:
        files.write_file(self.path(RUN_NAME), msgspec.json.format(msgspec.json.encode(run)))
        settings = self.settings
        for given in (settings.model, settings.nav, settings.search_area):
            if given and _is_file(given):
                files.write_file(self.copy_of(given), files.read_file(given))


def read_run(folder: str) -> Run | None:
    path = f"{folder}/{RUN_NAME}"
    if not files.exists(path):
        return None
    try:
        run = msgspec.json.decode(files.read_file(path), type=Run)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is not a run that this swathmap can read: {error}") from error
    if run.format_version != FORMAT_VERSION:
        raise UserError(f"{path} is of format {run.format_version}. Upgrade swathmap.")
    return run


def _is_file(given: str) -> bool:
    return is_url(given) or given not in ("bundled", *WEIGHTLESS)


def _difference(held: Run, run: Run) -> str:
    words = {
        "recordings": "other recordings",
        "survey": "another source of pings",
        "card": "another model",
        "settings": "other settings",
        "vessel": "another --vessel",
        "swathmap": "another version of swathmap",
        "contents": "recordings that have changed since",
    }
    return next(text for name, text in words.items() if getattr(held, name) != getattr(run, name))
