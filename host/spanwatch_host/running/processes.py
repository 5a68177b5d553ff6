"""Runs generators on other cores, for jobs of many small NumPy calls, which threads do not speed up."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TypeVar

from spanwatch_host.running.threads import cores, read_ahead
from spanwatch_shared.errors import SpanwatchError

_Item = TypeVar("_Item")


def can_fork() -> bool:
    """A recording is a closure over its file, which only a fork can share. Beside other threads, a fork is unsafe."""
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and alone and cores() > 1


@contextmanager
def in_process(items: Iterator[_Item]) -> Iterator[Iterator[_Item]]:
    """The same items, none of them None, made ahead by a child process if there can be one. Its errors come too."""
    if not can_fork():
        yield items
        return
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_send, args=(items, receiver, sender), daemon=True
    )
    child.start()
    sender.close()
    try:
        yield _receive(receiver)
    finally:
        child.kill()
        child.join()
        receiver.close()


def _send(items: Iterator[_Item], receiver: Connection, sender: Connection) -> None:
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        for item in read_ahead(items):
            sender.send(item)
        sender.send(None)
    except BrokenPipeError:
        os._exit(1)
    except Exception as error:
        sender.send(error)


def _receive(receiver: Connection) -> Iterator[_Item]:
    try:
        while (item := receiver.recv()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    except EOFError as error:
        raise SpanwatchError(
            "A worker process was killed. The machine may have too little memory."
        ) from error
