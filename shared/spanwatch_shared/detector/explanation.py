"""Why a report is not healthy, in an engineer's words."""

import math
from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.decision import Verdict
from spanwatch_shared.detector.indicators import Indicator
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.signal.quality import Fault


def channel_names(channels: Sequence[str]) -> list[str]:
    return [f"channel {name}" if name.isdecimal() else name for name in channels]


def explain_faults(faults: Ints, channels: Sequence[str] | None) -> str:
    """Names the commonest fault among frames of shape (frames, channels), and the channels that have it."""
    counts = np.bincount(faults.ravel(), minlength=len(Fault))
    if not counts[1:].any():
        return "Too little of the signal is usable."
    fault = Fault(1 + int(counts[1:].argmax()))
    columns = np.flatnonzero((faults == fault).any(axis=0)).tolist()
    names = ", ".join(channels[column] if channels else f"channel {column + 1}" for column in columns)
    return f"The signal is {fault.name.lower()} on {names}."


def explain_verdict(verdict: Verdict, measurement: Measurement, bundle: Bundle, shares: Floats) -> str:
    """What the deciding indicator found, by how much, and against what limit."""
    held = "The alarm is held until every mode has been back within its limits for a while." * verdict.held
    reading = verdict.deciding
    if reading.score <= 1:
        return held
    subject = "All frequencies are" if reading.mode is None else f"The {_mode_name(bundle, reading.mode)} is"
    drop, limit = _percent(reading.value), f"(limit {_percent(reading.limit)})"
    match reading.indicator:
        case Indicator.SUDDEN_CHANGE:
            found = f"{subject} {drop} lower after a sudden change {limit}."
        case Indicator.COMMON_DROP:
            found = f"{subject} {drop} below the baseline {limit}."
        case Indicator.PATTERN:
            changes = measurement.comparison.changes[0]
            own, others = changes[reading.mode], median(np.delete(changes, reading.mode or 0))
            found = f"{subject} {_off(own)} its baseline and the others {_off(others)} theirs: {drop} apart {limit}."
        case Indicator.LOST_MODE if np.isnan(measurement.frequencies_hz).all():
            found = "None of the baseline's modes can be found in the spectrum."
        case Indicator.LOST_MODE if np.isfinite(hertz := measurement.tracking.displaced_hz[reading.mode]):
            found = f"{subject} gone from its place, and a peak like it stands at {hertz:#.3g} Hz."
        case Indicator.LOST_MODE:
            found = f"{subject} lost, while other modes are still heard."
        case Indicator.SHAPE:
            found = f"{subject} {reading.value:.1f}° away from its baseline shape (limit {reading.limit:.1f}°)."
        case _:
            found = f"The signal differs from the baseline {reading.value:.1f} times as much as usual"
            found += f"{_where(shares, bundle)}."
    return f"{found} {held}".strip()


def explain_missing(measurement: Measurement, bundle: Bundle, findings: Sequence[str], *, changed: bool) -> str:
    """What could not be measured, and what spoils the rest. If the structure has `changed`, that may be the cause."""
    tracking, parts = measurement.tracking, []
    if "moved" in findings and not changed:
        parts.append("The mode shapes have changed as they do when a sensor is moved or turned.")
    if tracking.new_peaks_hz and np.isnan(tracking.displaced_hz).all():
        peaks = ", ".join(f"{hertz:#.3g}" for hertz in tracking.new_peaks_hz)
        cause = "" if changed else ", as from a machine or another load"
        parts.append(f"There are new peaks at {peaks} Hz{cause}.")
    for which, verb in (
        (tracking.covered, "Hidden by other peaks"),
        (np.isnan(tracking.ratios) & ~tracking.covered, "Not found"),
    ):
        if which.any():
            parts.append(
                f"{verb}: the {', the '.join(_mode_name(bundle, mode) for mode in np.flatnonzero(which).tolist())}."
            )
    return " ".join(parts)


def _mode_name(bundle: Bundle, mode: int) -> str:
    return f"{bundle.baseline.modes[mode].frequency_hz:#.3g} Hz mode"


def _percent(drop: float) -> str:
    return f"{-math.expm1(-drop):.1%}"


def _off(change: Floats) -> str:
    return f"{abs(math.expm1(change)):.1%} {'below' if change < 0 else 'above'}"


def _where(shares: Floats, bundle: Bundle) -> str:
    if not shares.size:
        return ""
    spectrum, names = bundle.spectrum, channel_names(bundle.channels)
    curves = [*names, *(f"the coherence of {names[first]} and {names[second]}" for first, second in spectrum.pairs)]
    curve, part = np.unravel_index(shares.argmax(), shares.shape)
    edges_hz = np.linspace(spectrum.low_hz, spectrum.high_hz, shares.shape[1] + 1)
    return f", most in {curves[curve]} at {edges_hz[part]:.3g}-{edges_hz[part + 1]:.3g} Hz"
