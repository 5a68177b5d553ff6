"""All frequencies against those expected at this temperature."""

from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.frequencies import (
    LEAST_FOR_MEDIAN,
    Comparison,
    Series,
    drop_readings,
    median,
    wait_s,
)
from spanwatch_shared.detector.indicators.phrases import drop_in_percent, subject
from spanwatch_shared.detector.memory import Memory

NAME = "common_drop"


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    return common_drop(compared, rule)


def common_drop(compared: Comparison, rule: Rule) -> list[Reading | None]:
    watch, alarm = common_drop_limits(compared, rule)
    drops = -compared.common_change
    found = np.isfinite(compared.changes)
    counts = found.sum(axis=1)
    lone_modes = [row.index(True) if sum(row) == 1 else None for row in found.tolist()]
    waits_s = [
        wait_s(drop, rule.lasting_s, count < LEAST_FOR_MEDIAN, rule)
        for drop, count in zip(drops.tolist(), counts.tolist(), strict=True)
    ]
    return drop_readings(NAME, drops, watch, alarm, waits_s, lone_modes)


def common_drop_limits(
    compared: Comparison, rule: Rule, *, allow_for_thaw: bool = True
) -> tuple[Floats, Floats]:
    """Give the limits for `watch` and for `alarm`. The second is wider by what an unseen season or thaw could do."""
    limits = rule.frequency
    expected = compared.expected
    usual = np.hypot(
        np.maximum(expected.below[:, 0], compared.errors[:, 0]), _swing_of_few(compared)
    )
    alarm = np.hypot(limits.common_drop * compared.narrowing(rule), usual)
    alarm = np.maximum(alarm, compared.swing_margin(rule) * expected.below[:, 0])
    watch = np.maximum(rule.watch_share * alarm, (usual + alarm) / 2)

    season = np.hypot(limits.season_drop * compared.unseen_share**0.5, usual)
    # Where the baseline swung more than its thermometer and chance explain, the days that it has not seen will too.
    unexplained = np.sqrt(np.maximum(expected.below[:, 0] ** 2 - compared.errors[:, 0] ** 2, 0))
    alarm = np.maximum(
        alarm,
        np.minimum(
            np.hypot(alarm, limits.unseen_swing * compared.unseen_share * unexplained), season
        ),
    )
    if allow_for_thaw and compared.model.may_be_frozen:
        season = np.maximum(season, limits.thaw_drop * compared.unseen_share)
    alarm = np.where(expected.season_known, alarm, np.maximum(alarm, season))

    outside = np.maximum(
        limits.drop_per_degree_warmer * expected.degrees_outside,
        -limits.drop_per_degree_colder * expected.degrees_outside,
    )
    return watch + outside, alarm + outside


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    drop = drop_in_percent(reading.value)
    return f"{subject(reading.mode, modes_hz)} {drop} below the baseline (limit {drop_in_percent(reading.limit)})."


def _swing_of_few(compared: Comparison) -> Floats | float:
    """Say how much further the median can stray where it is that of only some of the modes."""
    found = np.isfinite(compared.changes)
    if found.all():
        return 0.0
    counts = np.maximum(found.sum(axis=1), 1)
    swings = np.nan_to_num(median(np.where(found, compared.own_swings, np.nan)))
    return np.asarray(swings * np.sqrt(1 / counts - 1 / found.shape[1]))
