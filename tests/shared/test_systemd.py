import os
import secrets
import socket

import pytest

from spanwatch_shared.systemd import Watchdog


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_of_readiness_and_one_beat_for_many_turns(tmp_path, monkeypatch, abstract):
    address = f"@{secrets.token_hex(8)}" if abstract else str(tmp_path / "s")
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setenv("WATCHDOG_USEC", "600000000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(address.replace("@", "\0"))
        watchdog = Watchdog()
        watchdog.ready()
        for _ in range(100):
            watchdog.feed()
        assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        with pytest.raises(BlockingIOError):
            manager.recv(99)
    assert "NOTIFY_SOCKET" not in os.environ
    watchdog.ready()  # A manager that has gone stops nothing.
