"""How far a logger's signal has been judged, and what its files hold."""

import math
from dataclasses import dataclass, field

from spanwatch_edge.sources.base import Layout
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import SignalEnd, for_model
from spanwatch_shared.bundle import Bundle


@dataclass(frozen=True)
class FileLayout(Layout):
    """The latest recording's. Its `count` is 0 before there is one."""

    is_mapped: bool = False
    recorded_hz: float = 0.0

    def columns_for(self, bundle: Bundle) -> list[int]:
        """Check that the model suits the files. `Turns` gives the model's channels alone, in its order."""
        if self.count:
            names = self.channels or [str(column) for column in range(self.count)]
            sample = Recording(
                name=self.name,
                rate_hz=self.recorded_hz,
                unit="",
                channels=tuple(names),
                named=self.channels is not None,
                blocks=lambda: iter(()),
            )
            for_model([sample], bundle, mapped=self.is_mapped)
        return list(range(len(bundle.channels)))


@dataclass
class Position:
    """How far the signal has been judged."""

    end: SignalEnd | None = None
    start: float | None = None
    sample_count: int = 0
    """With `start`: of the last recording, so that it goes on from the next sample if it grows."""
    pause_s: float = 0.0
    """The pause before that recording, which a logger that rests between files will make again."""
    file_count: int = 0
    layout: FileLayout = field(default_factory=lambda: FileLayout("The folder", None, 0, 0.0))

    @property
    def time(self) -> float:
        return -math.inf if self.end is None or self.end.time is None else self.end.time
