"""Tables and text as people save them: any separator, title rows, and local spellings."""

import csv
import io
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import isfinite, nan
from typing import Any

import numpy as np

from .errors import UserError

MAX_TITLE_LINES = 50

_SEPARATORS = (",", ";", "\t", "|", " ")
_MISSING = frozenset(("", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none"))
_UNIT = re.compile(r"[(\[]([^()\[\]]{0,40})[)\]]")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # a thousands mark, or three decimals
_PLAIN = re.compile(r"[+-]?[\d.,]+")
_ANGLE = re.compile(r"([NSEW+-]?) ?([\d.]+)(?: ([\d.]+))?(?: ([\d.]+))? ?([NSEW]?)")
_ANGLE_MARKS = re.compile(r"(?:DEG|[\s:'\"°º\u2019\u201d\u2032\u2033\ufffd])+")
_GROUP_MARKS = str.maketrans(dict.fromkeys(" '\u2019\u00a0\u202f"))
_TOTAL = re.compile(r"(grand )?(total|sum|average|mean):?", re.IGNORECASE)


def decode_text(path: object, data: bytes) -> str:
    """UTF-8, with or without a byte-order mark. Other bytes do no harm outside names."""
    if b"\0" in data[:4096]:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    return data.decode("utf-8-sig", errors="replace")


def column_key(title: str) -> str:
    """A column's title without letter case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", title)).lower()


@dataclass
class Table:
    path: str
    separator: str
    titles: dict[str, str]  # by the name that was asked for, as the file spells them
    cells: dict[str, list[str]]  # trimmed
    lines: list[int]  # of each row, from 1
    unit: str = "line"  # what `lines` counts

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def mistake(self, name: str, row: int, problem: str) -> UserError:
        value = self.cells[name][row][:60]
        place = f"{self.path}, {self.unit} {self.lines[row]}"
        return UserError(f"{place}: {self.titles[name]} {value!r} {problem}")

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a cell is empty."""
        return self._parsed(name, self.number, "is not a number.")

    def metres(self, name: str) -> np.ndarray:
        feet = re.search(r"(ft|feet)\W*$", self.titles[name], re.IGNORECASE)
        return self.numbers(name) * (0.3048 if feet else 1)

    def degrees(self, name: str) -> np.ndarray:
        """Decimal degrees, or degrees and minutes or seconds, signed or with a hemisphere."""
        return self._parsed(name, _angle, "is not an angle. Write it like 59.1234 or 59 07.404 N.")

    def number(self, text: str) -> float:
        text = _signed(text).translate(_GROUP_MARKS)
        return float(text.replace("." if self._decimal == "," else ",", "").replace(",", "."))

    @cached_property
    def _decimal(self) -> str:
        """The decimal mark, as shown by any number that can be read only one way."""
        for cells in self.cells.values():
            for text in islice(filter(_PLAIN.fullmatch, cells), 1000):
                mark = max(".,", key=text.rfind)
                if text.count(mark) == 1 and not _GROUPED.fullmatch(text):
                    return mark
        dots = any("." in t and _GROUPED.fullmatch(t) for c in self.cells.values() for t in c)
        return "." if dots or self.separator == "," else ","

    def _parsed(self, name: str, parse: Callable[[str], float], problem: str) -> np.ndarray:
        values = np.empty(len(self))
        for row, text in enumerate(self.cells[name]):
            try:
                value = nan if text.lower() in _MISSING else parse(text)
            except ValueError:
                raise self.mistake(name, row, problem) from None
            values[row] = value if isfinite(value) else nan
        return values


def read_table(
    path: object,
    text: str,
    columns: Mapping[str, Sequence[str]],
    enough: Callable[[Collection[str]], bool],
) -> Table | None:
    """The wanted columns, or None if no line near the top names `enough` of them.

    `columns` gives each name's titles as `column_key` spells them, the most trusted first.
    Empty rows, comments, repeated headers and notes or totals under the table are left out.
    """
    lines = io.StringIO(text, newline=None)
    try:
        for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
            readings = [(s, _split([line.lstrip("#% ")], s)) for s in _SEPARATORS]
            headers = [(s, [cell.strip() for cell in next(rows, [])]) for s, rows in readings]
            separator, header = max(headers, key=lambda found: len(_places(found[1], columns)))
            if enough(places := _places(header, columns)):
                return _body(str(path), lines, number, separator, header, places)
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}. Save it as CSV.") from error
    return None


def _split(lines: Sequence[str] | io.StringIO, separator: str) -> Any:
    trimmed = (line.strip() for line in lines) if separator == " " else lines
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True)


def _places(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    keys = [column_key(title[:200]) for title in header]
    found = {name: [keys.index(t) for t in titles if t in keys] for name, titles in columns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _body(
    path: str,
    rest: io.StringIO,
    line: int,
    separator: str,
    header: list[str],
    places: dict[str, int],
) -> Table:
    titles = {name: header[place] for name, place in places.items()}
    table = Table(path, separator, titles, {name: [] for name in places}, [])
    rows, width = _split(rest, separator), max(places.values()) + 1
    for row in rows:
        cells = [cell.strip() for cell in row] + [""] * (width - len(row))
        wanted = [cells[place] for place in places.values()]
        note = sum(map(bool, cells)) <= 1 < len(places) and not _PLAIN.match(cells[0])
        note = note or cells[0].startswith("#") or bool(_TOTAL.fullmatch(cells[0]))
        if note or not any(wanted) or wanted == [*titles.values()]:
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line + rows.line_num}: there are {len(cells)} values under "
                f"{len(header)} titles. Put quotes round any value that holds the separator."
            )
        for cells, text in zip(table.cells.values(), wanted, strict=True):
            cells.append(text)
        table.lines.append(line + rows.line_num)
    return table


def _signed(text: str) -> str:
    """A leading minus sign, for the other ways in which spreadsheets show one."""
    text = text.replace("\u2212", "-")
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        return "-" + text.strip("()-")
    return text


def _angle(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        spelt = _ANGLE_MARKS.sub(" ", _signed(text).upper().replace(",", ".")).strip()
    if not (found := _ANGLE.fullmatch(spelt)):
        raise ValueError
    before, *parts, after = found.groups()
    degrees, minutes, seconds = (float(part or 0) for part in parts)
    if max(minutes, seconds) > 60:
        raise ValueError
    sign = -1 if {before, after} & {"S", "W", "-"} else 1
    return sign * (degrees + minutes / 60 + seconds / 3600)
