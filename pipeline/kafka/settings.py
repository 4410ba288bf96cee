"""How to reach the broker, from the [kafka] table of a settings file and the environment."""

import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ...schemas.errors import UserError
from ...schemas.settings import read_config

ENVIRONMENT_PREFIX = "SWATHMAP_KAFKA_"
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    servers: str  # HOST:PORT, or several with commas
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None
    connect_timeout_s: Annotated[float, Meta(gt=0, le=600)] = 4.0

    # For topics that do not exist yet
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 6
    retention_days: Annotated[float, Meta(gt=0, le=36_500)] = 30.0

    def __repr__(self) -> str:
        return f"KafkaSettings({self.servers}, {self.protocol})"

    def __rich_repr__(self) -> list[Any]:
        return [self.servers, self.protocol]

    @property
    def protocol(self) -> str:
        """A password crosses the network without TLS only where that is asked for by name."""
        implied = "SSL" if self.ca_file or self.cert_file else "PLAINTEXT"
        return self.security_protocol or ("SASL_SSL" if self.username or self.password else implied)

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client."""
        options: dict[str, Any] = {
            "bootstrap_servers": [server.strip() for server in self.servers.split(",")],
            "client_id": "swathmap",
            "security_protocol": self.protocol,
            "bootstrap_timeout_ms": round(self.connect_timeout_s * 1000),
            "reconnect_backoff_max_ms": 1000,
        }
        if self.protocol.startswith("SASL"):
            if not (self.username and self.password):
                raise UserError(
                    f"Kafka's {self.protocol} needs a username and a password. Set them under "
                    f"[kafka], or as {ENVIRONMENT_PREFIX}USERNAME and {ENVIRONMENT_PREFIX}PASSWORD."
                )
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = self.password
        if self.protocol.endswith("SSL"):
            options["ssl_context"] = self._tls()
        return options

    def _tls(self) -> ssl.SSLContext:
        files = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                files = " or ".join(filter(None, (self.cert_file, self.key_file)))
                context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")
        except OSError as error:
            raise UserError(
                f"{files} cannot be used for TLS: {error.strerror}. "
                "Give PEM files, and key_password if the key has one."
            ) from error
        return context


def load_kafka_settings(servers: str, config: Path | None = None) -> KafkaSettings:
    """The environment wins over the file. Files are found from the settings file's folder."""
    for server in servers.split(","):
        match = _ADDRESS.fullmatch(server.strip())
        if not match or int(match["port"] or 1) not in range(1, 65_536):
            # Not quoted back, since a URL may hold a password.
            raise UserError("--kafka takes HOST:PORT, such as localhost:9092.")
    table = read_config(config).get("kafka", {})
    if not isinstance(table, dict):
        raise UserError(f"{config}: kafka must be a table. Begin it with the line [kafka].")
    for name, value in table.items():
        if config and name.endswith("_file") and isinstance(value, str):
            table[name] = str(config.parent / Path(value).expanduser())
    for name in KafkaSettings.__struct_fields__:
        if value := os.environ.get(ENVIRONMENT_PREFIX + name.upper()):
            table[name] = value
    for name in {"security_protocol", "sasl_mechanism"} & table.keys():
        table[name] = str(table[name]).upper()
    try:
        return msgspec.convert(table | {"servers": servers}, KafkaSettings, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"Bad setting under [kafka] or {ENVIRONMENT_PREFIX}*: {error}") from error
