"""The files that labelling tools write: YOLO text, Pascal VOC XML and CSV tables."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Literal

import yaml
from defusedxml import ElementTree

from ...schemas.errors import UserError
from ...schemas.images import image_size

Box = tuple[float, float, float, float]

_SIDES: dict[str, Literal["port", "starboard"]] = {
    "port": "port",
    "left": "port",
    "starboard": "starboard",
    "right": "starboard",
}
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_COLUMN_NAMES = {"filename": "file", "image": "file", "path": "file"}
_COLUMN_NAMES |= {"class": "label", "kind": "label", "classname": "label"}


@dataclass(frozen=True)
class Example:
    """An image and its objects. A chip has one label and no box; background has neither."""

    path: Path
    labels: tuple[str, ...] = ()
    boxes: tuple[Box, ...] = ()  # x0, y0, x1, y1 in the image's pixels
    side: Literal["port", "starboard"] | None = None


def label_name(text: object) -> str:
    return " ".join(str(text).casefold().split())


def read_class_names(files: Iterable[Path]) -> dict[int, str]:
    """YOLO's class names, from the first of these files that lists them."""
    for path in files:
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                # Every value stays text: YAML would read a class named "no" as false.
                content = yaml.load(_text(path), yaml.BaseLoader)
                names = content.get("names") if isinstance(content, dict) else None
                if isinstance(names, dict):
                    return {int(index): label_name(name) for index, name in names.items()}
            except (yaml.YAMLError, ValueError) as error:
                raise UserError(f"{path} cannot be read as YAML class names: {error}") from error
            if isinstance(names, list):
                return dict(enumerate(map(label_name, names)))
        elif path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".labels"):
            return dict(enumerate(filter(None, map(label_name, _text(path).splitlines()))))
    return {}


def read_yolo(path: Path, image: Path, names: Mapping[int, str]) -> Example:
    """Rows of a class and a box or polygon, as shares of the image's width and height."""
    size = image_size(image)
    lines = [line.partition("#")[0].strip(" \t,;") for line in _text(path).splitlines()]
    rows = [(number, line) for number, line in enumerate(lines, 1) if line]
    if len(rows) > 1 and not re.search(r"\d[.,]\d", rows[0][1]) and rows[0][1][0].isalpha():
        rows = rows[1:]  # a heading
    labels, boxes = [], []
    for number, line in rows:
        where = f"{path}, line {number}"
        first, *rest = (field.strip('",') for field in re.split(r"[\s;]+", line))
        if not rest:
            first, *rest = (field.strip('"') for field in line.split(","))
        values = [_number(field, where) for field in rest]
        if len(values) in (4, 5):  # a fifth is the confidence of a prediction
            x, y, width, height = values = values[:4]
            xs, ys = [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
        elif len(values) >= 6 and len(values) % 2 == 0:
            xs, ys = values[::2], values[1::2]
        else:
            raise UserError(f"{where} is not 'class x y width height' or a polygon: {line[:60]!r}")
        if not all(-0.5 <= value <= 1.5 for value in values):
            raise UserError(f"{where}: YOLO's numbers are shares of the image, 0 to 1, not pixels.")
        labels.append(_class_name(first, names, where))
        corners = (min(xs) * size[0], min(ys) * size[1], max(xs) * size[0], max(ys) * size[1])
        boxes.append(_box(corners, size, where))
    return Example(image, tuple(labels), tuple(boxes))


def read_voc(path: Path, image: Path) -> Example:
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise UserError(f"{path} cannot be read as XML: {error}. Export it again.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UserError(f"{path} is not Pascal VOC: it starts with <{root.tag}>, not <annotation>.")
    size = image_size(image)
    # Boxes follow an image that was resized after it was labelled. Some tools write a size of 0.
    stated = [(root.findtext(f"size/{name}") or "").strip() or "0" for name in ("width", "height")]
    zoom = [now / (_number(then, str(path)) or now) for now, then in zip(size, stated, strict=True)]
    labels, boxes = [], []
    for number, thing in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number}"
        edges = [thing.findtext(f"bndbox/{edge}") for edge in _EDGES]
        labels.append(label_name(thing.findtext("name") or ""))
        if None in edges or not labels[-1]:
            raise UserError(f"{where} needs a <name>, and a <bndbox> with {', '.join(_EDGES)}.")
        corners = [_number(edge, where) * by for edge, by in zip(edges, zoom * 2, strict=True)]
        boxes.append(_box(corners, size, where))
    return Example(image, tuple(labels), tuple(boxes))


def read_table(path: Path, images: Sequence[Path]) -> list[Example] | None:
    """A row for each box, or for each image without one. None if the table is something else."""
    lines = _text(path).splitlines()
    top = next((i for i, line in enumerate(lines) if "xmin" in _column_name(line)), None)
    if top is None:
        return None
    rows = csv.reader(
        lines[top:], delimiter=max(",;\t|", key=lines[top].count), skipinitialspace=True
    )
    header = [_COLUMN_NAMES.get(name, name) for name in map(_column_name, next(rows))]
    if missing := [name for name in ("file", "label", *_EDGES) if name not in header]:
        raise UserError(f"{path} has no column named {' or '.join(missing)}.")
    by_name = defaultdict(list)
    for image in images:
        by_name[image.name.casefold()].append(image)

    found: dict[Path, Example] = {}
    for number, cells in enumerate(rows, top + 2):
        row = defaultdict(str, zip(header, map(str.strip, cells), strict=False))
        if not any(row.values()) or cells[0].startswith("#"):
            continue
        where, written = f"{path}, line {number}", PureWindowsPath(row["file"])
        image = path.parent / written.as_posix()
        if not image.is_file():
            named = by_name[written.name.casefold()]
            if len(named) != 1:
                raise UserError(f"{where}: {len(named)} images are named {row['file']!r}, not one.")
            (image,) = named
        side = row["side"].lower()
        if side and side not in _SIDES:
            raise UserError(f"{where}: the side is {side!r}. Write port, starboard or nothing.")
        before = found.setdefault(image, Example(image, side=_SIDES.get(side)))
        if any(row[edge] for edge in _EDGES):
            if not row["label"]:
                raise UserError(f"{where} has a box but no label.")
            box = _box([_number(row[edge], where) for edge in _EDGES], image_size(image), where)
            labels = (*before.labels, label_name(row["label"]))
            found[image] = Example(image, labels, (*before.boxes, box), before.side)
    return list(found.values())


def _class_name(field: str, names: Mapping[int, str], where: str) -> str:
    if not re.fullmatch(r"[-+]?\d+([.,]0*)?|\d\.\d+e[+-]\d+", field):
        if re.fullmatch(r"[-+\d.,]*", field):
            raise UserError(f"{where} starts with {field!r}, not with a class number.")
        return label_name(field)
    index = int(_number(field, where))
    if names and index not in names:
        raise UserError(f"{where}: class {index} has no name. They run from 0 to {max(names)}.")
    return names.get(index, f"class{index}")


def _box(corners: Sequence[float], size: tuple[int, int], where: str) -> Box:
    x0, x1 = sorted(min(max(x, 0), size[0]) for x in corners[::2])
    y0, y1 = sorted(min(max(y, 0), size[1]) for y in corners[1::2])
    if min(x1 - x0, y1 - y0) < 0.99:
        raise UserError(f"{where}: the box covers no pixel of its {size[0]} x {size[1]} image.")
    return x0, y0, x1, y1


def _number(text: str, where: str) -> float:
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise UserError(f"{where}: {text[:40]!r} is not a number.")


def _column_name(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be read as text ({error}). Save it as UTF-8.") from error
