"""Brings a released bundle's manifest up to today's schema."""

from dataclasses import asdict
from typing import Any

import numpy as np

from spanwatch_shared.bundle.frost import may_be_frozen
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.signal.features import SpectrumFeatures

_NEW_DAY_ERROR = 3.0
"""Version 1 set its threshold on the baseline's own days, unless it had a week of them."""


def migrate(model: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        return _with_frost(_from_1(model))
    return _with_frost(_from_2(model)) if version == 2 else model


def _with_frost(model: dict[str, Any]) -> dict[str, Any]:
    """Work out whether the baseline may have been frozen, from what versions 1 and 2 kept of it."""
    frequencies = model["baseline"]["frequencies"]
    knots_c = frequencies["knots_c"].tolist()
    range_c = (knots_c[0], knots_c[-1]) if len(knots_c) > 1 else None
    swing = float((frequencies["below"][0] + frequencies["above"][0]).max())
    first_time = model["origin"].get("first_time")
    times = (
        np.empty(0) if first_time is None else np.linspace(first_time, model["origin"]["last_time"])
    )
    frequencies["may_be_frozen"] = may_be_frozen(
        range_c, frequencies["days"], swing, times, Rule().frequency
    )
    return model


def _from_2(model: dict[str, Any]) -> dict[str, Any]:
    origin = model["origin"]
    untracked_hz = [*origin.get("faint_modes_hz", ()), *origin.get("higher_modes_hz", ())]
    return model | {
        "rule": _still_in_use(model["rule"], asdict(Rule())),
        "baseline": model["baseline"] | {"untracked_hz": untracked_hz},
    }


def _still_in_use(settings: dict[str, Any], today: dict[str, Any]) -> dict[str, Any]:
    """Keep the settings that today's rule has too. Those that it has gained take their defaults."""
    return {
        name: _still_in_use(value, today[name]) if isinstance(value, dict) else value
        for name, value in settings.items()
        if name in today
    }


def _from_1(model: dict[str, Any]) -> dict[str, Any]:
    spectra = model.pop("spectra")
    old = model.pop("thresholds")
    features = model["features"]
    origin = model["origin"]
    spectrum = features if spectra else _spectrum_for_waveforms(features)
    if not spectra:
        # Its floors were those of waveforms, which say nothing of a spectrum's.
        floor = model["sensor"]["usual_floor"]
        model["sensor"] |= {"lowest_floor": floor - 100, "highest_floor": floor + 100}
    spectra = spectra or _no_modes(SpectrumFeatures(**spectrum))
    curves = spectra["weather"]
    rule = Rule()
    spanned_s = (origin.get("last_time") or 0) - (origin.get("first_time") or 0)
    # Its `below` was never less than four standard errors.
    frequencies = curves | {
        "standard_errors": curves["below"].min(axis=1) / 4,
        "days": max(1.0, spanned_s / 86400),
    }
    tried = old["alarm_ratio"] is not None
    allowance = 1.0 if tried or old["window_error"] is not None else _NEW_DAY_ERROR
    return model | {
        "spectrum": spectrum,
        "baseline": {
            "reference": spectra["reference"],
            "modes": spectra["modes"],
            "frequencies": frequencies,
            "least_contrast": spectra["least_contrast"],
            "steady": spectra["tonal"],
        },
        "errors": {
            "weights": old["weights"],
            "usual_error": old["usual_error"],
            "own_days_limit": old["novelty"],
            "watch_limit": old["novelty"] * allowance,
            "alarm_limit": old["novelty"] * old["alarm_ratio"] if tried else None,
            "window_error": old["window_error"],
        },
        "rule": asdict(rule),
    }


def _spectrum_for_waveforms(features: dict[str, Any]) -> dict[str, Any]:
    """Such a model knows no modes, but a spectrum still tells a structure from noise."""
    rate_hz = features["rate_hz"]
    frame_s = min(features["window"], 512) / rate_hz
    return {
        "frame_s": frame_s,
        "low_hz": 2 / frame_s,
        "high_hz": 0.4 * rate_hz,
        "channel_count": features["channel_count"],
    }


def _no_modes(spectrum: SpectrumFeatures) -> dict[str, Any]:
    count = spectrum.channel_count
    nothing = np.zeros((1, 1), dtype=np.float32)
    return {
        "reference": np.zeros(
            (count + len(spectrum.pairs), len(spectrum.grid_hz)), dtype=np.float32
        ),
        "modes": [],
        "weather": {"knots_c": nothing[0], "centres": nothing, "below": nothing, "above": nothing},
        "least_contrast": np.zeros(count, dtype=np.float32),
        "tonal": False,
    }
