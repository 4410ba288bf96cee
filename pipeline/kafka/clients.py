"""kafka-python clients, with failures to connect told in words."""

import logging
import re
import threading
from collections.abc import Callable
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from ...schemas.errors import UserError
from ...schemas.topics import MAX_MESSAGE_BYTES
from .settings import ENVIRONMENT_PREFIX, KafkaSettings

# The library logs every retry. An outage is reported once, by whoever waits it out.
logging.getLogger("kafka").propagate = False

_Receiver = Callable[[KafkaTCPTransport], tuple[bytes, Exception | None]]


def _reply_first(receive: _Receiver) -> _Receiver:
    """A broker hangs up as it refuses a login, and the library drops what came with the hang-up.

    The closed socket stays readable, so the next read tells of it.
    """

    def received(transport: KafkaTCPTransport) -> tuple[bytes, Exception | None]:
        reply, error = receive(transport)
        return reply, None if reply else error

    return received


for _transport in (KafkaTCPTransport, KafkaSSLTransport):
    _transport._sock_recv = _reply_first(_transport._sock_recv)


class Unreachable(UserError):
    """No broker answered. Unlike a refusal, this may pass."""


class _Producer(KafkaProducer):
    """Closes even if messages are stuck. The library's own raises, and leaves them in flight."""

    _closing = False

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        self._closing = True
        super().close(timeout, null_logger)

    def flush(self, timeout: float | None = None) -> None:
        try:
            super().flush(timeout)
        except errors.KafkaTimeoutError:
            if not self._closing:
                raise


def admin_client(settings: KafkaSettings) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, request_timeout_ms=15_000)


def producer(settings: KafkaSettings, **options: Any) -> KafkaProducer:
    """Idempotent, so messages keep their order through retries."""
    defaults = {
        "allow_auto_create_topics": False,
        "batch_size": 2**18,
        "max_block_ms": 10_000,
        "max_request_size": MAX_MESSAGE_BYTES,
        "metrics_enabled": False,
    }
    return _connect(_Producer, settings, **defaults | options)


def consumer(settings: KafkaSettings, **options: Any) -> KafkaConsumer:
    """In no group: each reader assigns itself partitions, and keeps its own place."""
    defaults = {
        "allow_auto_create_topics": False,
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
        "metrics_enabled": False,
    }
    return _connect(KafkaConsumer, settings, **defaults | options)


class _Causes(logging.Handler):
    """A failed bootstrap raises a time-out whatever went wrong, and only logs the cause."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Exception] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.found += [a for a in record.args or () if isinstance(a, Exception)]


_connecting = threading.Lock()


def _connect(client: type, settings: KafkaSettings, **options: Any) -> Any:
    causes, log = _Causes(), logging.getLogger("kafka.net.manager")
    with _connecting:
        log.addHandler(causes)
        try:
            return client(**settings.client_options() | options)
        except (errors.KafkaError, OSError) as error:
            raise _explain(settings, [*causes.found, error]) from None
        finally:
            log.removeHandler(causes)


def _explain(settings: KafkaSettings, causes: list[Exception]) -> UserError:
    broker = f"The Kafka broker at {settings.servers}"
    for cause in causes:
        if isinstance(cause, errors.SaslAuthenticationFailedError):
            return UserError(
                f"{broker} refused the password of user {settings.username!r}. "
                f"Check username and password under [kafka], or {ENVIRONMENT_PREFIX}PASSWORD."
            )
        if fault := re.search(r"certificate verify failed: (.+?)\.? \(_ssl", str(cause)):
            return UserError(
                f"{broker} has a certificate that is not trusted: {fault[1]}. "
                "Set ca_file under [kafka], and use the host name that the certificate gives."
            )
    sasl = f" with {settings.sasl_mechanism}" * settings.protocol.startswith("SASL")
    return Unreachable(
        f"No Kafka broker answered at {settings.servers} within {settings.connect_timeout_s:g} s. "
        f"Check --kafka, that the broker runs, and that it expects {settings.protocol}{sasl}."
    )
