"""A mode that the baseline always showed is gone, while the structure is excited and its other modes are heard."""

import math

import numpy as np

from spanwatch_shared.detector.indicators import Reading, without_alarm
from spanwatch_shared.detector.indicators.phrases import subject
from spanwatch_shared.detector.indicators.window_facts import WindowFacts

NAME = "lost_mode"


def read(facts: WindowFacts) -> Reading | None:
    """Its value is the number of modes lost. Noise takes the faintest first, so a loss counts if a fainter is heard,
    or if the mode's own peak stands far lower. Outside the main band only that counts: one day's traffic shakes a high
    mode, and another's does not.

    It raises an alarm only if the peaks stand as clear of the noise as in the baseline, and the sensor is as it was.
    """
    tracking = facts.measurement.tracking
    modes = facts.bundle.baseline.modes
    rule = facts.bundle.rule
    in_main = np.array([mode.band == 0 for mode in modes], dtype=bool)
    always_heard = np.array([mode.always_heard for mode in modes], dtype=bool)
    found = np.isfinite(tracking.ratios) & in_main
    if not in_main.any() or (tracking.covered[in_main].any() and not found.any()):
        return None
    if (displaced := np.flatnonzero(np.isfinite(tracking.displaced_hz) & (in_main | always_heard))).size:
        mode = int(displaced[0])
        drop = math.log(modes[mode].frequency_hz / tracking.displaced_hz[mode])
        wait_s = rule.quick_s if modes[mode].always_heard else rule.lasting_s
        return Reading(NAME, 2 * drop / rule.frequency.pattern, len(displaced), 1, wait_s, mode)
    lost = np.flatnonzero(in_main & always_heard & ~found & ~tracking.covered).tolist()
    if not found.any():
        # Sharp peaks that no ratio lines up with the baseline's are another structure than the one that it knew.
        lost = np.flatnonzero(in_main).tolist()
        counts = np.isnan(tracking.band_ratio)
    elif lost:
        faintest = min(mode.prominence_db for mode, heard in zip(modes, found, strict=True) if heard)
        lost.sort(key=lambda place: -modes[place].prominence_db)
        counts = modes[lost[0]].prominence_db > faintest
    else:
        return Reading(NAME, 0.0, 0, 1, rule.lasting_s)
    wait_s = rule.lasting_s if found.any() else rule.quick_s
    loss = Reading(NAME, 1.0 + len(lost), len(lost), 1, wait_s, lost[0])
    if found.any() and not counts:
        return None
    return loss if counts and facts.is_clear else without_alarm(loss)


def explain(reading: Reading, facts: WindowFacts) -> str:
    if np.isnan(facts.measurement.frequencies_hz).all():
        return "None of the baseline's modes can be found in the spectrum."
    mode = subject(reading.mode, facts.modes_hz)
    if np.isfinite(hertz := facts.measurement.tracking.displaced_hz[reading.mode]):
        return f"{mode} gone from its place, and a peak like it stands at {hertz:#.3g} Hz."
    return f"{mode} lost, while other modes are still heard."
