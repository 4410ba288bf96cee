"""Small sonar-like pictures and tiny real ONNX models, whose right answers are known."""

import cv2
import numpy as np
import onnx
import onnx.parser


def seabed(shape, seed=0):
    speckle = np.random.default_rng(seed).rayleigh(64, shape).astype(np.float32)
    return cv2.GaussianBlur(speckle, (0, 0), 1).clip(0, 200).astype(np.uint8)


def plant(image, x, y, shape="bar", shadow=1):
    """Draws an echo at (x, y), with its shadow to the right (1) or left (-1). Returns its box."""
    half_x, half_y = {"bar": (4, 18), "disc": (10, 10)}[shape]
    cv2.rectangle(image, (x, y - half_y), (x + shadow * 26, y + half_y), 12, -1)
    cv2.ellipse(image, (x, y), (half_x, half_y), 0, 0, 360, 240, -1)
    return [x - half_x, y - half_y, x + half_x + 1, y + half_y + 1]


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())
    return path


def write_chips(folder, count, shapes=("bar", "disc"), side=64):
    for number in range(count):
        for kind, shape in enumerate(shapes):
            chip = seabed((side, side), 100 * kind + number)
            plant(chip, side // 2 - number % 3, side // 2 + number % 4 - 2, shape)
            save(folder / shape / f"{number}.png", chip)
    return folder


def centres(xyxy):
    xyxy = np.reshape(xyxy, (-1, 4))
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


# After x and y: width and height 20 x 10, and a score for each of two classes.
_YOLO_ROWS = {
    "columns": "x, y, w, h, zero, top",
    "objectness": "x, y, w, h, top, zero, one",
    "final": "x0, y0, x1, y1, top, one",
    "oriented": "x, y, w, h, zero, top, right_angle",
}


def write_yolo(path, layout="columns", size="128, 128", kind="float", **metadata):
    """An export as Ultralytics lays it out. It boxes the brightest pixel as its second class."""
    order = "0, 2, 1" if layout in ("columns", "oriented") else "0, 1, 2"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        yolo ({kind}[1, 3, {size}] images) => (float[1, a, b] output0)
        <float[1,1,1] w = {{20}}, float[1,1,1] h = {{10}}, float[1,1,1] five = {{5}},
         float[1,1,1] zero = {{0}}, float[1,1,1] one = {{1}}, float[1,1,1] right_angle = {{1.5708}},
         float bright = {{0.98}}, int64[3] rows = {{1, {400 if layout == "objectness" else 40}, 1}}>
        {{
            pixels = Cast <to = 1> (images)
            by_column = ReduceMax <axes = [1, 2]> (pixels)
            by_row = ReduceMax <axes = [1, 3]> (pixels)
            column = ArgMax <axis = 3, keepdims = 0> (by_column)
            row = ArgMax <axis = 2, keepdims = 0> (by_row)
            x = Cast <to = 1> (column)
            y = Cast <to = 1> (row)
            x0 = Sub (x, h)
            x1 = Add (x, h)
            y0 = Sub (y, five)
            y1 = Add (y, five)
            grey = ReduceMax <axes = [3], keepdims = 0> (by_column)
            found = Greater (grey, bright)
            top = Where (found, grey, zero)
            line = Concat <axis = 2> ({_YOLO_ROWS[layout]})
            table = Tile (line, rows)
            output0 = Transpose <perm = [{order}]> (table)
        }}""")
    onnx.helper.set_model_props(model, {"names": "{0: 'tyre', 1: 'body'}"} | metadata)
    onnx.save(model, path)
    return str(path)
