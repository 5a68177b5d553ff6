"""How far a mode has moved against the others. Local damage does that; temperature moves them together."""

from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.frequencies import (
    Comparison,
    Series,
    drop_readings,
    median,
    median_of_others,
    wait_s,
)
from spanwatch_shared.detector.indicators.phrases import below_or_above, drop_in_percent, subject
from spanwatch_shared.detector.memory import Memory

NAME = "pattern"


def read(series: Series, compared: Comparison, memory: Memory, rule: Rule) -> list[Reading | None]:
    return pattern(compared, rule)


def pattern(compared: Comparison, rule: Rule) -> list[Reading | None]:
    changes = compared.changes
    limits = rule.frequency
    if changes.shape[1] < 2:
        return [None] * len(changes)
    others = median_of_others(changes)
    # Frost stiffens some modes more than others, so a gap counts only as far as its lower side has dropped.
    gaps = np.minimum(np.abs(others - changes), -np.minimum(changes, others))
    own = _swings_of_gaps(compared, others)
    uneven = np.hypot(
        limits.uneven_share * np.where(np.isnan(others), 0, others),
        limits.uneven_swing_share * compared.expected.below[:, :1],
    )
    usual = np.hypot(own, uneven)
    alarm = np.hypot(
        np.maximum(limits.pattern * compared.narrowing(rule), own / rule.watch_share), uneven
    )
    alarm = np.maximum(alarm, compared.swing_margin(rule) * compared.expected.below[:, 1:])
    shares = np.fmax(gaps / alarm, -np.inf)

    # Several modes that drop against the rest are a stronger case than one, so their limit is lower.
    worst = shares.max(axis=1, initial=1e-9)
    together = (np.where((changes < others) & (shares > 0), shares, 0) ** 4).sum(axis=1) ** 0.25
    lowering = worst / np.maximum(together, worst)

    modes = shares.argmax(axis=1)
    chosen = np.arange(len(modes)), modes
    alarm = np.maximum(alarm[chosen] * lowering, usual[chosen] / rule.watch_share**0.5)
    watch = np.maximum(rule.watch_share * alarm, (usual[chosen] + alarm) / 2)
    waits_s = [wait_s(gap, rule.quick_s, True, rule) for gap in gaps[chosen].tolist()]
    return drop_readings(NAME, gaps[chosen], watch, alarm, waits_s, modes.tolist())


def explain(reading: Reading, changes: Floats, modes_hz: Sequence[float]) -> str:
    assert reading.mode is not None
    own = below_or_above(changes[reading.mode])
    others = below_or_above(float(median(np.delete(changes, reading.mode))))
    return (
        f"{subject(reading.mode, modes_hz)} {own} its baseline and the others {others} theirs: "
        f"{drop_in_percent(reading.value)} apart (limit {drop_in_percent(reading.limit)})."
    )


def _swings_of_gaps(compared: Comparison, others: Floats) -> Floats:
    """Give each mode's own swing or, where modes are missing and the few others are the lower side, theirs if wider."""
    found = np.isfinite(compared.changes)
    if found.all():
        return compared.own_swings
    of_others = median_of_others(np.where(found, compared.own_swings, np.nan))
    is_upper_side = (compared.changes > others) & ~found.all(axis=1, keepdims=True)
    return np.where(is_upper_side, np.fmax(compared.own_swings, of_others), compared.own_swings)
