"""The little that a node remembers across restarts, besides its outbox."""

import secrets
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import (
    Alert,
    NewerFormatError,
    Run,
    Severity,
    decode,
    encode,
)

T = TypeVar("T")

STATE_FILE = "node.json"
SAVE_EVERY_S = 3600.0
_RETRY_S = 10.0


@dataclass(frozen=True)
class NodeState:
    install: str = field(default_factory=lambda: secrets.token_hex(4))
    run_number: int = 0
    alarmed: bool = False
    doubtful_minutes: int = 0
    last_time: float = 0.0

    def __post_init__(self) -> None:
        Run("0", self.run_number + 1, self.install, "0")  # Raises for what could start no run.


class StateStore:
    """Keeps `node.json`. Opening it begins a new run."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / STATE_FILE
        found, self.alerts = recall(NodeState, self._path)
        self.state = replace(found, run_number=found.run_number + 1)
        self._due = 0.0
        self._failing = False

    def save(
        self, *, alarmed: bool, doubtful_minutes: int, last_time: float, at_once: bool = False
    ) -> Alert | None:
        """It spares the SD card by writing hourly, unless the alarm has changed. An alert, if that starts to fail."""
        if not at_once and time.monotonic() < self._due and alarmed == self.state.alarmed:
            return None
        self.state = replace(
            self.state, alarmed=alarmed, doubtful_minutes=doubtful_minutes, last_time=last_time
        )
        try:
            write_atomically(self._path, encode(self.state))
        except OSError as error:
            was_failing = self._failing
            self._failing = True
            self._due = time.monotonic() + _RETRY_S
            message = f"{STATE_FILE} cannot be written ({error.strerror})."
            return None if was_failing else Alert("disk", Severity.WARNING, message)
        self._failing = False
        self._due = time.monotonic() + SAVE_EVERY_S
        return None


def recall(kind: type[T], path: Path) -> tuple[T, list[Alert]]:
    """What `path` holds, or a new `kind` if it is absent or damaged, with an alert in that last case."""
    try:
        return decode(kind, path.read_bytes()), []
    except FileNotFoundError:
        return kind(), []
    except NewerFormatError as error:
        raise NewerFormatError(f"{path}: {error} Upgrade the node.") from error
    except InputError:
        message = f"{path.name} was corrupt, and has been started afresh. Check the SD card and the node's model."
        return kind(), [Alert("disk", Severity.WARNING, message)]
