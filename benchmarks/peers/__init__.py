"""The alternatives that swathmap is timed beside, each in an environment of its own.

Ultralytics is AGPL and PINGMapper needs GDAL, so neither is ever imported by this package: the
scripts in this folder run under the peers' own interpreters.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ..common import ROOT, Usage, measure, scratch, tell

FOLDER = ROOT / ".cache" / "peers"
_SCRIPTS = Path(__file__).parent

_NETWORKS = ("ultralytics==8.4.190", "timm", "onnx", "onnxscript", "onnxslim", "onnxruntime")
_READERS = ("pyxtf==1.5.0", "sllib==0.2.3", "sonarlight==0.1.7", "pyjsf==0.0.1")
_READERS += ("pingverter==2.1.7", "bluerobotics-ping==0.2.5")
_PINGMAPPER = ("pingmapper==5.5.7", "geopandas", "matplotlib", "rasterio", "requests")
_PINGMAPPER += ("scikit-image", "tqdm")


class UnavailableError(Exception):
    """A comparison that this machine cannot run, and why."""


def _environment(name: str, create: Callable[[Path], list], packages: tuple[str, ...]) -> Path:
    folder = FOLDER / name
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != " ".join(packages):
        tell(f"Installing {packages[0]} into {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run(create(folder), check=True, stdout=sys.stderr)
        pip = (
            ["uv", "pip", "install", "-p", python]
            if shutil.which("uv")
            else [python, "-m", "pip", "install"]
        )
        subprocess.run([*pip, "-q", *packages], check=True, stdout=sys.stderr)
        stamp.write_text(" ".join(packages))
    return python


def networks_python() -> Path:
    """The interpreter that has Ultralytics and timm; the `yolo` command is beside it."""
    return _environment(
        "networks", lambda folder: [sys.executable, "-m", "venv", folder], _NETWORKS
    )


def readers_python() -> Path:
    """The interpreter that has other readers of the recording formats."""
    return _environment("readers", lambda folder: [sys.executable, "-m", "venv", folder], _READERS)


def _with_gdal(folder: Path) -> list:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise UnavailableError("PINGMapper needs GDAL from conda-forge: install micromamba")
    channel = ["--override-channels", "-c", "conda-forge"]
    return [conda, "create", "-q", "-y", "-p", folder, *channel, "python=3.11", "gdal", "pip"]


def _exported(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        with scratch() as folder:
            private = {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(folder), "HF_HUB_OFFLINE": "1"}
            measure(networks_python(), _SCRIPTS / "export_network.py", name, folder, env=private)
            (folder / path.name).replace(path)
    return path


def yolo11n() -> Path:
    """Ultralytics' own export of the untrained network, for any height and width."""
    return _exported("yolo11n")


def xception() -> Path:
    """Untrained, with two classes, for any number of 196 px windows."""
    return _exported("xception")


def onnx_cpu_s(model: Path, shape: tuple[int, ...], runs: int = 5) -> float:
    """The least CPU time of one inference on one thread."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Untrained weights can drive activations to denormal numbers, which are slow.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(model, options)
    feed = {session.get_inputs()[0].name: np.random.default_rng(0).random(shape, np.float32)}
    times_s = []
    for _ in range(runs + 1):
        began = time.thread_time()
        session.run(None, feed)
        times_s.append(time.thread_time() - began)
    return min(times_s)


def pingmapper_mosaic(recording: Path, out: Path, waits: bool) -> Usage:
    """PINGMapper's 0.05 m mosaic, with or without its pauses to read the CPU meter."""
    python = _environment("pingmapper", _with_gdal, _PINGMAPPER)
    script = _SCRIPTS / "run_pingmapper.py"
    usage = measure(python, script, recording, out, "waits" if waits else "no-waits")
    if not any(out.rglob("*mosaic*.tif")):
        raise RuntimeError(f"PINGMapper wrote no mosaic:\n{usage.stdout[-2000:]}")
    return usage
