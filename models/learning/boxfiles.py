"""The files that labelling tools write: YOLO text, Pascal VOC XML and CSV tables."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import yaml
from defusedxml import ElementTree

from ...schemas.errors import UserError
from ...schemas.images import image_size
from ...schemas.tables import decode_text, read_table
from ..images import Side

Box = tuple[float, float, float, float]

_SIDES: dict[str, Side] = {
    "port": "port",
    "left": "port",
    "starboard": "starboard",
    "right": "starboard",
}
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = {
    "file": ("file", "filename", "image", "path"),
    "label": ("label", "class", "classname", "kind"),
    "side": ("side",),
    **{edge: (edge,) for edge in _EDGES},
}


@dataclass(frozen=True)
class Example:
    """An image and its objects. A chip has one label and no box; background has neither."""

    path: Path
    labels: tuple[str, ...] = ()
    boxes: tuple[Box, ...] = ()  # x0, y0, x1, y1 in the image's pixels
    side: Side | None = None


def label_name(text: object) -> str:
    """Labels are compared and stored in lower case, with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def read_class_names(files: Iterable[Path]) -> dict[int, str]:
    """YOLO's class names, from the first of these files that lists them."""
    for path in files:
        if path.suffix.lower() in (".yaml", ".yml"):
            try:
                # Every value stays text: YAML would read a class named "no" as false.
                content = yaml.load(read_text(path), yaml.BaseLoader)
                names = content.get("names") if isinstance(content, dict) else None
                if isinstance(names, dict):
                    return {int(index): label_name(name) for index, name in names.items()}
            except (yaml.YAMLError, ValueError) as error:
                raise UserError(f"{path} cannot be read as YAML class names: {error}") from error
            if isinstance(names, list):
                return dict(enumerate(map(label_name, names)))
        elif path.name.lower() == "classes.txt" or path.suffix.lower() in (".names", ".labels"):
            return dict(enumerate(filter(None, map(label_name, read_text(path).splitlines()))))
    return {}


def read_yolo(path: Path, image: Path, names: Mapping[int, str]) -> Example:
    """Rows of a class and a box or polygon, as shares of the image's width and height."""
    size = image_size(image)
    lines = [line.partition("#")[0].strip(" \t,;") for line in read_text(path).splitlines()]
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


def read_csv(path: Path, images: Sequence[Path]) -> list[Example] | None:
    """A row for each box, or for each image without one. None if the table is something else."""
    text = read_text(path)
    table = read_table(path, text, _COLUMNS, lambda names: "xmin" in names)
    if table is None:
        return None
    if missing := [name for name in ("file", "label", *_EDGES) if name not in table]:
        raise UserError(f"{path} has no column named {' or '.join(missing)}.")
    by_name = defaultdict(list)
    for image in images:
        by_name[image.name.casefold()].append(image)

    def images_named(cell: str) -> list[Path]:
        written = PureWindowsPath(cell)
        beside = path.parent / written.as_posix()
        return [beside] if beside.is_file() else by_name[written.name.casefold()]

    # The table reader takes a file name that stands alone on its row for a note.
    alone = (PureWindowsPath(line.strip(' \t",;|')).name for line in text.splitlines())
    lone = (named[0] for name in alone if len(named := by_name[name.casefold()]) == 1)
    found = {image: Example(image) for image in lone}
    corners = np.column_stack([table.numbers(edge) for edge in _EDGES])
    for row, cell in enumerate(table.cells["file"]):
        if len(named := images_named(cell)) != 1:
            raise table.mistake("file", row, f"is the name of {len(named)} images, not of one.")
        image, side = named[0], table.cells["side"][row].lower() if "side" in table else ""
        if side and side not in _SIDES:
            raise table.mistake("side", row, "is not port, starboard or empty.")
        example = replace(found.get(image, Example(image)), side=_SIDES.get(side))
        if not np.isnan(corners[row]).all():
            where, label = f"{path}, line {table.lines[row]}", table.cells["label"][row]
            if not label or np.isnan(corners[row]).any():
                raise UserError(f"{where}: a box needs a label and all of {', '.join(_EDGES)}.")
            box = _box(corners[row].tolist(), image_size(image), where)
            labels = (*example.labels, label_name(label))
            example = replace(example, labels=labels, boxes=(*example.boxes, box))
        found[image] = example
    return [found[image] for image in sorted(found)]


def read_text(path: Path) -> str:
    try:
        return decode_text(path, path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from error


def _class_name(field: str, names: Mapping[int, str], where: str) -> str:
    if not re.fullmatch(r"[-+]?\d+([.,]0*)?|\d\.\d+e[+-]\d+", field):
        if re.fullmatch(r"[-+\d.,]*", field):
            raise UserError(f"{where} starts with {field!r}, not with a class number.")
        return label_name(field)
    index = int(_number(field, where))
    if names and not names.get(index):
        raise UserError(f"{where}: class {index} has no name. Add it to the list of classes.")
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
