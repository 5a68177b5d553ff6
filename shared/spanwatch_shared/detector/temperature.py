"""The frequencies that a healthy structure should have at a temperature."""

from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import FrequencyRule


@dataclass(frozen=True)
class Expectation:
    """For some measurements. Curves have shape (measurements, series), as `FrequencyModel` orders them."""

    centre: Floats
    below: Floats
    above: Floats
    degrees_outside: Floats
    """Of the baseline's range; negative if colder."""
    season_known: Mask
    """False without a temperature, and where a baseline that may have been frozen throughout has met warmer days."""
    in_range: Mask


def expect(
    model: FrequencyModel, temperatures_c: Floats, common_ratios: Floats, rule: FrequencyRule
) -> Expectation:
    """Where a temperature is NaN, take the one in range that best explains the log ratio of all modes together."""
    count = len(temperatures_c)
    mix: Floats
    if model.range_c is None:
        mix = np.ones((count, 1))
        outside = np.zeros(count)
        known = np.zeros(count, dtype=bool)
        return Expectation(
            mix * model.centres.T, mix * model.below.T, mix * model.above.T, outside, known, ~known
        )
    (coldest, warmest) = model.range_c
    celsius = np.array(temperatures_c, dtype=float)
    if (unknown := np.isnan(celsius)).any():
        choices = np.linspace(coldest, warmest, 200)
        misses = np.interp(choices, model.knots_c, model.centres[0]) - np.nan_to_num(
            common_ratios[unknown, None]
        )
        celsius[unknown] = choices[np.abs(misses).argmin(axis=1)]
    mix = knot_weights(celsius, model.knots_c)
    outside = celsius - celsius.clip(coldest, warmest)
    first_frost = (coldest >= rule.freezing_c) & (celsius < rule.freezing_c)
    in_range = (np.abs(outside) <= rule.range_margin_c) & ~first_frost
    season_known = ~unknown & (not model.may_be_frozen)
    return Expectation(
        mix @ model.centres.T,
        mix @ model.below.T,
        mix @ model.above.T,
        outside,
        season_known,
        in_range,
    )


def knot_weights(temperatures_c: Floats, knots_c: Floats) -> Floats:
    """Shape (..., knots): each knot's part in linear interpolation, constant past the ends."""
    places = np.interp(temperatures_c, knots_c, np.arange(len(knots_c)))
    return np.asarray(np.maximum(1 - np.abs(places[..., None] - np.arange(len(knots_c))), 0))
