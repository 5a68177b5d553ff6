"""A mode that the baseline always showed is gone, while the structure is excited and its other modes are heard."""

import math

import numpy as np

from spanwatch_shared.detector.indicators import Reading, without_alarm
from spanwatch_shared.detector.indicators.phrases import subject
from spanwatch_shared.detector.indicators.window_facts import WindowFacts

NAME = "lost_mode"
_NEIGHBOURS = 2
"""If so many modes of a further band are heard, it is shaken, and the loss of even its faintest is worth a look."""


def read(facts: WindowFacts) -> Reading | None:
    """Count the modes that are lost, or find one whose peak now stands far lower.

    A loss raises an alarm only if the peaks stand as clear of the noise as they did, and the sensor is as it was.
    """
    tracking = facts.measurement.tracking
    modes = facts.bundle.baseline.modes
    rule = facts.bundle.rule
    bands = np.array([mode.band for mode in modes], dtype=int)
    in_main = bands == 0
    always_heard = np.array([mode.always_heard for mode in modes], dtype=bool)
    found = np.isfinite(tracking.ratios)
    if not in_main.any() or (tracking.covered[in_main].any() and not found[in_main].any()):
        return None
    if (
        displaced := np.flatnonzero(np.isfinite(tracking.displaced_hz) & (in_main | always_heard))
    ).size:
        mode = int(displaced[0])
        drop = math.log(modes[mode].frequency_hz / tracking.displaced_hz[mode])
        wait_s = rule.quick_s if modes[mode].always_heard else rule.lasting_s
        return Reading(NAME, 2 * drop / rule.frequency.pattern, len(displaced), 1, wait_s, mode)
    if not found[in_main].any():
        # Sharp peaks that no ratio lines up with the baseline's are another structure than the one that it knew.
        loss = _loss(np.flatnonzero(in_main).tolist(), rule.quick_s)
        return loss if np.isnan(tracking.band_ratio) and facts.is_clear else without_alarm(loss)

    lost = np.flatnonzero(always_heard & ~found & ~tracking.covered).tolist()
    lost.sort(key=lambda mode: -modes[mode].prominence_db)
    # Noise takes the faintest first, and one day's traffic shakes a band of high modes that another's does not.
    heard = [modes[mode] for mode in np.flatnonzero(found)]
    louder = [
        mode
        for mode in lost
        if any(
            each.band == modes[mode].band and each.prominence_db < modes[mode].prominence_db
            for each in heard
        )
    ]
    if louder:
        loss = _loss(louder, rule.lasting_s)
        return loss if facts.is_clear else without_alarm(loss)
    if among_heard := [
        mode for mode in lost if bands[mode] and found[bands == bands[mode]].sum() >= _NEIGHBOURS
    ]:
        return without_alarm(_loss(among_heard, rule.lasting_s))
    return None if in_main[lost].any() else Reading(NAME, 0.0, 0, 1, rule.lasting_s)


def _loss(lost: list[int], wait_s: float) -> Reading:
    return Reading(NAME, 1.0 + len(lost), len(lost), 1, wait_s, lost[0])


def explain(reading: Reading, facts: WindowFacts) -> str:
    if np.isnan(facts.measurement.frequencies_hz).all():
        return "None of the baseline's modes can be found in the spectrum."
    mode = subject(reading.mode, facts.modes_hz)
    if np.isfinite(hertz := facts.measurement.tracking.displaced_hz[reading.mode]):
        return f"{mode} gone from its place, and a peak like it stands at {hertz:#.3g} Hz."
    return f"{mode} lost, while other modes are still heard."
