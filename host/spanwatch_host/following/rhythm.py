"""How often files come, so that the hub knows when they are overdue."""

from dataclasses import dataclass, field
from statistics import median_high, median_low

_KEPT = 9
_BURST_S = 60.0
"""Files that come within this of the first of them are one arrival."""
_UNKNOWN_S = 3600.0
"""Before its first file, a logger is given as long as an hourly one needs."""


@dataclass
class Rhythm:
    """The latest intervals, in seconds, and the Unix times from which the next will count."""

    last_arrival: float | None = None
    arrivals_s: list[float] = field(default_factory=list)
    last_run: float | None = None
    runs_s: list[float] = field(default_factory=list)
    """Between the runs of `--once`."""
    last_start: float | None = None
    starts_s: list[float] = field(default_factory=list)
    """Between the starts of recordings, which exceeds their length where a logger rests between them."""
    duration_s: float = 0.0

    def note_arrival(self, time: float) -> None:
        self.last_arrival = _note(self.arrivals_s, self.last_arrival, time, _BURST_S)

    def note_run(self, time: float, *, once: bool) -> None:
        if once:
            self.last_run = _note(self.runs_s, self.last_run, time, 0.0)
        else:
            self.last_run = None
            self.runs_s.clear()

    def note_recording(self, start: float, end: float) -> None:
        self.last_start = _note(self.starts_s, self.last_start, start, 0.0)
        self.duration_s = end - start

    @property
    def interval_s(self) -> float:
        """The usual time from one arrival to the next, or between runs if that is longer."""
        # Files that come faster than they are recorded are a backlog, which says nothing of the next one.
        recorded_s = median_low(self.starts_s) if self.starts_s else 0.0
        waits_s = [median_high(each) for each in (self.arrivals_s, self.runs_s) if each]
        return round(max(self.duration_s or _UNKNOWN_S, recorded_s, *waits_s), 1)


def _note(intervals_s: list[float], last: float | None, time: float, least_s: float) -> float:
    """Add the interval since `last`, unless it is too short. Return the time from which the next counts."""
    if last is None or time < last:
        return time
    if time - last <= least_s:
        return last
    intervals_s.append(time - last)
    del intervals_s[:-_KEPT]
    return time
