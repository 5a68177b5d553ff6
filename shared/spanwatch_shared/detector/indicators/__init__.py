"""An indicator measures one thing against its limits, or says that it cannot. `registry` lists them all."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_shared.arrays import Floats

WATCH_SCORE = 1.0
ALARM_SCORE = 2.0
_FADING = 4.0
"""It sets how scores under 1 rank, and no state."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What one indicator measured. One that cannot measure gives no reading."""

    indicator: str
    score: float
    """1 at its limit for `watch`, and 2 at its limit for `alarm`."""
    value: float
    limit: float
    """In the value's unit: the limit for `alarm` once that is passed, and until then the one for `watch`."""
    wait_s: float
    """How long the score must stay over 2 for an alarm."""
    mode: int | None = None
    """The mode that it concerns most."""


def to_score(value: Floats | float, watch: Floats | float, alarm: Floats | float) -> Floats:
    """Give 1 and 2 at the limits, and a score in proportion to the value past them. Under them it fades."""
    fading = np.exp(_FADING * (np.minimum(value / watch, 1) - 1))
    between = 1 + (value - watch) / (alarm - watch)
    return np.asarray(
        np.where(value <= watch, fading, np.where(value <= alarm, between, 2 * value / alarm))
    )


def reading(
    indicator: str, value: float, watch: float, alarm: float, wait_s: float, mode: int | None = None
) -> Reading | None:
    """Score one value against its two limits. A value that is not finite gives no reading."""
    if not math.isfinite(value):
        return None
    if value <= watch:  # The usual case, for which NumPy would take ten times as long.
        return Reading(
            indicator, math.exp(_FADING * (value / watch - 1)), value, watch, wait_s, mode
        )
    score = float(to_score(value, watch, alarm))
    return Reading(indicator, score, value, alarm if score >= ALARM_SCORE else watch, wait_s, mode)


def without_alarm(found: Reading | None) -> Reading | None:
    """Keep the score of a reading that something harmless could explain in the lower half of `watch`."""
    if found is None or found.score <= WATCH_SCORE:
        return found
    return replace(found, score=1.5 - 0.5 / found.score)
