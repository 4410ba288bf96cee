"""Usage: run_pingmapper.py RECORDING.DAT FOLDER waits|no-waits. A mosaic and nothing else."""

import sys

import psutil
from pingmapper import main_readFiles
from pingmapper.doWork import doWork

MOSAIC_ONLY = {
    "side_scan_only": True,
    "rect_wcr": True,
    "rubberSheeting": True,
    "mosaic": 1,
    "pix_res_son": 0.05,
    "threadCnt": 0,  # every core
}

if __name__ == "__main__":
    recording, folder, waits = sys.argv[1:]
    main_readFiles.downloadSegmentationModelsv1_0 = lambda *_: None  # a mosaic does not use them
    if waits == "no-waits":
        psutil.cpu_percent = lambda *_: 0.0
    doWork(in_file=recording, out_dir=folder, proj_name="river", params=MOSAIC_ONLY)
