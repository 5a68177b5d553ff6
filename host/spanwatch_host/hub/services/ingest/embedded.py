"""A broker inside the hub, for one machine. It has the site's accounts but no TLS, so it listens on loopback only."""

import asyncio
import hmac
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.errors import MQTTError
from amqtt.mqtt.connack import NOT_AUTHORIZED, ConnackPacket
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler

from spanwatch_host.site.folder import Member, Site
from spanwatch_host.site.mosquitto import password_matches, readable_by, writable_by
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import HUB

HOST = "127.0.0.1"


class _Members:
    """The site's nodes as they are now. Its file is read again only when it has changed."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._version: tuple[int, ...] = ()
        self._nodes: dict[str, Member] = {}

    def password_hash(self, name: str) -> str:
        """Return that of an enrolled node; empty for any other name. A file that cannot be read changes nothing."""
        with suppress(InputError, OSError):
            stat = self._site.settings_file.stat()
            version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
            if version != self._version:
                self._nodes = self._site.settings().nodes
                self._version = version
        member = self._nodes.get(name)
        return "" if member is None or member.revoked else member.password_hash


class _SiteBroker(Broker):  # type: ignore[misc]
    """amqtt with the rules of the site's Mosquitto, and fixed where it departs from MQTT 3.1.1."""

    def __init__(self, port: int, site: Site) -> None:
        super().__init__(
            {"listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}}, "plugins": {}}
        )
        self._site = site
        self._site_name = site.settings().name
        self._members = _Members(site)

    async def _initialize_client_session(
        self, reader: Any, writer: Any, *_address: Any
    ) -> tuple[Any, Any]:
        # amqtt ends the session of whichever client id is named before it checks the account, and never checks a will.
        handler, session = await BrokerProtocolHandler.init_from_connect(
            reader, writer, self.plugins_manager
        )
        session.password_hash = self._members.password_hash(session.username or "")
        will_is_its_own = not session.will_flag or await self._topic_filtering(
            session, session.will_topic, Action.PUBLISH
        )
        if not (will_is_its_own and self._admits(session)):
            await ConnackPacket.build(0, NOT_AUTHORIZED).to_stream(writer)
            await writer.close()
            raise MQTTError("The account was refused.")
        session.client_id = f"{session.username} {session.client_id}"
        session.clean_session = True
        session.parent = 0
        # amqtt leaves the client's old connection open, and its will would later call a live node offline.
        await self._cleanup_session(session.client_id)
        return handler, session

    async def _authenticate(self, *_: Any) -> bool:
        return True  # A session is only made for an account.

    async def _topic_filtering(self, session: Any, topic: str, action: Any) -> bool:
        allowed = writable_by if action == Action.PUBLISH else readable_by
        if session.username == HUB:
            return True
        return topic in allowed(self._site_name, session.username) and not self._is_shut_out(
            session
        )

    async def _handle_message_delivery(self, session: Any, handler: Any, delivery: Any) -> bool:
        if self._is_shut_out(session):
            await handler.writer.close()
            return True  # amqtt then ends the session as it does any whose connection is lost.
        return bool(await super()._handle_message_delivery(session, handler, delivery))

    async def _handle_disconnect(self, session: Any, handler: Any, waiter: Any) -> None:
        if self._is_shut_out(session):
            session.will_flag = False  # It would call the hardware that has taken its name offline.
        await super()._handle_disconnect(session, handler, waiter)

    def _is_shut_out(self, session: Any) -> bool:
        """Tell whether the password that opened this connection has been revoked or replaced since."""
        return bool(
            session.username != HUB
            and session.password_hash != self._members.password_hash(session.username)
        )

    def _admits(self, session: Any) -> bool:
        password = session.password or ""
        if session.username != HUB:
            return password_matches(password, session.password_hash)
        try:
            return hmac.compare_digest(
                password.encode(), self._site.hub_password.read_bytes().strip()
            )
        except OSError:
            return False

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Any
    ) -> None:
        # amqtt gives a new client the retained messages of all subscriptions, and drops it if one is added meanwhile.
        if any(
            subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], ())
        ):
            await super()._publish_retained_messages_for_subscription(subscription, session)


def choose_port(wanted: int | None, usual: int) -> int:
    """`wanted`; or else the usual port, or any other if a system broker has that."""
    for port in [usual, 0] if wanted is None else [wanted]:
        try:
            with socket.create_server((HOST, port)) as trial:
                return int(trial.getsockname()[1])
        except OSError:
            continue
    raise InputError(
        f"Port {wanted} is taken. Choose another `broker_port`, or name its broker with `broker`."
    )


@contextmanager
def embedded_broker(port: int, site: Site) -> Iterator[None]:
    for chatty in ("amqtt", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = _SiteBroker(port, site)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(timeout=10)
        loop.call_soon_threadsafe(loop.stop)
