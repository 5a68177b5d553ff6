"""What the monitor keeps over a restart: the detector's memory, and how long each finding has lasted."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import dacite

from spanwatch_shared.detector.memory import Cause, Memory
from spanwatch_shared.protocol.messages import Alert, Severity

MEMORY_FILE = "memory.json.z"
_VERSION = 1


@dataclass(frozen=True)
class MonitorMemory:
    detector: Memory = field(default_factory=Memory)
    lasted_minutes: dict[str, int] = field(default_factory=dict)
    untold_minutes: dict[str, int] = field(default_factory=dict)
    version: int = _VERSION

    def encode(self) -> bytes:
        """Give the file's content. zlib's checksum tells of any damage to it."""
        return zlib.compress(json.dumps(self, default=vars).encode(), level=1)


def decode_memory(content: bytes) -> tuple[MonitorMemory, list[Alert]]:
    """Read what `encode` gave, or else give a new memory and an alert."""
    try:
        fields = json.loads(zlib.decompress(content))
        if fields["version"] > _VERSION:
            raise ValueError("it is of a later release")
        return dacite.from_dict(MonitorMemory, fields), []
    except (zlib.error, ValueError, dacite.DaciteError):
        message = f"{MEMORY_FILE} could not be read, so the detector has started afresh. Check the SD card."
        return MonitorMemory(), [Alert("disk", Severity.WARNING, message)]


def read_memory(folder: Path, *, alarmed: bool = False) -> tuple[MonitorMemory, list[Alert]]:
    """Read a state folder's memory, with an alert if it is damaged or a later release's.

    `alarmed` is the word of the node's state. Such an alarm stands whatever became of the memory.
    """
    try:
        memory, alerts = decode_memory((folder / MEMORY_FILE).read_bytes())
    except FileNotFoundError:
        memory = MonitorMemory()
        alerts = []
    except OSError:
        memory, alerts = decode_memory(b"")
    if alarmed and not memory.detector.alarmed:
        memory.detector.causes.extend(
            [Cause(name, case.mode) for name, case in memory.detector.cases.items()]
            or [Cause(None, None)]
        )
    return memory, alerts
