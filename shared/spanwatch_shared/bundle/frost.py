"""Whether ice may have stiffened a structure throughout its baseline, so that a thaw would look like damage."""

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.rule import FrequencyRule
from spanwatch_shared.calendar_units import DAY_S, YEAR_DAYS

_WINTER_BEGINS = 334
_WINTER_DAYS = 105
"""From December to the middle of March, where most bridges that freeze stand. Elsewhere the swings must tell."""
_THAWED_SHARE = 0.05
"""A baseline has seen the structure thawed if this share of it lies outside the winter."""


def may_be_frozen(
    range_c: tuple[float, float] | None,
    days: float,
    swing: float,
    times: Floats,
    rule: FrequencyRule,
) -> bool:
    """Go by the user's word, or else by the thermometer, or else by the swings and dates.

    `days` is the baseline's length, and `swing` how far its modes moved together, beyond chance. `times` are the Unix
    times of its measurements, or empty if it is undated.
    """
    if rule.frost != "auto":
        return rule.frost == "possible" and days < YEAR_DAYS / 2
    if range_c:
        # Ice melts more slowly than the air warms, so a mild day or two does not show that it had thawed.
        return range_c[0] < rule.freezing_c and range_c[1] < rule.thawed_c
    if days > _WINTER_DAYS:
        return False
    # Ice that comes and goes moves all modes by more than a new day can.
    if swing > rule.common_drop:
        return True
    days_into_winter = (times / DAY_S - _WINTER_BEGINS) % YEAR_DAYS
    return len(times) > 0 and bool(np.mean(days_into_winter > _WINTER_DAYS) < _THAWED_SHARE)
