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


def read_memory(folder: Path, *, alarmed: bool = False) -> tuple[MonitorMemory, list[Alert]]:
    """Read a state folder's memory, with an alert if it is damaged or a later release's.

    `alarmed` is the word of the node's state. Such an alarm stands whatever became of the memory.
    """
    alerts = []
    try:
        content = json.loads(zlib.decompress((folder / MEMORY_FILE).read_bytes()))
        if content["version"] > _VERSION:
            raise ValueError("it is of a later release")
        memory = dacite.from_dict(MonitorMemory, content)
    except FileNotFoundError:
        memory = MonitorMemory()
    except (OSError, zlib.error, ValueError, dacite.DaciteError):
        memory = MonitorMemory()
        message = f"{MEMORY_FILE} could not be read, so the detector has started afresh. Check the SD card."
        alerts.append(Alert("disk", Severity.WARNING, message))
    if alarmed and not memory.detector.alarmed:
        memory.detector.causes.extend(
            [Cause(name, case.mode) for name, case in memory.detector.cases.items()]
            or [Cause(None, None)]
        )
    return memory, alerts
