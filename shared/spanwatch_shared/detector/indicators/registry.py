"""Every indicator, with its fitting and its explanation. A new one is a module beside this, and an entry here.

Each list is in the order of plainness, in which a report gives its reasons.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import (
    Reading,
    absent_mode,
    common_drop,
    drop_or_thaw,
    lost_mode,
    pattern,
    reconstruction,
    shape,
    slow_change,
    sudden_change,
)
from spanwatch_shared.detector.indicators.frequencies import Comparison, Series
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.detector.memory import Memory

Explain: TypeAlias = Callable[[Reading, Floats, Sequence[float]], str]
"""Puts a reading in words, given each mode's change in its measurement and each mode's frequency in the baseline."""
Fit: TypeAlias = Callable[[Series, FrequencyModel, Rule], FrequencyModel]
"""Adds to a model what this indicator learns from the baseline's series."""


@dataclass(frozen=True)
class FrequencyIndicator:
    """Reads each measurement's frequencies, so it serves a table as it does a node."""

    name: str
    read: Callable[[Series, Comparison, Memory, Rule], list[Reading | None]]
    explain: Explain
    fit: Fit | None = None


@dataclass(frozen=True)
class DailyIndicator:
    """Reads the days that have ended, once, given the first measurements of a new one. It serves both too."""

    name: str
    read: Callable[[Series, Memory, FrequencyModel, Rule], Reading | None]
    explain: Explain
    fit: Fit | None = None


@dataclass(frozen=True)
class WindowIndicator:
    """Reads a window's spectra, so it needs the signal."""

    name: str
    read: Callable[[WindowFacts], Reading | None]
    explain: Callable[[Reading, WindowFacts], str]


FREQUENCY_INDICATORS = (
    FrequencyIndicator(common_drop.NAME, common_drop.read, common_drop.explain),
    FrequencyIndicator(
        drop_or_thaw.NAME, drop_or_thaw.read, drop_or_thaw.explain, drop_or_thaw.fit
    ),
    FrequencyIndicator(pattern.NAME, pattern.read, pattern.explain),
    FrequencyIndicator(sudden_change.NAME, sudden_change.read, sudden_change.explain),
)
DAILY_INDICATORS = (
    DailyIndicator(slow_change.NAME, slow_change.read, slow_change.explain, slow_change.fit),
    DailyIndicator(absent_mode.NAME, absent_mode.read, absent_mode.explain, absent_mode.fit),
)
WINDOW_INDICATORS = (
    WindowIndicator(lost_mode.NAME, lost_mode.read, lost_mode.explain),
    WindowIndicator(shape.NAME, shape.read, shape.explain),
    WindowIndicator(reconstruction.NAME, reconstruction.read, reconstruction.explain),
)
SERIES_INDICATORS: tuple[FrequencyIndicator | DailyIndicator, ...] = (
    *FREQUENCY_INDICATORS,
    *DAILY_INDICATORS,
)
