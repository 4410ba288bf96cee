import numpy as np
import pytest
from support.stills import save
from swathmap.models.learning.labels import read_labelled
from swathmap.schemas.errors import UserError

ROW = "1 0.25 0.5 0.1 0.2"
NAMES = "tyre\nbody\n"
CSV = "file,label,xmin,ymin,xmax,ymax\n"


def voc(edges=(40, 40, 60, 60), size=(200, 100), name="body"):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=False)
    box = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in tags)
    return (
        f"<annotation><filename>old.jpg</filename><size><width>{size[0]}</width><height>{size[1]}"
        f"</height></size><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"
    )


def write(folder, files):
    """Text files as given, and a 200 x 100 image for each None."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            save(folder / name, np.zeros((100, 200), np.uint8))
        else:
            (folder / name).write_bytes(text.encode())
    return folder


def yolo(text):
    return {"a.png": None, "b.png": None, "classes.txt": NAMES, "a.txt": text}


ULTRALYTICS = {
    "images/val/a.png": None,
    "images/val/b.png": None,
    "labels/val/a.txt": ROW,
    "labels/val/b.txt": "",
    "data.yaml": "path: C:/gone\nnames:\n  0: no\n  1: Body\n",
}
SAME_BOX = {
    "labelimg": yolo(ROW + "\n"),
    "windows": yolo(f"\ufeff\r\n{ROW} \r\n\r\n") | {"classes.txt": "\ufefftyre\r\nBody \r\n\r\n"},
    "decimal commas": yolo("1 0,25 0,5 0,1 0,2"),
    "commas and a heading": yolo("class,x,y,w,h\n1,0.25,0.5,0.1,0.2,"),
    "semicolons": yolo("1;0,25;0,5;0,1;0,2"),
    "savetxt": yolo("1.000e+00\t2.5e-01\t5e-01\t1e-01\t2e-01"),
    "predictions": yolo(ROW + " 0.87"),
    "polygon": yolo("1 0.2 0.4 0.3 0.45 0.25 0.6"),
    "ultralytics": ULTRALYTICS,
    "roboflow": {
        "train/images/a.JPG": None,
        "train/labels/a.txt": ROW,
        "valid/images/a.JPG": None,
        "README.roboflow.txt": "Exported",
        "__MACOSX/train/images/._a.JPG": "junk",
        "data.yaml": "nc: 2\nnames: ['tyre', 'body']",
    },
    "cvat": {
        "obj_train_data/a.png": None,
        "obj_train_data/b.png": None,
        "obj_train_data/a.txt": ROW,
        "obj.names": NAMES,
        "train.txt": "data/obj_train_data/a.png",
    },
    "voc": {
        "JPEGImages/a.jpg": None,
        "JPEGImages/b.jpg": None,
        "Annotations/a.xml": voc(),
        "SegmentationClass/a.png": None,
        "ImageSets/Main/train.txt": "a\nb",
    },
    "voc, resized": {"a.png": None, "b.png": None, "A.XML": voc((80, 80, 120, 120), (400, 200))},
    "voc, loose": {
        "a.png": None,
        "b.png": None,
        "a.xml": voc(("60,0", 60, 40.0, 40), (0, 0), " BODY"),
    },
    "csv": {
        "x/a.png": None,
        "x/b.png": None,
        "t.csv": CSV + "D:\\x\\a.png,body,40,40,60,60\nb.png,,,,,",
    },
}


@pytest.mark.parametrize("form", SAME_BOX)
def test_every_form_gives_one_box_and_one_empty_image(tmp_path, form):
    labelled, empty = read_labelled(write(tmp_path, SAME_BOX[form])).examples
    assert labelled.labels == ("body",)
    assert labelled.boxes[0] == pytest.approx((40, 40, 60, 60))
    assert empty.labels == empty.boxes == ()


@pytest.mark.parametrize("given", ["data.yaml", "images", "images/val"])
def test_a_part_of_a_data_set_finds_its_labels_and_names(tmp_path, given):
    assert read_labelled(write(tmp_path, ULTRALYTICS) / given).counts == {"body": 1}


def test_class_folders(tmp_path):
    names = ["set/train/Body/1.png", "set/val/body/day 2/1.JPG", "set/train/Seafloor/1.png"]
    files = dict.fromkeys([*names, "set/train/rock/1.png"]) | {"set/train/Body/Thumbs.db": ""}
    files["set/chips.toml"] = 'pixel_m = 0.04\nside = "Port"'
    data = read_labelled(write(tmp_path, files), {"Rock": "background"})
    assert (data.kind, data.counts, len(data.examples)) == ("chips", {"body": 2}, 4)
    assert (data.pixel_m, {example.side for example in data.examples}) == (0.04, {"port"})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (yolo("1 50 50 20 20"), r"a\.txt, line 1.*not pixels"),
        (yolo(f"{ROW}\n7 0.5 0.5 0.1 0.1"), "line 2: class 7 has no name"),
        (yolo("1 0.5 0.5 0.1"), "line 1 is not 'class x y width height'"),
        (yolo("1 0.5 nan 0.1 0.1"), "'nan' is not a number"),
        (yolo("1 0.5 0.5 0 0"), "covers no pixel"),
        (yolo(ROW) | {"a.jpg": None}, "could label"),
        ({"a.png": None, "a.xml": voc()[:-9]}, "cannot be read as XML"),
        ({"a.png": None, "a.xml": voc((1, 2))}, "object 1 needs"),
        ({"a.png": None, "t.csv": CSV + "c.png,body,1,1,9,9"}, "line 2.*0 images"),
        ({"a.png": None}, "no labels"),
        ({"train/a.png": None, "train/_annotations.coco.json": "{}"}, "no labels"),
        ({"x/a.png": None, "labels/other.txt": ROW}, "other.txt"),
        ({"notes.txt": "hello"}, "no images"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read_labelled(write(tmp_path, files))
