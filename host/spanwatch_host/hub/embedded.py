"""A broker inside the hub, for trying Spanwatch on one machine. It has no accounts, so it listens on loopback only."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

from spanwatch_shared.errors import InputError

HOST = "127.0.0.1"


def choose_port(wanted: int | None, usual: int) -> int:
    """`wanted`; or else the usual port, or any other if a system broker has that."""
    for port in [usual, 0] if wanted is None else [wanted]:
        try:
            with socket.create_server((HOST, port)) as trial:
                return int(trial.getsockname()[1])
        except OSError:
            continue
    raise InputError(f"Port {wanted} is taken. Choose another --broker-port, or name its broker with --broker.")


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    for chatty in ("amqtt", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = Broker(config)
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
