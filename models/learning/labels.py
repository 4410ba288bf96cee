"""Users' labelled data: class folders of chips, or images with YOLO, VOC or CSV boxes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ...schemas.errors import UserError
from ...schemas.images import IMAGE_SUFFIXES, visible_files
from ...schemas.settings import read_config
from .boxfiles import Example, label_name, read_class_names, read_csv, read_voc, read_yolo

BACKGROUND = "background"
BACKGROUND_NAMES = frozenset(
    {BACKGROUND, "backgrounds", "bg", "clutter", "empty", "negative", "negatives", "none"}
    | {"seabed", "seafloor", "sea floor", "sea_floor"}
)
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_IMAGE_FOLDERS = {"images", "image", "img", "imgs", "jpegimages"}
_LABEL_FOLDERS = {"labels", "label", "annotations", "annotation", "xml", "xmls"}
_MASK_FOLDERS = {"masks", "segmentationclass", "segmentationobject"}


class _ChipsFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pixel_m: Annotated[float, msgspec.Meta(ge=0.001, le=10)] | None = None
    side: Literal["port", "starboard"] | None = None


@dataclass(frozen=True)
class Labelled:
    place: Path
    kind: Literal["chips", "images"]
    examples: list[Example]
    pixel_m: float | None = None
    notes: list[str] = field(default_factory=list)  # for people: what was assumed or left out

    @property
    def counts(self) -> dict[str, int]:
        """The objects of each label, by name."""
        counts = Counter(label for example in self.examples for label in example.labels)
        return dict(sorted(counts.items()))


def read_labelled(place: Path, rename: Mapping[str, str] | None = None) -> Labelled:
    """A folder of labelled data, or the data.yaml or CSV table at its top.

    Labels are lower case. Whatever is named as background is no object, so it has no label.
    """
    if not place.exists():
        raise UserError(f"{place} does not exist. Give a folder of labelled images or chips.")
    folder = place if place.is_dir() else place.parent
    if place.suffix.lower() == ".csv" and place.is_file():
        examples = read_csv(place, visible_files(folder))
        if examples is None:
            raise UserError(f"{place} needs the columns file, label, xmin, ymin, xmax and ymax.")
        data = Labelled(place, "images", examples)
    elif place.is_dir() or place.suffix.lower() in (".yaml", ".yml"):
        data = _read_folder(folder, None if place.is_dir() else place)
    else:
        raise UserError(f"{place} is not a folder, a data.yaml or a CSV table. Give its folder.")

    names = {label_name(old): label_name(new) for old, new in (rename or {}).items()}
    if unknown := sorted(names.keys() - data.counts.keys()):
        raise UserError(f"{place} has no label {unknown[0]!r}. It has: {', '.join(data.counts)}.")
    stated = _read_chips_file(folder)
    examples = [replace(_renamed(e, names), side=e.side or stated.side) for e in data.examples]
    return replace(data, examples=examples, pixel_m=stated.pixel_m)


def _read_folder(folder: Path, names_file: Path | None) -> Labelled:
    files = visible_files(folder)
    images = [
        path
        for path in files
        if path.suffix.lower() in IMAGE_SUFFIXES and not _MASK_FOLDERS & {*_parents(path, folder)}
    ]
    if not images:
        raise UserError(f"{folder} holds no images. Give a folder of PNG, JPEG or TIFF files.")

    label_folder = _twin_label_folder(folder)
    beside = [(path, folder) for path in files]
    beside += [(path, label_folder) for path in visible_files(label_folder)] if label_folder else []
    for suffix in (".xml", ".txt"):
        pairs, strays = _pair(images, folder, [p for p in beside if p[0].suffix.lower() == suffix])
        if not pairs:
            continue
        notes = []
        if suffix == ".xml":
            read = {image: read_voc(labels, image) for image, labels in pairs.items()}
        else:
            names = read_class_names([names_file] if names_file else _near(folder, beside))
            read = {image: read_yolo(labels, image, names) for image, labels in pairs.items()}
            if any("class0" in example.labels for example in read.values()) and not names:
                notes.append("No data.yaml or classes.txt names the classes, so they are numbered.")
        if len(pairs) < len(images):
            notes.append(
                f"Images without a label file, taken as empty: {len(images) - len(pairs)}."
            )
        if strays:
            notes.append(f"Label files without an image: {len(strays)}, such as {strays[0]}.")
        examples = [read.get(image) or Example(image) for image in images]
        return Labelled(folder, "images", examples, notes=notes)

    tables = [read_csv(path, images) for path in files if path.suffix.lower() == ".csv"]
    if examples := [example for table in tables for example in table or ()]:
        return Labelled(folder, "images", examples)
    # Boxes that match no image must not pass for class folders of whole images.
    for path, root in beside:
        among_labels = root != folder or _LABEL_FOLDERS & {*_parents(path, folder)}
        if among_labels and path.suffix.lower() in (".txt", ".xml", ".json"):
            raise UserError(
                f"{path} labels no image. Labels are YOLO .txt or VOC .xml files, each with the "
                "name of its image."
            )
    return _read_class_folders(folder, images)


def _read_class_folders(folder: Path, images: Sequence[Path]) -> Labelled:
    exports = {inner for inner in folder.glob("*/") if _chips_files(inner)}
    examples = []
    for image in images:
        top = folder / image.relative_to(folder).parts[0]
        root = top if top in exports else folder
        names = [part for part in _parents(image, root) if part not in _SPLITS | _IMAGE_FOLDERS]
        if names:
            examples.append(Example(image, (label_name(names[0]),)))
    if not examples:
        raise UserError(
            f"{folder} has images but no labels. Put chips in a folder for each class, or give "
            "each image a YOLO .txt or VOC .xml file of the same name."
        )
    # An unpacked archive often wraps its class folders in one more.
    tops = {example.path.relative_to(folder).parts[0] for example in examples}
    if len(tops) == 1 and all(len(_parents(e.path, folder)) > 1 for e in examples):
        inner = folder / tops.pop()
        if not {*_parents(examples[0].path, inner)} <= _SPLITS | _IMAGE_FOLDERS:
            return _read_class_folders(inner, [example.path for example in examples])
    loose = len(images) - len(examples)
    notes = [f"Images outside any class folder, left out: {loose}."] if loose else []
    return Labelled(folder, "chips", examples, notes=notes)


def _pair(
    images: Sequence[Path], folder: Path, labels: Sequence[tuple[Path, Path]]
) -> tuple[dict[Path, Path], list[Path]]:
    """Each image's label file, and the label files that belong to no image."""

    def place(path: Path, root: Path) -> list[str]:
        return [p for p in _parents(path, root) if p not in _IMAGE_FOLDERS | _LABEL_FOLDERS]

    by_name = defaultdict(list)
    for image in images:
        for name in (image.stem, image.name):  # some tools write a.png.txt
            by_name[name.casefold()].append(image)
    pairs: dict[Path, Path] = {}
    strays = []
    for path, root in labels:
        if path.name.lower().endswith(".aux.xml"):  # GDAL's statistics, not labels
            continue
        named = by_name.get(path.stem.casefold(), [])
        close = [image for image in named if place(image, folder) == place(path, root)]
        if len(close or named) > 1:
            both = " or ".join(map(str, (close or named)[:2]))
            raise UserError(f"{path} could label {both}. Give the images different names.")
        if close:
            pairs[close[0]] = path
        elif named:
            pairs.setdefault(named[0], path)
        elif path.stem.lower() not in _SPLITS | {"classes"} and "readme" not in path.stem.lower():
            strays.append(path)
    return pairs, strays


