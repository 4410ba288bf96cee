"""Keeps a GeoJSON file of a survey's map. It needs kafka-python and nothing of swathmap.

python subscribe_map.py localhost:9092 mill-pond map.geojson
"""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path

from kafka import KafkaConsumer


def main(servers: str, survey: str, file: str) -> None:
    # No group: a map starts from the beginning of the compacted topics each time.
    topics = (f"{survey}.cells", f"{survey}.contacts")
    consumer = KafkaConsumer(*topics, bootstrap_servers=servers, auto_offset_reset="earliest")
    features, changed, saved_at = {}, False, 0.0
    while True:
        for records in consumer.poll(timeout_ms=500).values():
            changed = True
            for record in records:
                if record.value is None:  # a tombstone: it is no longer on the map
                    features.pop((record.topic, record.key), None)
                elif (feature := json.loads(record.value))["format_version"] == 1:
                    features[record.topic, record.key] = feature
        if changed and time.monotonic() - saved_at > 1:
            draft = Path(f"{file}.new")
            draft.write_text(
                json.dumps({"type": "FeatureCollection", "features": [*features.values()]})
            )
            draft.replace(file)
            changed, saved_at = False, time.monotonic()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
