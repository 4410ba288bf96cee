"""Runs the web map on a background thread."""

import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from ...schemas.errors import UserError
from .access import Guard, choose_token
from .app import build_app
from .basemap import open_basemap
from .folder import FolderSource
from .source import Source
from .state import MapState

DEFAULT_PORT = 8080


@contextmanager
def serving(
    survey: Path | Source,
    port: int | None = None,
    *,
    host: str = "127.0.0.1",
    token: str | None = None,
    basemap: str | None = None,
    area: str | None = None,
) -> Iterator[str]:
    """Serves a survey folder while another thread or process may write it, and yields the URL.

    Port 0 is any free one; None is the default port, or any free one if that is taken.
    """
    token, base = choose_token(host, token), open_basemap(basemap)
    source = FolderSource(survey) if isinstance(survey, Path) else survey
    with closing(source), _listen(host, port) as listener:
        app = Guard(build_app(MapState(source, area), base), token, base.origin if base else "")
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="map", daemon=True)
        thread.start()
        # A large map is read while the operator is still opening the address.
        threading.Thread(target=_read_ahead, args=(source,), daemon=True).start()
        try:
            address, chosen = listener.getsockname()[:2]
            yield map_url(address, chosen, token)
        finally:
            server.should_exit = True
            thread.join()


def _read_ahead(source: Source) -> None:
    with suppress(sqlite3.Error, UserError):  # the first request meets the same fault, and tells it
        source.snapshot()


def map_url(address: str, port: int, token: str | None) -> str:
    if address in ("0.0.0.0", "::"):
        address = socket.gethostname()
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/" + (f"?token={token}" if token else "")


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        raise UserError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Use another --port or --host."
        ) from error
    # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
