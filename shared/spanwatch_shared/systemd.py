"""Tells systemd that a service is ready, and that it still advances. Without systemd, nothing is sent."""

import os
import socket
import time
from contextlib import suppress


class Watchdog:
    """Takes systemd's variables out of the environment, so that no child process speaks for the service."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._every_s = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6 / 4
        self._due = 0.0

    def ready(self) -> None:
        self._send(b"READY=1")

    def feed(self) -> None:
        """Call it whenever the work advances, however often: it sends four times in each `WatchdogSec` at most."""
        if self._every_s and (now := time.monotonic()) >= self._due:
            self._due = now + self._every_s
            self._send(b"WATCHDOG=1")

    def _send(self, message: bytes) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(message, socket.MSG_DONTWAIT, self._address)
