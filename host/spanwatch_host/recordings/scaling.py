"""The unit of each channel, from the file and the user's options, and the factor that makes m/s² of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from spanwatch_host.recordings.columns import is_raw_unit
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.plausibility import MOST_STEADY_G, steady_levels
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS, known_unit, metres_per_s2

log = logging.getLogger(__name__)

_COARSEST_COUNT = metres_per_s2("mg")
"""A `unit` up to this can be the size of one count. No converter's step is as coarse as 1 g or 1 m/s²."""


@dataclass(frozen=True)
class Scaling:
    units: list[str]
    factors: Floats
    """Stored values times these are m/s². With no sensitivity, raw readings stay as they are."""


def find_scaling(
    contents: Contents,
    signals: Sequence[int],
    first_samples: Floats,
    options: ReadOptions,
    name: str,
    *,
    lacks_rate: bool,
) -> Scaling:
    """Settle the unit of the columns at `signals`, and check it against their first samples.

    With `lacks_rate`, a request for the unit asks for the sample rate too, which saves the user a second try.
    """
    columns = [contents.columns[place] for place in signals]
    given_sensitivities = _given_sensitivities(options, len(signals), name)
    stated_sensitivities = np.array([column.sensitivity for column in columns])
    levels = steady_levels(first_samples) / stated_sensitivities

    spellings = [column.unit or column.shared_unit or contents.unit or "" for column in columns]
    steady_g = _steady_g(levels, spellings)
    if steady_g > MOST_STEADY_G:
        # The file's own unit cannot be right, as when it has a scale beside it, so the user may overrule it.
        if not _overrules(options, spellings):
            raise InputError(
                f"In the unit that {name} states, a channel rests at {steady_g:,.0f} g, where gravity gives 1 g. "
                "Give the true `unit`, with `sensitivity` if the numbers are scaled, or `unit='counts'`."
            )
        spellings = [""] * len(signals)

    units = []
    for spelling in spellings:
        unit = _unit_of(spelling, options, name) or contents.usual_unit
        if not unit:
            raise _no_unit(spelling, name, lacks_rate=lacks_rate)
        units.append(unit)

    if _steady_g(levels / given_sensitivities, units) > MOST_STEADY_G:
        _warn_once(
            f"In the unit that was given, a channel rests at over {MOST_STEADY_G:g} g, so RMS and noise "
            "figures are wrong. Check the unit and the sensitivity."
        )
    sizes = np.array([metres_per_s2(unit) if known_unit(unit) else 1.0 for unit in units])
    return Scaling(units, sizes / given_sensitivities / stated_sensitivities)


def _given_sensitivities(options: ReadOptions, channels: int, name: str) -> Floats:
    sensitivities = np.ravel(1.0 if options.sensitivity is None else options.sensitivity)
    if len(sensitivities) not in (1, channels):
        raise InputError(
            f"{name} has {channels} channels, but `sensitivity` has {len(sensitivities)} numbers."
        )
    return sensitivities


def _overrules(options: ReadOptions, spellings: Sequence[str]) -> bool:
    """Tell whether the user gives a sensitivity, or another unit than the file's."""
    if options.sensitivity is not None:
        return True
    if not options.unit:
        return False
    given = known_unit(options.unit)
    return given is None or given not in map(known_unit, spellings)


def _unit_of(spelling: str, options: ReadOptions, name: str) -> str | None:
    """Choose between the unit that the file spells for a channel and the one that the user gives."""
    given = options.unit
    if stated := known_unit(spelling):
        if options.sensitivity is not None:
            raise InputError(f"{name} says that it is in {stated}. Leave `sensitivity` out.")
        if given and (given == COUNTS or metres_per_s2(given) != metres_per_s2(stated)):
            raise InputError(
                f"{name} says that it is in {stated}, but `unit` is {given}. Leave it out."
            )
        return stated
    if is_raw_unit(spelling) and options.sensitivity is None:
        return _unit_of_raw_readings(spelling, given)
    return given


def _unit_of_raw_readings(spelling: str, given: str | None) -> str:
    """Keep volts and counts as they are, unless the given unit can be the size of one count."""
    if not given or given == COUNTS:
        return spelling
    if spelling.lower() in (COUNTS, "lsb") and metres_per_s2(given) <= _COARSEST_COUNT:
        return given
    _warn_once(
        f"Readings in {spelling} stay so, whatever the unit, unless a sensitivity is given too."
    )
    return spelling


def _no_unit(spelling: str, name: str, *, lacks_rate: bool) -> InputError:
    found = f"is in {spelling}, which is no known unit" if spelling else "does not say its unit"
    wanted = "`unit`, such as g, m/s2 or counts"
    if lacks_rate:
        wanted += ", and the sample rate, `rate_hz`"
    return InputError(f"{name} {found}. Give {wanted}.")


def _steady_g(levels: Floats, units: Sequence[str]) -> float:
    """Return the highest level at which a channel rests, in g. Raw readings do not count."""
    sizes = [metres_per_s2(unit) if known_unit(unit) else 0.0 for unit in units]
    return float((levels * sizes).max()) / metres_per_s2("g")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
