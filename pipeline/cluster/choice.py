"""Decides, without importing Beam, whether a command is meant for a runner."""

import re
from collections.abc import Iterable, Sequence

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def wants_runner(paths: Iterable[str | None], beam_args: Sequence[str]) -> bool:
    """True if a runner is named, or if a path is one that only Beam's file systems can open."""
    named = any(arg.partition("=")[0] == "--runner" for arg in beam_args)
    return named or any(is_url(path) for path in paths if path)
