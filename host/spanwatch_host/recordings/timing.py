"""The sample rate and the gaps, from a column of times that may be rounded or jittered."""

from dataclasses import dataclass

import numpy as np

from spanwatch_host.recordings.columns import SECONDS
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

EARLIEST_DATE = 3e8
"""A time above this many seconds is a Unix time (1979 or later), and not a count from the recording's start."""
RATE_TOLERANCE = 0.02
_NEIGHBOURS = 16
_RATE_ROWS = 4096
_FEW_TICKS = 200
_SHORTEST_STEP_S = 1e-12
_MOST_STEPS = 2.0**53
"""Beyond this, a float cannot count them."""
_DAYS_AT_1970 = (25569, 719529)
"""As spreadsheets and MATLAB count them."""


@dataclass(frozen=True)
class Clock:
    scale: float
    shift: float
    """The column's values times `scale`, plus `shift`, are seconds."""
    rate_hz: float
    longest_step_s: float
    """A longer step may be a gap."""


def date_scale(value: float) -> tuple[float, float] | None:
    """The factor and the shift that make Unix time of a number that is a date: one in s, ms, µs, ns or days."""
    ways = [(power, 0.0) for power in (1.0, 1e-3, 1e-6, 1e-9)] + [
        (86400.0, -86400.0 * days) for days in _DAYS_AT_1970
    ]
    return next((way for way in ways if EARLIEST_DATE < value * way[0] + way[1] < 5e9), None)


