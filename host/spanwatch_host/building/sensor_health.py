"""Learns what the sensor hears when all is well."""

import numpy as np

from spanwatch_host.building.excerpts import Healthy
from spanwatch_host.building.tracking import RARE
from spanwatch_shared.bundle.schema import SensorModel
from spanwatch_shared.detector.sensor_health import tilt_deg

_LEAST_TILT_DEG = 0.5


def learn_sensor(healthy: Healthy, *, calibrated: bool) -> SensorModel:
    windows = list(healthy.windows(healthy.excerpts))
    offsets = [window.offset for window in windows]
    offset = np.median(offsets, axis=0)
    tilt_limit_deg = 2 * float(
        np.quantile([tilt_deg(each, offset) or 0.0 for each in offsets], 1 - RARE)
    )
    lowest, usual, highest = np.quantile(
        [window.floor for window in windows], [RARE, 0.5, 1 - RARE], axis=0
    )
    minutes = [minute for excerpt in healthy.excerpts for minute in excerpt.minutes]
    peaks = [minute.peak for minute in minutes if minute.good_share == 1] or [
        minute.peak for minute in minutes
    ]
    # A long baseline may hold a real impact or two, which are not traffic.
    loudest = np.quantile(peaks, 0.999, axis=0, method="higher")
    return SensorModel(
        lowest, highest, usual, loudest, offset, max(_LEAST_TILT_DEG, tilt_limit_deg), calibrated
    )