def _twin_label_folder(folder: Path) -> Path | None:
    """For set/images/val, set/labels/val."""
    parts = folder.resolve().parts
    for at in range(len(parts) - 1, max(len(parts) - 3, 0), -1):
        if parts[at].casefold() in _IMAGE_FOLDERS:
            for sibling in sorted(Path(*parts[:at]).iterdir()):
                twin = sibling.joinpath(*parts[at + 1 :])
                if sibling.name.casefold() in _LABEL_FOLDERS and twin.is_dir():
                    return twin
    return None


def _near(folder: Path, inside: Sequence[tuple[Path, Path]]) -> list[Path]:
    """Where class names may be: in the folder, or above it when it is one part of a data set."""
    files = sorted((path for path, _ in inside), key=lambda path: len(path.parts))
    folder = folder.resolve()
    while folder.name.casefold() in _SPLITS | _IMAGE_FOLDERS:
        folder = folder.parent
        files += sorted(path for path in folder.iterdir() if path.is_file())
    return files


def _parents(path: Path, folder: Path) -> list[str]:
    return [part.casefold() for part in path.relative_to(folder).parts[:-1]]


def _renamed(example: Example, names: Mapping[str, str]) -> Example:
    labels = [names.get(label, label) for label in example.labels]
    kept = [i for i, label in enumerate(labels) if label not in BACKGROUND_NAMES]
    boxes = tuple(example.boxes[i] for i in kept) if example.boxes else ()
    return replace(example, labels=tuple(labels[i] for i in kept), boxes=boxes)


def _chips_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name.lower() == "chips.toml"]


def _read_chips_file(folder: Path) -> _ChipsFile:
    """The scale and side, as `export` and `simulate` write them beside their class folders."""
    paths = _chips_files(folder) or [p for inner in folder.glob("*/") for p in _chips_files(inner)]
    stated = set()
    for path in paths:
        values = {key.lower(): label_name(value) for key, value in read_config(path).items()}
        try:
            stated.add(msgspec.convert(values, _ChipsFile, strict=False))
        except msgspec.ValidationError as error:
            raise UserError(f"{path}: {error}. It takes pixel_m and side.") from error
    if len(stated) > 1:
        raise UserError(f"The chips.toml files in {folder} disagree. Use chips of one pixel size.")
    return stated.pop() if stated else _ChipsFile()
