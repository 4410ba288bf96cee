"""How much a contact's looks say for it, in log odds.

An object that is searched for has two rivals. Clutter stays put but seldom looks right, so only
confidence tells against it. A fish may look just right, but no second pass finds it there.
"""

import math
from collections.abc import Container, Sequence

import numpy as np

from ...schemas.maps import ContactLook
from . import earth
from .placing import beam_deg
from .pod import pooled

# Against clutter.
_HIT = 1.7  # for a detection just at its threshold
_SURER = 0.6  # for each step in its own log odds
_FAINT_POD = 0.5  # the share of POD that holds for a faint target, which clutter resembles

# Against something that passed by.
_ONE_HIT = 1.0
_ONE_SURER = 0.25
_FOUND_AGAIN = 3.5
_EMPTY_POD = 0.9  # the share of POD that a look which showed nothing at all is held to


def score(
    looks: Sequence[ContactLook], echoes: Container[str], threshold: float, may_pass: bool = True
) -> float:
    """`echoes` has the passes that saw a highlight there. A direction counts less when repeated."""
    hits = [_logit(k.confidence) - _logit(threshold) if k.detection_id else None for k in looks]
    rows = []
    for look, hit in zip(looks, hits, strict=True):
        odds = math.log1p(-_FAINT_POD * look.pod) if hit is None else _HIT + _SURER * hit
        empty = hit is None and look.pass_id not in echoes
        rows.append((max(odds, 0), max(-odds, 0), -math.log1p(-_EMPTY_POD * look.pod) * empty))
    beams = earth.unit([beam_deg(look.heading_deg, look.side) for look in looks] * 3)
    sums = pooled(np.array(rows).T.ravel(), beams, np.arange(3) * len(looks))
    support, doubt, absence = sums.tolist()
    if not may_pass:  # nothing the size of a wreck swims by
        return support - doubt
    sure = [hit for hit in hits if hit is not None]
    stays = _ONE_HIT + _ONE_SURER * max(sure) + _FOUND_AGAIN * (len(sure) - 1) - absence
    return -float(np.logaddexp(doubt - support, -stays))


def _logit(share: float) -> float:
    share = min(max(share, 0.01), 0.99)
    return math.log(share / (1 - share))
