"""A monitor's progress as bytes, so that the next run goes on from the very next sample.

Replaying files could not give that: a window may reach back six hours, and a logger may have deleted them. A snapshot
mirrors the monitor's classes, so it is a cache that only the same code reads. What must outlast an upgrade is in
`MonitorMemory`.
"""

import hashlib
import io
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import spanwatch_edge.monitoring
import spanwatch_shared
from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.monitor import Progress
from spanwatch_edge.updates.models import LoadedModel
from spanwatch_edge.uplink.sender import Uplink
from spanwatch_shared.detector.judge import meter_for

_OWN_MODULES = (
    "spanwatch_shared.blocks",
    "spanwatch_shared.bundle.",
    "spanwatch_shared.detector.",
    "spanwatch_shared.protocol.captures",
    "spanwatch_shared.signal.",
    "spanwatch_edge.monitoring.",
)
_OTHER_NAMES = {
    "builtins": {"slice"},
    "collections": {"deque", "Counter"},
    "numpy": {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar"},
    "spanwatch_edge": {"NodeFacts"},
}


class Snapshots:
    """Writes and reads the snapshots of a monitor that runs this model."""

    def __init__(self, config: Config, uplink: Uplink, model: LoadedModel | None) -> None:
        self._living: list[object] = [config, uplink]
        if model:
            self._living += [model.bundle, model.engine, meter_for(model.bundle)]
        self._setting = repr((model and model.bundle.model_id, config.peak_limit, np.__version__))

    def write(self, progress: Progress) -> bytes:
        places = {id(each): place for place, each in enumerate(self._living)}

        class Writer(pickle.Pickler):
            def persistent_id(self, obj: Any) -> int | None:
                return places.get(id(obj))

        content = io.BytesIO()
        Writer(content, protocol=5).dump(progress)
        return self._digest(content.getvalue()) + content.getvalue()

    def read(self, snapshot: bytes) -> Progress | None:
        """Give None for one that is damaged, or was made by other code or with another model."""
        living = self._living

        class Reader(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> object:
                return living[pid]

            def find_class(self, module: str, name: str) -> Any:
                if name in _OTHER_NAMES.get(module.partition(".")[0], ()):
                    return super().find_class(module, name)
                if module.startswith(_OWN_MODULES):
                    found = super().find_class(module, name)
                    if isinstance(found, type) and found.__module__ == module:
                        return found
                raise pickle.UnpicklingError(f"{module}.{name} is no part of a monitor")

        size = hashlib.sha256().digest_size
        if snapshot[:size] != self._digest(snapshot[size:]):
            return None
        try:
            progress = Reader(io.BytesIO(snapshot[size:])).load()
        except pickle.UnpicklingError:
            return None
        return progress if isinstance(progress, Progress) else None

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(_code_digest() + self._setting.encode() + content).digest()


@cache
def _code_digest() -> bytes:
    digest = hashlib.sha256(spanwatch_edge.__version__.encode())
    for package in (spanwatch_shared, spanwatch_edge.monitoring):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
