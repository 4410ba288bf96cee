"""Which files make up one Humminbird recording, as the card has them or as people copy them."""

import os
import re

from ..storage import Opener, file_name, siblings, split_path


def beam_files(path: str, opener: Opener) -> list[str]:
    """The .SON files that go with a .DAT, a .SON or an .IDX."""
    folder, stem, extension = split_path(path)
    if extension in ("son", "idx"):
        return _beams(folder, {_label(path)}, opener)
    own = (entry for entry in opener.list(folder) if stem.lower() in entry.lower())
    own_folder = next((entry for entry in own if file_name(entry).lower() == stem.lower()), None)
    labels = {"", stem.lower()}
    return (_beams(own_folder, labels, opener) if own_folder else []) or _beams(
        folder, labels, opener
    )


def dat_file(beam_file: str, opener: Opener) -> str | None:
    """The .DAT beside a .SON's folder, or else the only one inside it that can be its own."""
    folder, label = split_path(beam_file)[0], _label(beam_file)
    named = folder if split_path(folder)[1].strip(".") else os.path.abspath(folder)  # noqa: PTH100
    inside = [entry for entry in opener.list(folder) if split_path(entry)[2] == "dat"]
    inside = [entry for entry in inside if label in ("", split_path(entry)[1].lower())]
    beside = siblings(named.rstrip("/\\") + ".dat", opener).get("dat")
    return beside or (inside[0] if len(inside) == 1 else None)


def main_file(path: str, opener: Opener) -> str:
    """Any file of a recording stands for its .DAT, or else for its first beam."""
    if split_path(path)[2] not in ("son", "idx") or not (beams := beam_files(path, opener)):
        return path
    dat = dat_file(beams[0], opener)
    return dat if dat and _label(path) in ("", split_path(dat)[1].lower()) else beams[0]


def _beams(folder: str, labels: set[str], opener: Opener) -> list[str]:
    beams = (entry for entry in opener.list(folder) if entry[-4:].lower() == ".son")
    return [beam for beam in beams if _label(beam) in labels]


def _label(beam_file: str) -> str:
    """What was added to a name such as B002, to keep several recordings in one folder."""
    return re.sub(r"b00\d", "", split_path(beam_file)[1].lower()).strip(" _-")
