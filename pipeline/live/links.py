"""Bytes from an instrument over TCP, UDP or a serial port. Nothing is ever sent to it."""

import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from urllib.parse import urlsplit

import serial

from ...schemas.errors import UserError

Read = Callable[[], bytes]  # empty if nothing came in time; OSError if the link broke
Link = Callable[[], AbstractContextManager[Read]]

_WAIT_S = 0.25
_DEAD_S = 15.0  # a TCP peer that lost power says nothing, so silence means dialling again
_BUFFER_BYTES = 4 * 2**20
_NMEA_BAUD = 4800


def is_link(source: str) -> bool:
    return source.lower().startswith(("tcp://", "udp://"))


def parse_link(text: str, *, or_serial: bool = False) -> Link:
    if or_serial and "://" not in text:
        port, _, baud = text.partition("@")
        if not port or not (baud or "1").isdecimal():
            raise UserError(f"{text} is not a serial port. Write COM3, or /dev/ttyUSB0@38400.")
        return partial(_serial, port, int(baud or _NMEA_BAUD))
    try:
        url = urlsplit(text)
        host, number = url.hostname, url.port
    except ValueError:
        host = number = None
    if not (is_link(text) and host and number):
        raise UserError(
            f"{text} is not an address. Write tcp://HOST:PORT to connect, or udp://0.0.0.0:PORT "
            "to listen."
        )
    return partial(_tcp if url.scheme == "tcp" else _udp, host, number)


@contextmanager
def _tcp(host: str, port: int) -> Iterator[Read]:
    with socket.create_connection((host, port), timeout=3) as connection:
        connection.settimeout(_WAIT_S)
        silent_s = 0.0

        def read() -> bytes:
            nonlocal silent_s
            try:
                data = connection.recv(2**16)
            except TimeoutError:
                silent_s += _WAIT_S
                if silent_s < _DEAD_S:
                    return b""
                raise
            if not data:
                raise ConnectionError("it hung up")
            silent_s = 0.0
            return data

        yield read


@contextmanager
def _udp(host: str, port: int) -> Iterator[Read]:
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
    ) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        udp.bind((host, port))
        udp.settimeout(_WAIT_S)

        def read() -> bytes:
            try:
                return udp.recv(2**16)
            except TimeoutError:
                return b""

        yield read


@contextmanager
def _serial(port: str, baud: int) -> Iterator[Read]:
    with serial.Serial(port, baud, timeout=_WAIT_S) as line:
        yield lambda: line.read(line.in_waiting or 1)
