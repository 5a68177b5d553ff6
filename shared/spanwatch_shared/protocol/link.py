"""The connection to the broker, which reconnects by itself.

Everything goes at QoS 0. A broker's PUBACK does not mean delivery, so the hub acknowledges end to end, and a second
layer of retries would only fill paho's and the broker's queues with copies.
"""

import ipaddress
import logging
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from spanwatch_shared.errors import InputError

KEEPALIVE_S = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @property
    def url(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{host_and_port(self.host, self.port)}"


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def trusting(ca: Path | None) -> ssl.SSLContext:
    """Verified TLS that trusts only `ca`, or the system's authorities without one."""
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"{ca} cannot be read as a CA certificate ({error.strerror}).") from error


def broker_at(
    url: str,
    *,
    ca: Path | None = None,
    username: str | None = None,
    password: str | None = None,
    allow_plaintext: bool = False,
) -> Broker:
    """`mqtts://HOST[:PORT]` is verified TLS. So is a bare `HOST[:PORT]` off loopback."""
    if "@" in url:
        raise InputError("The broker's URL must not hold an account: passwords are kept in files.")
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host = parts.hostname
        port = parts.port
        if not host or port == 0 or parts.scheme not in ("", "mqtt", "mqtts"):
            raise ValueError(url)
        host.encode("idna")
    except ValueError as error:
        raise InputError(
            f"{url!r} is not a broker's URL. Write mqtts://HOST:PORT or mqtt://127.0.0.1:PORT."
        ) from error
    if parts.scheme == "mqtt" and not is_loopback(host) and not allow_plaintext:
        raise InputError(
            f"{url} would cross the network unencrypted. Use mqtts://, or `allow_plaintext` inside a VPN."
        )
    if parts.scheme == "mqtt" or (not parts.scheme and is_loopback(host)):
        return Broker(host, port or 1883, None, username, password)
    return Broker(host, port or 8883, trusting(ca), username, password)


class Link:
    """`on_message(topic, payload, retained)` and `on_connect()` run on the network thread, and should only enqueue."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        subscriptions: Sequence[str],
        on_message: Callable[[str, bytes, bool], None],
        on_connect: Callable[[], None],
        *,
        will: tuple[str, bytes] | None = None,
    ) -> None:
        self.connected = False
        self.problem = ""
        """Why there is no connection, and what to fix."""
        self._broker = broker
        self._subscriptions = subscriptions
        self._on_message = on_message
        self._on_connect = on_connect
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=client_id)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if broker.password is not None:
            client.username_pw_set(broker.username, broker.password)
        if will:
            client.will_set(*will, qos=1, retain=True)
        client.reconnect_delay_set(1, 15)
        client.suppress_exceptions = True
        client.on_connect = self._answered
        client.on_connect_fail = self._failed
        client.on_subscribe = self._subscribed
        client.on_disconnect = self._lost
        for name in (
            subscriptions
        ):  # amqtt also hands a new client retained messages that it never asked for.
            client.message_callback_add(name, self._received)

    def start(self) -> None:
        self._client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_S)
        self._client.loop_start()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send if connected; otherwise do nothing."""
        if self.connected:
            self._client.publish(topic, payload, retain=retain)

    def stop(self) -> None:
        was_connected = self.connected
        self.connected = False
        self._client.on_disconnect = None
        self._client.disconnect()
        if (
            was_connected
        ):  # Otherwise paho's thread, a daemon, may be seconds deep in a connection attempt.
            self._client.loop_stop()

    def _answered(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._note(
                f"it refused the account ({reason}). Check the id and password, or enrol the node again"
            )
            return
        connection = client.socket()
        if isinstance(connection, socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe([(name, 0) for name in self._subscriptions])

    def _subscribed(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        refused = [
            name
            for name, reason in zip(self._subscriptions, reasons, strict=False)
            if reason.is_failure
        ]
        self.connected = len(refused) < len(
            reasons
        )  # With a part refused, alerts may still get through.
        if refused:
            self.problem = f"{self._broker.url} refused {', '.join(refused)}. Fix its access list, and restart it."
            log.warning(self.problem)
        else:
            self.problem = ""
            log.info("Connected to %s.", self._broker.url)
        self._on_connect()

    def _failed(self, *_: Any) -> None:
        error = sys.exception()  # paho passes no cause, but calls this while it handles one.
        if isinstance(error, ssl.SSLCertVerificationError):
            self._note(
                f"its certificate is not trusted ({error.verify_message}). Check the CA, address and date"
            )
        else:
            self._note(f"{error}. Check that the broker runs, and the address and port")

    def _lost(self, *_: Any) -> None:
        was_connected = self.connected
        self.connected = False
        if was_connected or not self.problem:
            self._note(
                "it closed the connection"
                + ("" if was_connected else ". Check mqtt:// against mqtts://")
            )

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        try:
            self._on_message(message.topic, bytes(message.payload), message.retain)
        except Exception:  # paho would suppress it without a word.
            log.exception("A message on %r was lost.", message.topic)

    def _note(self, cause: str) -> None:
        problem = f"No connection to {self._broker.url}: {cause}."
        if problem != self.problem:
            log.warning(problem)
        self.problem = problem
