"""Every setting of the rule that turns measurements into a state. A bundle carries its own copy.

A change of frequency is the logarithm of a ratio, so 0.02 is 2% to within rounding.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

from spanwatch_shared.bundle.measuring_rule import SensorRule, TrackingRule, WindowRule
from spanwatch_shared.errors import InputError

Frost: TypeAlias = Literal["auto", "possible", "none"]


@dataclass(frozen=True, kw_only=True)
class FrequencyRule:
    sudden_drop: float = 0.02
    sudden_drop_of_one: float = 0.04
    """Within minutes: of all modes together, and of one alone."""
    fastest_drift_per_hour: float = 0.05
    """What a thaw can do while nothing is measured."""
    sudden_reference_s: float = 1200.0
    pattern: float = 0.04
    """How far a new day can move one mode against the others."""
    uneven_share: float = 0.2
    """Temperature moves modes together, to within this share of the movement."""
    uneven_swing_share: float = 0.7
    """A baseline whose modes swing together has met ice, which melts unevenly: by this share of the swing."""
    common_drop: float = 0.025
    """What a new day can do to all modes, at a temperature that the baseline saw."""
    drop_per_degree_warmer: float = 0.0025
    drop_per_degree_colder: float = 0.001
    """More is allowed for each °C outside the baseline's range. Heat softens concrete, and asphalt more."""
    season_drop: float = 0.042
    """What a season can do to all modes, where there is no thermometer and the baseline has not shown it."""
    unseen_swing: float = 3.0
    """With a thermometer, it can do so many times what that left unexplained in the baseline, up to as much."""
    thaw_drop: float = 0.12
    """What a thaw can do, if the baseline was frozen."""
    frost: Frost = "auto"
    """The user's word on whether it may have been. `auto` goes by its temperatures, or else its dates and swings."""
    freezing_c: float = 1.0
    thawed_c: float = 12.0
    """A baseline that met frost, and no day as warm as this, may have been frozen throughout."""
    range_margin_c: float = 2.0
    """This far outside the baseline's temperatures, the state is `out_of_range`."""
    mature_days: float = 300.0
    mature_share: float = 0.75
    """Over so many days of baseline, what a new day is allowed narrows to this share."""
    sigmas: float = 4.0
    """No limit is narrower than so many standard errors of the measurement."""
    swing_margin: float = 2.0
    """Nor is a mature baseline's limit for `alarm` under so many times its own swings, which some year will pass."""
    grave_drop: float = 0.08
    """No traffic lowers a frequency by as much, so an alarm need not wait for it to clear."""
    stiffening: float = 0.02
    """A rise past the baseline's own that is reported."""
    most_discount: float = 3.0
    """For each such rise, up to so many, the network is allowed its usual error once more."""


@dataclass(frozen=True, kw_only=True)
class SlowRule:
    days: int = 5
    least_days: int = 3
    oldest_days: int = 21
    """It takes the median of the latest `days` that could be judged. It needs the least, none older than this."""
    sample_s: float = 900.0
    """Between the measurements that a day's median is taken of."""
    frozen_c: float = 2.0
    """A day is not judged if it, or the days before, were colder. Ice stiffens a structure by its own laws."""
    block_days: int = 21
    """Limits are learnt on blocks of so many days that are left out of the fit, since weather lasts for weeks."""
    sigmas: float = 3.75
    over_worst: float = 1.1
    """The limit for `watch` is so many standard deviations of those blocks, and this far over their worst."""
    least_change: float = 0.0025
    """No limit is narrower. Ageing and a new surface do as much."""
    first_days: float = 28.0
    mature_days: float = 90.0
    """Between these lengths of baseline, limits pass from the constants to the learnt ones."""
    season_reach_days: float = 30.0
    temperature_reach_c: float = 5.0
    """This far from every date, or temperature, of the baseline, they have passed back."""
    temperature_share: float = 0.7
    """How far a known temperature stands for a season that the baseline has not seen."""
    absence_margin: float = 2.0
    """A mode may be absent this many times as long as it ever was in the baseline."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    window: WindowRule = field(default_factory=WindowRule)
    tracking: TrackingRule = field(default_factory=TrackingRule)
    frequency: FrequencyRule = field(default_factory=FrequencyRule)
    slow: SlowRule = field(default_factory=SlowRule)
    sensor: SensorRule = field(default_factory=SensorRule)
    watch_share: float = 0.8
    """Of an indicator's limit for `alarm`, where it has no limit of its own for `watch`."""
    least_turn_deg: float = 3.0
    """A mode's shape may turn this far on a new day."""
    quick_s: float = 300.0
    lasting_s: float = 1200.0
    """How long an indicator stays over its limit before an alarm: the longer time if a traffic jam could move it."""
    slip_s: float = 60.0
    """The least time for one mode alone: how long a tracker may take another peak for it."""
    least_measurements: int = 3
    calm_measurements: int = 10
    """An alarm ends once all that raised it has been measured so many times, with nothing in `watch`."""

    def with_frost(self, frost: Frost) -> "Rule":
        """Take the user's word on whether the baseline may have been frozen."""
        if frost not in get_args(Frost):
            raise InputError(f"`frost` is {frost!r}; it must be auto, possible or none.")
        return replace(self, frequency=replace(self.frequency, frost=frost))

    @property
    def sound(self) -> bool:
        """Whether a detector can run by it, in bounded memory."""
        tracking = self.tracking
        parts = (self, self.window, tracking, self.frequency, self.slow, self.sensor)
        numbers = [
            value
            for part in parts
            for value in vars(part).values()
            if isinstance(value, int | float)
        ]
        ratios = 0.2 <= tracking.lowest_ratio <= 0.9 and 1.1 <= tracking.highest_ratio <= 2
        return (
            min(numbers) > 0
            and max(numbers) < 1e9
            and ratios
            and 0.02 <= tracking.mode_reach <= 1
            and self.watch_share < 1
            and self.slow.first_days < self.slow.mature_days
            and self.slow.sample_s >= 60
            and self.slow.oldest_days <= 366
        )
