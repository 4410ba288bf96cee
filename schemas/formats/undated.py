"""A clock for recordings that have none."""

import zlib

_DAY_US = 86_400_000_000


def undated_start_us(head: bytes) -> int:
    """Midnight of a day in the 1970s that depends only on a recording's first bytes.

    So a copy gets the same times, while two recordings almost never seem to be simultaneous.
    """
    return (30 + zlib.crc32(head) % 3600) * _DAY_US
