"""Learns what quiet is: the level of the rows that hold only the sensor's noise, and how long they can last."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanwatch_host.building.excerpts import Excerpt
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.minutes import MINUTE_S

_FAINT = 0.25
_WORTH_DROPPING = 0.1
"""Rows are quiet if they show the modes this faintly beside the rest, and are this share of all."""
_LONGER_QUIET = 3.0
"""Quiet may last this many times as long as it did in the baseline: two trains can be cancelled."""


def learn_quiet_level(
    excerpts: Sequence[Excerpt], spectrum: SpectrumFeatures, modes_hz: Sequence[float]
) -> float | None:
    """The level that leaves the modes standing clearest over the scatter of the rows' mean."""
    distances = np.abs(spectrum.grid_hz[:, None] - modes_hz) * spectrum.frame_s
    on = distances <= 1
    beside = (distances > 2) & (distances <= 5)
    contrast = (
        on / np.maximum(on.sum(axis=0), 1) - beside / np.maximum(beside.sum(axis=0), 1)
    ).sum(axis=1)
    minutes = [minute for excerpt in excerpts for minute in excerpt.minutes]
    levels = np.concatenate([minute.row_levels.mean(axis=1) for minute in minutes])
    if len(levels) < 2:
        return None
    heights = np.concatenate(
        [minute.rows[:, : spectrum.channel_count].sum(axis=1) @ contrast for minute in minutes]
    )
    loudest_first = np.argsort(-levels)
    heights = heights[loudest_first]
    levels = levels[loudest_first]
    count = 1 + int((np.cumsum(heights) / np.sqrt(np.arange(1, len(heights) + 1))).argmax())
    if (
        count > (1 - _WORTH_DROPPING) * len(levels)
        or heights[count:].mean() > _FAINT * heights[:count].mean()
    ):
        return None
    return float(levels[count - 1] + levels[count]) / 2


def for_short_runs(rule: Rule, unbroken_s: float, decision_s: float) -> Rule:
    """Undated recordings each start afresh, so those shorter than a window must be judged by what they hold."""
    if (share := unbroken_s / decision_s) >= 1 + MINUTE_S / decision_s:
        return rule
    window = replace(
        rule.window,
        warm_up_share=share / 2,
        least_coverage=min(rule.window.least_coverage, share / 3),
    )
    return replace(rule, window=window)


def longest_quiet_s(excerpts: Sequence[Excerpt]) -> float:
    """To allow, from excerpts that have lost their quiet rows. Pauses in recording do not count."""
    longest = run = 0
    for minute in (minute for excerpt in excerpts for minute in excerpt.minutes):
        run = 0 if len(minute.rows) else run + (minute.good_share == 1)
        longest = max(longest, run)
    return _LONGER_QUIET * 60.0 * longest
