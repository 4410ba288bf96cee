"""Prometheus metrics at /metrics and a health check at /health."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...schemas.errors import UserError
from ...schemas.topics.status import StationStatus

_Gauge, _Counter = GaugeMetricFamily, CounterMetricFamily

# The status field, then the metric's name, type and help.
_STATION = (
    ("passes", "passes", _Gauge, "Passes on the map."),
    ("contacts", "contacts", _Gauge, "Contacts on the map."),
    ("searched_m2", "searched_square_meters", _Gauge, "Ground searched."),
    ("unread_messages", "unread_messages", _Gauge, "Messages waiting at the broker."),
    ("open_windows", "open_windows", _Gauge, "Windows of pings still to be mapped."),
    ("windows", "windows", _Counter, "Windows mapped."),
    ("window_cpu_s", "window_cpu_seconds", _Counter, "Processor time spent mapping them."),
)
_BOAT = (
    ("pings", "boat_pings", _Counter, "Distinct pings taken in."),
    ("ping_rate_hz", "boat_ping_rate_hertz", _Gauge, "Pings a second, lately."),
    ("lag_s", "boat_lag_seconds", _Gauge, "Age of the latest pings when they were read."),
    ("silent_s", "boat_silent_seconds", _Gauge, "Time since the latest ping came."),
    ("fix_age_s", "boat_fix_age_seconds", _Gauge, "Time since the position last changed."),
    ("swept_m2", "boat_swept_square_meters", _Gauge, "Ground seen, overlaps included."),
    ("contacts", "boat_contacts", _Gauge, "Contacts that the boat has detected."),
)


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], StationStatus]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield _Gauge("swathmap_healthy", "1 if nothing is wrong.", not status.problems)
        for field, name, kind, text in _STATION:
            yield kind(f"swathmap_{name}", text, getattr(status, field))
        for field, name, kind, text in _BOAT:
            metric = kind(f"swathmap_{name}", text, labels=["vessel"])
            for boat in status.boats:
                if (value := getattr(boat, field)) is not None:
                    metric.add_metric([boat.vessel], value)
            yield metric
        skipped = _Counter("swathmap_skipped", "What never reached a window.", labels=["reason"])
        for reason, count in status.skipped.items():
            skipped.add_metric([reason], count)
        yield skipped


@contextmanager
def monitoring(address: str, status: Callable[[], StationStatus]) -> Iterator[str]:
    """Serves on PORT, which is loopback, or on HOST:PORT. Neither page tells a position."""
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path == "/metrics":
                self.reply(200, "text/plain; version=0.0.4", generate_latest(registry))
            elif self.path == "/health":
                problems = status().problems
                body = msgspec.json.encode({"healthy": not problems, "problems": problems})
                self.reply(503 if problems else 200, "application/json", body)
            else:
                self.reply(404, "text/plain", b"Try /metrics or /health.\n")

        def reply(self, code: int, kind: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise UserError(f"--metrics {address}: {error}. Give a free PORT or HOST:PORT.") from error
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield f"http://{host or '127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()
