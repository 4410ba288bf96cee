"""Usage: export_network.py yolo11n|xception FOLDER. Weights do not change a network's speed."""

import os
import sys

import torch


def yolo11n() -> None:
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    yolo = YOLO("yolo11n.yaml")
    args, yolo.model = yolo.model.args, DetectionModel("yolo11n.yaml", nc=6, verbose=False)
    yolo.model.args, yolo.model.task = args, "detect"
    yolo.export(format="onnx", dynamic=True, simplify=True)


def xception() -> None:
    import timm

    network = timm.create_model("legacy_xception", num_classes=2).eval()
    windows = (torch.zeros(2, 3, 196, 196),)
    shapes = ({0: torch.export.Dim("windows")},)
    torch.onnx.export(network, windows, "xception.onnx", dynamic_shapes=shapes, external_data=False)


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    {"yolo11n": yolo11n, "xception": xception}[sys.argv[1]]()
