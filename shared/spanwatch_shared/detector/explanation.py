"""Why a report is not healthy, in an engineer's words."""

from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.detector.decision import Verdict
from spanwatch_shared.detector.indicators import ALARM_SCORE, WATCH_SCORE
from spanwatch_shared.detector.indicators.phrases import mode_name
from spanwatch_shared.detector.indicators.registry import SERIES_INDICATORS, WINDOW_INDICATORS
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.signal.quality import Fault

_MOST_REASONS = 3


def explain_faults(faults: Ints, channels: Sequence[str] | None) -> str:
    """Names the commonest fault among frames of shape (frames, channels), and the channels that have it."""
    counts = np.bincount(faults.ravel(), minlength=len(Fault))
    if not counts[1:].any():
        return "Too little of the signal is usable."
    fault = Fault(1 + int(counts[1:].argmax()))
    columns = np.flatnonzero((faults == fault).any(axis=0)).tolist()
    names = ", ".join(
        channels[column] if channels else f"channel {column + 1}" for column in columns
    )
    return f"The signal is {fault.name.lower()} on {names}."


def explain_verdict(
    verdict: Verdict, changes: Floats, modes_hz: Sequence[float], facts: WindowFacts | None = None
) -> str:
    """Say what the indicators over their limits found: first those that call for an alarm, and the plainest of them.

    `changes` is each mode's in this measurement. `facts` is needed if it was made from a signal.
    """
    over = {
        reading.indicator: reading for reading in verdict.readings if reading.score > WATCH_SCORE
    }
    found = [
        (over[each.name], each.explain(over[each.name], changes, modes_hz))
        for each in SERIES_INDICATORS
        if each.name in over
    ]
    if facts:
        found += [
            (over[each.name], each.explain(over[each.name], facts))
            for each in WINDOW_INDICATORS
            if each.name in over
        ]
    found.sort(key=lambda each: each[0].score < ALARM_SCORE)
    sentences = [sentence for _, sentence in found[:_MOST_REASONS]]
    if verdict.held:
        sentences.append(
            "The alarm is held until what raised it has been back within its limits for a while."
        )
    return " ".join(sentences)


def explain_range(model: FrequencyModel) -> str:
    return (
        "The baseline has seen only {:.0f} to {:.0f} °C.".format(*model.range_c)
        if model.range_c
        else ""
    )


def explain_missing(facts: WindowFacts, *, changed: bool) -> str:
    """Say what could not be measured, and what spoils the rest. If the structure has `changed`, that may be why."""
    tracking = facts.measurement.tracking
    sentences = []
    if "moved" in facts.findings and not changed:
        sentences.append(
            "The mode shapes have changed as they do when a sensor is moved or turned."
        )
    if tracking.new_peaks_hz and not changed and np.isnan(tracking.displaced_hz).all():
        peaks = ", ".join(f"{hertz:#.3g}" for hertz in tracking.new_peaks_hz)
        sentences.append(f"There are new peaks at {peaks} Hz, as from a machine or another load.")
    # Modes outside the main band come and go with the traffic. One that stays away for days has its own indicator.
    in_main = np.array([mode.band == 0 for mode in facts.bundle.baseline.modes], dtype=bool)
    hidden = in_main & tracking.covered
    not_found = in_main & np.isnan(tracking.ratios) & ~tracking.covered
    for which, verb in ((hidden, "Hidden by other peaks"), (not_found, "Not found")):
        if which.any():
            names = ", the ".join(
                mode_name(facts.modes_hz[mode]) for mode in np.flatnonzero(which).tolist()
            )
            sentences.append(f"{verb}: the {names}.")
    return " ".join(sentences)
