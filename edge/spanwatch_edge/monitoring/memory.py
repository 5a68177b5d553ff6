"""What the monitor keeps over a restart: the detector's memory, and how long each finding has lasted."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import dacite

from spanwatch_shared.detector.memory import Memory

MEMORY_FILE = "memory.json.z"
_VERSION = 1


@dataclass(frozen=True)
class MonitorMemory:
    detector: Memory = field(default_factory=Memory)
    lasted_minutes: dict[str, int] = field(default_factory=dict)
    version: int = _VERSION

    def encode(self) -> bytes:
        """Give the file's content. zlib's checksum tells of any damage to it."""
        return zlib.compress(json.dumps(self, default=vars).encode(), level=1)


def read_memory(folder: Path) -> MonitorMemory | None:
    """Read a state folder's memory, which is empty at first. None if it is damaged, or a later release's."""
    try:
        content = json.loads(zlib.decompress((folder / MEMORY_FILE).read_bytes()))
        memory = dacite.from_dict(MonitorMemory, content)
    except FileNotFoundError:
        return MonitorMemory()
    except (OSError, zlib.error, ValueError, dacite.DaciteError):
        return None
    return memory if memory.version <= _VERSION else None
