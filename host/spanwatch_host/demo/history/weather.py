"""The simulated site's temperature and traffic, and a baseline that has seen a year of them."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.building.temperature import fit_frequencies
from spanwatch_host.demo.bridge import MILD_C
from spanwatch_host.demo.history.minutes import MINUTES, Minutes
from spanwatch_host.demo.history.story import HOUR_S
from spanwatch_host.simulation import climate
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle, decode_bundle
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.indicators.frequencies import median

_MILD_SPELL_S = 4 * DAY_S
_BASELINE_S = 365 * DAY_S
_BASELINE_STEP_S = 2 * HOUR_S
_WANDER = 0.001
"""How far all frequencies stray from day to day, for reasons that no thermometer shows."""
_FIRST_SATURDAY = 2
"""In days since 1970."""


def temperatures_c(times: Floats, end: float) -> Floats:
    """Follow the climate, but ease to `MILD_C` over the days before `end`, so that live nodes can go on from there."""
    hours = np.arange(times[0], times[-1] + HOUR_S, HOUR_S)
    usual = np.interp(times, hours, [climate.temperature_c(hour) for hour in hours.tolist()])
    mild_share = np.clip(1 - (end - times) / _MILD_SPELL_S, 0, 1)
    return np.asarray(usual + mild_share**2 * (MILD_C - usual))


def frequency_factors(times: Floats, celsius: Floats, bundle: Bundle) -> Floats:
    """Give what the weather does to each mode of a model, shape (times, modes)."""
    grid_c = np.arange(-30.0, 51.0)
    # By frequency, so that nodes agree on a mode that they share.
    kinds = [round(mode.frequency_hz / 3) for mode in bundle.baseline.modes]
    curves = [[climate.frequency_factor(each, kind) for each in grid_c] for kind in kinds]
    wander = 1 + _WANDER * np.sin(times / (0.9 * DAY_S)) * np.sin(times / (2.3 * DAY_S))
    return np.column_stack([np.interp(celsius, grid_c, curve) * wander for curve in curves])


def traffic(times: Floats, end: float) -> Floats:
    """Give a factor on all amplitudes: low by night and at weekends, and 1 at `end`."""
    moments = np.append(times, end)
    is_weekend = (moments // DAY_S - _FIRST_SATURDAY) % 7 < 2
    level = (1 - 0.45 * np.cos(2 * np.pi * (moments / DAY_S - 0.08))) * np.where(
        is_weekend, 0.75, 1
    )
    return np.asarray(level[:-1] / level[-1])


def with_seasons(
    bundle: Bundle, node: str, minutes: Minutes, until: float, rng: Generator
) -> Bundle:
    """Give `node` a model whose frequencies are fitted to the simulated year before `until`."""
    times = np.arange(until - _BASELINE_S, until, _BASELINE_STEP_S)
    celsius = temperatures_c(times, np.inf)
    hertz = minutes.frequencies_hz[rng.integers(MINUTES, size=len(times))] * frequency_factors(
        times, celsius, bundle
    )
    ratios = np.log(hertz / [mode.frequency_hz for mode in bundle.baseline.modes])
    errors = bundle.baseline.frequencies.standard_errors
    fitted = fit_frequencies(
        np.column_stack([median(ratios), ratios]), celsius, times, errors, bundle.rule
    )
    seasoned = replace(bundle, node=node, baseline=replace(bundle.baseline, frequencies=fitted))
    return decode_bundle(seasoned.encoded, f"The model of {node}")
