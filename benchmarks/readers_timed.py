"""Times one reader on one file: python readers_timed.py READER FILE

The work is the same for all: each ping's time and position, and each side's samples as an array
in the format's own scale. The others run in an environment of their own, without swathmap.
"""

import contextlib
import io
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

REPEATS = 5
LONGEST_S = 4.0
MEMORY_BYTES = 6 << 30  # one of the readers can loop until memory is gone


def swathmap(path: str) -> int:
    from swathmap.schemas.formats import open_recording, read_pings

    return sum(map(len, read_pings(open_recording(path))))


def pyxtf(path: str) -> int:
    from pyxtf import XTFHeaderType, xtf_read_gen

    packets = xtf_read_gen(path, [XTFHeaderType.sonar])
    next(packets)
    return sum(
        bool((p.get_time(), p.SensorYcoordinate, p.SensorXcoordinate, p.data[0][::-1], p.data[1]))
        for p in packets
    )


def sllib(path: str) -> int:
    from sllib import Reader

    count = 0
    with Path(path).open("rb") as file:
        for frame in Reader(file):
            row = np.frombuffer(frame.packet, np.uint8)
            middle = len(row) // 2
            count += bool(
                (frame.time1, frame.latitude, frame.longitude, row[:middle][::-1], row[middle:])
            )
    return count


def sonarlight(path: str) -> int:
    from sonarlight import Sonar

    return len(Sonar(path, clean=False).df)


def pyjsf(path: str) -> int:
    from pyjsf.jsf_io import jsf_read

    sides = [(t.ping_time, t.latitude, t.longitude, echo) for _, t, echo in jsf_read(path)]
    return len(sides) // 2


def pingverter(path: str) -> int:
    """Its own header walk, without the tables and CSV files that its converter goes on to make."""
    from pingverter.humminbird_class import hum

    reader, count = hum(path), 0
    for beam in sorted(Path(path).with_suffix("").glob("*.SON")):
        reader.frame_header_size = reader._cntHead(str(beam))
        reader._getHeadStruct()
        with beam.open("rb") as file:
            position, size = 0, beam.stat().st_size
            while position < size:
                header, position = reader._getPingHeader(file, position)
                count += np.frombuffer(file.read(header["ping_cnt"]), np.uint8).size > 0
    return count // 2


def brping(path: str) -> int:
    """Scaled with NumPy, since the library's own `scale_power` is a Python loop."""
    from brping import Omniscan450

    count = 0
    with Path(path).open("rb") as file:
        while (message := Omniscan450.read_packet(file)) is not None:
            if message.message_id == 150:
                json.loads(message.msg_data[8:-2])
            elif message.message_id == 2198 and message.verify_checksum():
                step = np.float32((message.max_pwr_db - message.min_pwr_db) / 65_535)
                count += (
                    np.frombuffer(message.pwr_results, "<u2") * step + message.min_pwr_db
                ).size > 0
    return count // 2


def best_of(read: Callable[[str], int], path: str) -> dict[str, float]:
    """The first run also pays for imports, and is not counted."""
    times: list[float] = []
    while len(times) < 2 or (len(times) <= REPEATS and sum(times[1:]) < LONGEST_S):
        with contextlib.redirect_stdout(io.StringIO()):
            began = time.process_time()
            pings = read(path)
            times.append(time.process_time() - began)
    return {"cpu_s": min(times[1:]), "pings": pings}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    print(json.dumps(best_of(globals()[sys.argv[1]], sys.argv[2])))
