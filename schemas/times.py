"""Dates and times as people and spreadsheets spell them."""

import re
from datetime import date, datetime

import numpy as np

from .tables import Table

_CLOCK = re.compile(
    r"T?(?<![\d:+])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d*)?))? ?(?:([AP])\.?M\.?)? ?"
    r"(?:Z|UTC|GMT)? ?(?:([+-])(\d{1,2}):?(\d\d)?)?$"
)
_COMPACT = re.compile(r"(\d{8})[T _-]?(\d\d)(\d\d)(\d\d(?:\.\d*)?)(Z|[+-]\d{4})?")
_NUMBER = re.compile(r"[+-]?[\d.,' ]+(?:E[+-]?\d+)?")
_DAY_S = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569  # 1970 in days since 1900
_ADVICE = "Write it like 2024-06-30 14:05:09."


def read_times(table: Table, name: str, dates: str | None = None) -> tuple[np.ndarray, bool]:
    """A column as seconds since 1970 in UTC, NaN where empty; and whether it gave only clocks.

    A time without a zone is UTC. Clocks without dates count from the first one's midnight.
    """
    texts = [text.upper() for text in table.cells[name]]
    texts = [_expanded(found) if (found := _COMPACT.fullmatch(t)) else t for t in texts]
    if all(_NUMBER.fullmatch(text) for text in texts if text):
        if dates is None or not any(texts):
            return _counted(table.numbers(name), table.titles[name]), False
        raise table.mistake(name, 0, f"is not a time of day. {_ADVICE}")
    seconds, days = np.full(len(texts), np.nan), [""] * len(texts)
    for row, text in enumerate(texts):
        if text:
            found = _CLOCK.search(text[:80])
            if not found or (clock := _seconds(found)) is None:
                raise table.mistake(name, row, f"is not a time. {_ADVICE}")
            seconds[row] = clock
            days[row] = (
                text[: found.start()].strip(" ,_") or (dates and table.cells[dates][row]) or ""
            )
    if not any(days):
        known = np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=_DAY_S)
        return seconds, True
    numbers = _day_numbers(table, dates or name, days, np.isfinite(seconds))
    return seconds + numbers * _DAY_S, False


def _expanded(found: re.Match[str]) -> str:
    return "{} {}:{}:{}{}".format(*found.groups(""))


def _seconds(found: re.Match[str]) -> float | None:
    hour, minute, second, half, sign, zone_hours, zone_minutes = found.groups("")
    hours, seconds = int(hour), float(second.replace(",", ".") or 0)
    if hours > 24 or int(minute) > 59 or seconds > 61:
        return None
    if half:
        hours = hours % 12 + 12 * (half == "P")
    zone = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    return (hours * 60 + int(minute) - zone) * 60 + seconds


def _counted(values: np.ndarray, title: str) -> np.ndarray:
    """Unix time in any unit, a spreadsheet's days, or seconds from some start."""
    known = np.sort(values[np.isfinite(values)])
    if not len(known):
        return values
    middle = known[len(known) // 2]
    for unit in (1e9, 1e6, 1e3):
        if middle / unit > 2e8:
            return values / unit
    if 30_000 < middle < 75_000 and known[-1] - known[0] < min(2, len(known) / 1000):
        return (values - _SPREADSHEET_EPOCH) * _DAY_S
    return values / 1000 if re.search(r"[\W_]ms\W*$", title, re.IGNORECASE) else values


def _day_numbers(table: Table, name: str, days: list[str], timed: np.ndarray) -> np.ndarray:
    """Days since 1970. The whole column must say whether the day or the month comes first."""
    rows = {days[row]: row for row in np.flatnonzero(timed)[::-1].tolist()}
    readings = {text: _readings(text) for text in rows}
    orders = [k for k in (0, 1) if all(both[k] is not None for both in readings.values())]
    for text, row in sorted(rows.items(), key=lambda item: item[1]):
        first, second = readings[text]
        if not orders and None in (first, second):
            raise table.mistake(name, row, f"is not a date that fits the others. {_ADVICE}")
        if len(orders) == 2 and first != second:
            raise table.mistake(name, row, f"could be day first or month first. {_ADVICE}")
    return np.array([readings[text][orders[0]] if text in rows else np.nan for text in days], float)


def _readings(text: str) -> tuple[int | None, int | None]:
    """A date read day first and month first."""
    if found := re.fullmatch(r"(\d{1,2})([-/. ]) ?(\d{1,2})[-/. ] ?(\d\d|\d{4})\.?", text):
        a, b, year = int(found[1]), int(found[3]), int(found[4])
        year += 0 if year > 99 else 1900 if year >= 70 else 2000
        return _day(year, b, a), None if found[2] == "." else _day(year, a, b)
    if found := re.fullmatch(r"(\d{4})([-/.]?)(\d{1,2})\2(\d{1,2})", text):
        day = _day(int(found[1]), int(found[3]), int(found[4]))
    elif re.fullmatch(r"\d{5}", text):
        day = int(text) - _SPREADSHEET_EPOCH
    else:
        day = _named_month(text)
    return day, day


def _day(year: int, month: int, day: int) -> int | None:
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return None


def _named_month(text: str) -> int | None:
    from dateutil import parser

    try:  # two defaults show whether the text left anything out
        days = {
            parser.parse(
                text[:40], default=datetime(n, n, n), dayfirst=True, ignoretz=True
            ).toordinal()
            for n in (1, 3)
        }
    except (ValueError, ArithmeticError):
        return None
    return days.pop() - _EPOCH if len(days) == 1 else None
