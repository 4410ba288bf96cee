"""A link that is slow enough for a server's last reply and its hang-up to arrive together."""

import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

_DELAY_S = 0.05


@contextmanager
def slow_link(port, address):
    """Relays from a loopback port to HOST:PORT."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(address.split(":")) as server:
                other = {self.request: server, server: self.request}
                while True:
                    (source, *_), _, _ = select.select(other, [], [])
                    time.sleep(_DELAY_S)
                    data = source.recv(2**16)
                    ended = not data or (
                        select.select([source], [], [], 0)[0]
                        and not source.recv(1, socket.MSG_PEEK)
                    )
                    other[source].sendall(data, socket.MSG_MORE if ended else 0)
                    if ended:
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", port), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            relay.shutdown()
