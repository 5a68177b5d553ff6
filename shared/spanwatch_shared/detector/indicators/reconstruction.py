"""The network's reconstruction error, once the common frequency ratio is undone. It sees what no one thought of."""

import math
from dataclasses import replace

import numpy as np

from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.bundle.schema import ErrorModel
from spanwatch_shared.detector.indicators import Reading, reading, without_alarm
from spanwatch_shared.detector.indicators.phrases import channel_names
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.detector.residuals import Residual

NAME = "reconstruction"
_LEVEL = 0.7
_LEVEL_FROM = 0.75
"""These set how scores under 1 rank, and no state."""


def read(facts: WindowFacts) -> Reading | None:
    bundle = facts.bundle
    measurement = facts.measurement
    error = relative_error(facts.residual, measurement, bundle.errors, bundle.rule)
    is_reliable = error > bundle.errors.watch_limit and _is_reliable(facts)
    found = reconstruction(error, bundle.errors, bundle.rule, is_reliable=is_reliable)
    if found and found.score > 1 and (measurement.window.floor < bundle.sensor.lowest_floor).all():
        return None  # On a quieter night than the baseline knew, the sensor's own noise reshapes the spectrum.
    return found


def _is_reliable(facts: WindowFacts) -> bool:
    compared = facts.measurement.comparison
    # Storms and crowds change a spectrum too, but they leave its modes as they were.
    is_supported = not facts.bundle.baseline.modes or bool(
        facts.pattern and facts.pattern.score > 1
    )
    is_usual_day = bool(compared.expected.in_range[0] and not compared.stiffening[0] > 0)
    return (
        facts.is_clear
        and is_supported
        and is_usual_day
        and not facts.measurement.tracking.new_peaks_hz
    )


def explain(reading: Reading, facts: WindowFacts) -> str:
    found = f"The signal differs from the baseline {reading.value:.1f} times as much as usual"
    shares = facts.residual.shares(facts.bundle.errors)
    if not shares.size:
        return f"{found}."
    spectrum = facts.bundle.spectrum
    names = channel_names(facts.bundle.channels)
    curves = [
        *names,
        *(
            f"the coherence of {names[first]} and {names[second]}"
            for first, second in spectrum.pairs
        ),
    ]
    curve, part = np.unravel_index(np.fmax(shares, 0).argmax(), shares.shape)
    edges_hz = np.linspace(spectrum.low_hz, spectrum.high_hz, shares.shape[1] + 1)
    return f"{found}, most in {curves[curve]} at {edges_hz[part]:.3g}-{edges_hz[part + 1]:.3g} Hz."


def reconstruction(
    value: float, model: ErrorModel, rule: Rule, *, is_reliable: bool
) -> Reading | None:
    """A new load, noise or a first frost reconstruct as badly as damage, so it needs to be told if it `is_reliable`."""
    alarm = model.alarm_limit or 2 * model.watch_limit
    found = reading(NAME, value, model.watch_limit, alarm, rule.lasting_s)
    if found and found.score < 1:
        # Near the most that the baseline's own days showed, a new day and damage look alike, so the score levels off.
        own_days = _LEVEL * min(value / (_LEVEL_FROM * model.own_days_limit), 1)
        return replace(found, score=max(found.score, own_days))
    return found if is_reliable and model.alarm_limit else without_alarm(found)


def relative_error(
    residual: Residual, measurement: Measurement, model: ErrorModel, rule: Rule
) -> float:
    """In units of the usual error. Cold stiffens modes unevenly, so undoing a rise leaves error that does not count."""
    if not len(residual.values):
        return math.nan
    rise = float(np.fmax(measurement.comparison.common_change[0], 0))
    return (
        residual.error(model)
        / model.usual_error
        / (1 + min(rise / rule.frequency.stiffening, rule.frequency.most_discount))
    )
