"""The topic contract: names, and the versioned encodings of pings, features and rejections."""

import re
from typing import NamedTuple

from ..errors import UserError

FORMAT_VERSION = 1
MAX_MESSAGE_BYTES = 8 * 2**20


class Topics(NamedTuple):
    pings: str
    detections: str
    cells: str
    contacts: str
    rejected: str


def topics_of(survey: str) -> Topics:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", survey):
        raise UserError(
            f"--survey {survey!r} cannot name a Kafka topic. Use up to 200 of the letters A to Z, "
            "digits, '.', '-' and '_', such as mill-pond."
        )
    return Topics(*(f"{survey}.{kind}" for kind in Topics._fields))
