"""Sends JSON pings from a made-up boat. It needs kafka-python and nothing of swathmap.

python produce_pings.py localhost:9092 mill-pond [SECONDS]
"""

import base64
import json
import random
import sys
import time

from kafka import KafkaProducer

VESSEL = "example"
PINGS_A_SECOND = 20
SAMPLES, RANGE_M, ALTITUDE_M = 512, 15.0, 2.5
METRES_A_DEGREE = 111_200


def echoes() -> str:
    """One side, near to far: quiet water, then speckled seabed."""
    water = round(SAMPLES * ALTITUDE_M / RANGE_M)
    levels = [random.weibullvariate(3 if i < water else 70, 2) for i in range(SAMPLES)]
    return base64.b64encode(bytes(min(round(level), 255) for level in levels)).decode()


def main(servers: str, survey: str, seconds: str = "60") -> None:
    start_s = time.time() - float(seconds)
    with KafkaProducer(bootstrap_servers=servers) as producer:
        for number in range(round(float(seconds) * PINGS_A_SECOND)):
            elapsed_s = number / PINGS_A_SECOND
            ping = {
                "format_version": 1,
                "time_us": round((start_s + elapsed_s) * 1e6),
                "number": number,
                "latitude": 53.4 + elapsed_s / METRES_A_DEGREE,  # north at 1 m/s
                "longitude": 14.6,
                "heading_deg": 0,
                "altitude_m": ALTITUDE_M,
                "port_range_m": RANGE_M,
                "starboard_range_m": RANGE_M,
                "port": echoes(),
                "starboard": echoes(),
            }
            # The key names the boat, and keeps its pings in order on one partition.
            producer.send(f"{survey}.pings", key=VESSEL.encode(), value=json.dumps(ping).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
