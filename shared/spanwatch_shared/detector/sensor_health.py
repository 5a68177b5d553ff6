"""Whether the sensor still hears what it heard when the baseline was recorded."""

import math

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.measuring_rule import SensorRule
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.signal.units import DECIBELS, GRAVITY


def noise_contrast(row_count: int, rule: SensorRule) -> float:
    """The most contrast that pure noise shows in a window of so many rows."""
    return rule.noise_contrast / math.sqrt(row_count)


def featureless(measurement: Measurement, bundle: Bundle) -> Mask:
    """The channels whose spectrum shows no structure."""
    limit = np.maximum(
        bundle.baseline.least_contrast / 3,
        noise_contrast(measurement.window.row_count, bundle.rule.sensor),
    )
    return np.asarray(measurement.tracking.contrast < limit)


def blurred(measurement: Measurement, bundle: Bundle) -> Mask:
    """The channels whose peaks stand less far over the noise than they ever did in the baseline."""
    least = bundle.rule.watch_share * bundle.baseline.least_contrast
    return np.asarray(
        measurement.tracking.contrast
        < np.maximum(least, noise_contrast(measurement.window.row_count, bundle.rule.sensor))
    )


def dead_channels(measurement: Measurement, bundle: Bundle) -> Mask:
    """Channels that always showed the structure, and now hold only noise while others still show it."""
    blank = featureless(measurement, bundle)
    rule = bundle.rule.sensor
    if blank.all() or not blank.any() or measurement.tracking.swapped:
        return np.zeros_like(blank)
    change = measurement.window.floor - bundle.sensor.usual_floor
    lively = bundle.baseline.least_contrast > 2 * noise_contrast(measurement.window.row_count, rule)
    # A noisier channel is blank too, but then it has grown louder beside the others.
    fell = change - change[~blank].min()
    return np.asarray(blank & ((lively & (fell < 0)) | (fell * DECIBELS < -rule.dead_db)))


def tilt_deg(offset: Floats, healthy_offset: Floats) -> float | None:
    """The angle between two mean accelerations, if both hold gravity."""
    lengths = math.hypot(*offset), math.hypot(*healthy_offset)
    if not min(lengths) >= GRAVITY / 2:
        return None
    return math.degrees(
        math.acos(min(1.0, max(-1.0, float(offset @ healthy_offset) / math.prod(lengths))))
    )


def findings(measurement: Measurement, bundle: Bundle, turns_deg: Floats) -> list[str]:
    window = measurement.window
    sensor = bundle.sensor
    rule = bundle.rule.sensor
    found = set()
    offset = window.offset
    tilt = tilt_deg(offset, sensor.offset) if sensor.calibrated else None
    if tilt is not None:
        if tilt > sensor.tilt_limit_deg:
            found.add("tilt")
        elif abs(math.hypot(*offset) / math.hypot(*sensor.offset) - 1) > rule.gain_margin:
            found.add("gain")
    louder = (window.floor - sensor.highest_floor) * DECIBELS > rule.floor_margin_db
    quieter = (sensor.lowest_floor - window.floor) * DECIBELS > rule.floor_margin_db
    # Gain moves the peaks with the floor; noise, or a quiet night, leaves them standing lower over it.
    faint = blurred(measurement, bundle)
    if (louder & faint).any():
        found.add("noise_floor")
    elif measurement.tracking.swapped or (turns_deg > rule.moved_deg).any():
        found.add("moved")
    if (
        ((louder | quieter) & ~faint).any()
        and not found & {"noise_floor"}
        and not measurement.tracking.swapped
    ):
        found.add("gain")
    return sorted(found)
