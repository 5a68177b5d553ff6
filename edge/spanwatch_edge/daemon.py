"""Puts a node together and runs it."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from spanwatch_edge import heap
from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.memory import read_memory
from spanwatch_edge.monitoring.monitor import Monitor
from spanwatch_edge.sources.choice import open_source
from spanwatch_edge.state import StateStore
from spanwatch_edge.updates.models import ModelStore
from spanwatch_edge.updates.updater import Updater
from spanwatch_edge.uplink.sender import Uplink
from spanwatch_shared.errors import SpanwatchError
from spanwatch_shared.locking import locked
from spanwatch_shared.systemd import Watchdog

log = logging.getLogger(__name__)


def run_node(config: Config) -> None:
    """Until SIGTERM or SIGINT, or until the hub has all of a replay. For the main thread."""
    supervisor = Supervisor()
    heap.keep_small()
    with closing(open_source(config)) as source, holding(config.state_folder):
        models = ModelStore(config, source.layout)
        model = models.current()
        heap.give_back()
        uplink = Uplink(config, StateStore(config.state_folder))
        kept, alerts = read_memory(config.state_folder, alarmed=uplink.facts.alarmed)
        monitor = Monitor(config, source, model, uplink, kept)
        del model  # A flash must be able to free it.
        updater = Updater(config, models, uplink, monitor.switch)
        for alert in (*models.alerts, *alerts):
            uplink.say(alert)
        supervisor.run(config, monitor, updater, uplink)


class Supervisor:
    """Runs a node's threads, and stops them. It hears SIGTERM and SIGINT from when it is made, on the main thread."""

    def __init__(self) -> None:
        # A list, because a signal handler must take no lock.
        self._stops: list[BaseException | None] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stops.append(None))
        self._watchdog = Watchdog()

    def run(self, config: Config, monitor: Monitor, updater: Updater, uplink: Uplink) -> None:
        """Monitor until a signal comes, a thread fails, or the source ends and the uplink has finished."""
        sender = _start("uplink", uplink.serve, self._stops.append)
        _start("updater", updater.serve, self._stops.append)
        facts = uplink.facts
        running = (
            f"model {facts.model_id} on {facts.engine}"
            if facts.model_id
            else "no model, waiting for a flash"
        )
        log.info("Node %s is running, with %s.", config.id, running)
        self._watchdog.ready()
        try:
            monitor.run(self._stopped)
            if not self._stops:
                uplink.finish()
            while sender.is_alive() and not self._stopped():
                sender.join(0.1)
        finally:
            uplink.stop()
            sender.join()
        for error in filter(None, self._stops):
            raise SpanwatchError(f"The node stopped on an internal error: {error!r}") from error

    def _stopped(self) -> bool:
        # Each turn feeds it, with a dead sensor or broker too: a restart would fix neither.
        self._watchdog.feed()
        return bool(self._stops)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other nodes out of a state folder, which is made if new."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(OSError):  # A card that has turned read-only must not stop the monitoring.
            stack.enter_context(
                locked(
                    folder / ".lock",
                    f"Another node is running on {folder}. Give each its own --state.",
                )
            )
        yield


def _start(
    name: str, job: Callable[[], None], on_error: Callable[[BaseException], None]
) -> threading.Thread:
    """A thread whose death stops the node, for the service manager to restart, so that none runs on half-dead."""

    def guarded() -> None:
        try:
            job()
        except Exception as error:
            log.exception("A thread failed.")
            on_error(error)

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread
