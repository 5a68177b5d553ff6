"""The detector's verdict on one minute of signal."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.extraction import Minute
from spanwatch_shared.signal.minutes import MINUTE_S, RawMinute
from spanwatch_shared.signal.quality import ABSURD
from spanwatch_shared.signal.velocity import PeakVelocity

REPORT_S = MINUTE_S


class State(StrEnum):
    WARMING_UP = "warming_up"
    HEALTHY = "healthy"
    WATCH = "watch"
    ALARM = "alarm"
    SENSOR_FAULT = "sensor_fault"
    TOO_QUIET = "too_quiet"
    OUT_OF_RANGE = "out_of_range"


@dataclass(frozen=True)
class Report:
    """Every number in a report is finite; what could not be measured is None."""

    end_s: float
    """Seconds of signal since the detector started, lost samples and pauses included."""
    time: float | None
    """Unix time of the end of the minute, if the blocks carried a time."""
    state: State
    score: float | None
    """The highest indicator's: 1 is its limit for `watch`, and 2 its limit for `alarm`."""
    rms: list[float | None]
    """Per channel, in m/s², about the mean."""
    peak: list[float | None]
    """Per channel, in m/s², about the mean."""
    good_share: float
    """The share of this minute's frames that could be used."""
    rate_hz: float
    novelty: float | None = None
    """The network's reconstruction error, over its limit for `watch`."""
    stretch: float | None = None
    """The ratio of all frequencies to the baseline's: 0.98 is a drop of 2%."""
    temperature_c: float | None = None
    frequencies_hz: list[float | None] = field(default_factory=list)
    """The model's modes, as they are now."""
    sensor_health: list[str] = field(default_factory=list)
    """Findings about the sensor: `tilt`, `moved`, `gain`, `noise_floor`, `clock`."""
    reason: str = ""
    """Why the state is not `healthy`, in an engineer's words."""
    stiffened: bool = False
    """Whether the frequencies have risen by more than temperature explains."""
    band_hz: list[float] = field(default_factory=list)
    """The two ends of the band that `error_by_band` divides."""
    error_by_band: list[int] = field(default_factory=list)
    """In `watch` and `alarm`: the percentage of the reconstruction error in each equal part of the band."""
    indicator: str = ""
    """The one that gave the score."""
    held: bool = False
    """Whether the state is `alarm` only because nothing has cleared it: this minute added no case for one."""
    amplitudes_um_s2: list[float | None] = field(default_factory=list)
    """For each of `frequencies_hz`: the RMS acceleration near it in this minute, of all channels together."""
    tilt_deg: float | None = None
    """The angle between gravity now and in the baseline, if the sensor measures gravity."""
    ppv_mm_s: float | None = None
    """Peak particle velocity: the largest velocity on any one channel."""
    ppv_hz: float | None = None
    """The strongest frequency around that peak."""
    others: dict[str, list[float]] = field(default_factory=dict)
    """The mean, the lowest and the highest of each of the source's other measurements, in its own unit."""
    over_limit: list[str] = field(default_factory=list)
    """Every indicator that is over its limit for `watch`."""
    shocks: int = 0
    """How many began in this minute."""
    shock_m_s2: float | None = None
    """The peak of the strongest, or of one from the minute before that has grown since."""
    shock_channel: str = ""
    shock_age_s: float | None = None
    """How long before the end of this minute the strongest began. None if it began in the minute before."""


def describe(minute: Minute) -> Report:
    """A minute's loudness and quality, with no verdict yet."""
    return Report(
        end_s=minute.end_s,
        time=minute.time,
        state=State.WARMING_UP,
        score=None,
        rms=rounded(minute.rms),
        peak=rounded(minute.peak),
        good_share=round(minute.good_share, 3),
        rate_hz=round(minute.rate_hz, 4),
        temperature_c=None if minute.temperature_c is None else round(minute.temperature_c, 2),
    )


def with_measurements(report: Report, minute: RawMinute, velocity: PeakVelocity | None) -> Report:
    """With what an owner watches beside the modes. None of it has a say in the verdict."""
    others = {}
    for title, values in minute.others.items():
        if len(known := values[np.abs(values) < ABSURD]):
            # A gauge's offset can be far larger than its changes.
            others[title] = [
                _to_digits(value, 6) for value in (known.mean(), known.min(), known.max())
            ]
    return replace(
        report,
        ppv_mm_s=_to_digits(1000 * velocity.m_s, 4) if velocity else None,
        ppv_hz=_to_digits(velocity.frequency_hz, 3) if velocity else None,
        others=others,
    )


def rounded(values: Floats) -> list[float | None]:
    return [_to_digits(value, 4) if math.isfinite(value) else None for value in values.tolist()]


def _to_digits(value: float, count: int) -> float:
    return float(f"{value:.{count}g}")