def read_clock(values: Floats, unit: str | None, rate_hz: float | None, name: str) -> Clock:
    """From the first values of a time column. `rate_hz` settles what a column of whole numbers counts."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    if (steps < 0).sum() >= (steps > 0).sum():
        raise _not_rising(name)
    forward = steps[steps > 0]
    longest = float(max(1.6 * np.median(forward), 1.3 * np.quantile(forward, 0.9)))
    step = float(steps[np.abs(steps) <= longest].mean())
    jumps_back = np.flatnonzero(steps < -2 * longest) + 1
    # Finding the gaps takes the step, and measuring the step takes a run without gaps.
    for _ in range(2):
        if step <= 0:
            raise _not_rising(name)
        breaks = [*(index for index, _ in _gaps(values, step, longest, name)), *jumps_back]
        run = max(np.split(values, sorted(breaks)), key=len)
        step = _slope(run, longest) if len(run) > 8 and run[-1] > run[0] else step
    ticks = np.flatnonzero(np.diff(run) > 0) + 1
    if len(ticks) < min(_FEW_TICKS, len(run) / 4):
        # Times cut to the second or minute are exact only in the rows where they change.
        if len(ticks) < 2:
            raise InputError(
                f"The times in {name} are too coarse to give its rate. Save them with their fractions."
            )
        step = float(np.median(np.diff(run[ticks]) / np.diff(ticks)))
        whole = np.abs(np.diff(run[ticks]) / step - np.diff(ticks)) <= 2
        step = (
            float(np.diff(run[ticks])[whole].sum() / np.diff(ticks)[whole].sum())
            if whole.any()
            else step
        )

    scale = SECONDS.get((unit or "").lower())
    shift = 0.0
    dated = date_scale(values[0]) if scale is None else None
    # A few minutes of microseconds look like a Unix time, but the rate that the user gives belies it.
    if dated and (step * dated[0] < 1.02 if dated[1] else not rate_hz or step * dated[0] < 2):
        scale, shift = dated
    if scale is None and step >= 0.99:
        if rate_hz is None:
            raise InputError(
                f"The times in {name} rise by {step:.4g}, in no stated unit. Give the sample rate, `rate_hz`."
            )
        scale = 1 / (rate_hz * step)
    scale = scale or 1.0
    if not _SHORTEST_STEP_S < step * scale < np.inf:
        raise _not_rising(name)
    measured = 1 / (step * scale)
    usual = float(f"{measured:.4g}")
    return Clock(
        scale, shift, usual if abs(usual / measured - 1) < 2e-5 else measured, longest * scale
    )


def _not_rising(name: str) -> InputError:
    return InputError(
        f"The times in {name} do not rise. Sort it oldest first, with times to a second or finer; "
        "a spreadsheet rounds a long one to 1.778E+12 unless its column is formatted as a number. "
        "If another column holds the times, name it with `time_column`; if it is a channel, with `channels`."
    )


def _slope(run: Floats, longest: float) -> float:
    """The step of the line through these times, apart from those that a stall made late."""
    rows = np.arange(len(run), dtype=np.float64)
    half = len(run) // 2
    lateness = run - run[0] - rows * np.median(run[half : 2 * half] - run[:half]) / half
    off = np.abs(lateness - np.median(lateness))
    usual = off <= max(longest, 6 * np.median(off))
    rows = rows[usual] - rows[usual].mean()
    return float((rows * (run[usual] - run[0])).sum() / (rows * rows).sum())


def counter_period(numbers: Floats) -> float | None:
    """Find after how many these row numbers start over, if they do so time and again, or once at a power of ten."""
    falls = np.flatnonzero(np.diff(numbers) < 0)
    if not len(falls):
        return None
    period = float(np.ptp(numbers)) + 1
    whole_turns = int((numbers[falls] - numbers[falls + 1] + 1 == period).sum())
    return period if whole_turns > 1 or (whole_turns and np.log10(period) % 1 == 0) else None


class Rollover:
    """Lets row numbers or a clock's ticks run on where they start over, from chunk to chunk.

    They do so after `period` or, without one, at a power of two.
    """

    def __init__(self, *, ticks: bool, period: float | None = None) -> None:
        self._period = period
        # A logger that restarts also sets its clock back, so ticks must have come close to the end of their range.
        self._reach = 1e-3 if ticks else 0.25
        self._last: float | None = None
        self._added = 0.0

    def unwrap(self, numbers: Floats) -> Floats:
        if not len(numbers):
            return numbers
        last = numbers[0] if self._last is None else self._last
        self._last = float(numbers[-1])
        falls = (np.flatnonzero(numbers[1:] < numbers[:-1]) + 1).tolist()
        if numbers[0] < last:
            falls.insert(0, 0)
        if not falls:
            return numbers + self._added if self._added else numbers
        turns = np.zeros(len(numbers))
        before = np.r_[last, numbers[:-1]][falls]
        period = self._period or 2.0 ** (8 * np.ceil(np.log2(np.maximum(before, 128) + 1) / 8))
        step = numbers[falls] + period - before
        turns[falls] = np.where(
            (step > 0) & (step < self._reach * period) & (step % 1 == 0), period, 0
        )
        added = self._added + turns.cumsum()
        self._added = float(added[-1])
        return np.asarray(numbers + added)


class GapFinder:
    """Follows a time column from chunk to chunk."""

    def __init__(self, clock: Clock, name: str) -> None:
        self._clock = clock
        self._name = name
        self._recent: Floats = np.empty(0)
        self._rows = 0
        self._mark_s = np.nan
        self._doubt_s = 0.0

    def find(self, seconds: Floats) -> list[tuple[int, int]]:
        """The rows that follow a gap, each with the number of samples lost."""
        clock = self._clock
        times = np.concatenate([self._recent, seconds])
        carried = len(self._recent)
        self._recent = times[-_NEIGHBOURS:]
        back = np.flatnonzero(np.diff(times) < -2 * clock.longest_step_s)
        if len(back):
            raise InputError(
                f"Time runs back by {times[back[0]] - times[back[0] + 1]:.6g} s at data row "
                f"{self._rows + back[0] + 2 - carried} of {self._name}. Sort the rows or split the file there; "
                "if the clocks changed for winter, save the times in UTC; if another channel's rows begin there, "
                "name the column that says so with `label_column`."
            )
        gaps = _gaps(times, 1 / clock.rate_hz, clock.longest_step_s, self._name)
        gaps = [(index - carried, lost) for index, lost in gaps if index >= carried]
        self._check_rate(seconds, gaps)
        self._rows += len(seconds)
        return gaps

    def _check_rate(self, seconds: Floats, gaps: list[tuple[int, int]]) -> None:
        """Read at the first rate, a signal at another would have all its frequencies shifted, as damage does."""
        clock = self._clock
        usual_s = _RATE_ROWS / self._clock.rate_hz
        marks = [(row, 0) for row in range(-self._rows % _RATE_ROWS, len(seconds), _RATE_ROWS)]
        for row, lost in sorted([*gaps, *marks], key=lambda event: (event[0], -event[1])):
            if lost:
                self._mark_s += lost / clock.rate_hz
                self._doubt_s += clock.longest_step_s + lost / clock.rate_hz
                continue
            span_s = seconds[row] - self._mark_s
            if abs(span_s - usual_s) > RATE_TOLERANCE * usual_s + self._doubt_s:
                raise InputError(
                    f"The sample rate of {self._name} is not steady: it is {_RATE_ROWS / max(span_s, 1e-9):.4g} Hz "
                    f"before data row {self._rows + row:,}, and {clock.rate_hz:.4g} Hz over its first part. "
                    "Split the file where the rate changes, or resample it."
                )
            self._mark_s = float(seconds[row])
            self._doubt_s = 2 * clock.longest_step_s


def _gaps(times: Floats, step: float, longest: float, name: str) -> list[tuple[int, int]]:
    suspects = (np.flatnonzero(np.diff(times) > longest) + 1).tolist()
    if not suspects:
        return []
    if np.ptp(times) > _MOST_STEPS * step:
        raise InputError(
            f"The times in {name} leap from {times.min():.6g} to {times.max():.6g}. Fix or remove those rows."
        )
    lateness = (times - times[0]) / step - np.arange(len(times))
    gaps = []
    for index in suspects:
        # After jitter, or a stall while the sensor buffered, the times catch up again; after a gap they stay late.
        reach = _NEIGHBOURS + int(min(2 * (lateness[index] - lateness[index - 1]), _RATE_ROWS))
        before = lateness[max(0, index - _NEIGHBOURS) : index]
        after = lateness[index : index + reach]
        if after.min() - before.max() > 0.3:
            gaps.append((index, max(1, round(float(after.min() - before.max())))))
    return gaps
