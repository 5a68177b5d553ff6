"""Rate, unit, start and channel names among a file's properties, under the names that people give them."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from spanwatch_host.recordings.formats.stamps import (
    has_year_last,
    is_day_first,
    unix_time,
    zero_padded,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.timing import RATE_TOLERANCE, date_scale
from spanwatch_shared.errors import InputError

log = logging.getLogger(__name__)

_RATE = r"(fs|sr|rate|sampl(e|ing)(rate|freq|frequency))(hz)?"
_STEP = r"(wfincrement|dt|deltat|timestep|sampl(e|ing)(interval|period))s?"
_UNIT = r"units?|unitstring|niunitdescription"
_STARTS = ("wfstarttime", r"start(time|date|utc)?|t0", "datetime|timestamp")
_NAMES = r"labelshulp|channels|channelnames|labels|names|columns|block0items"
_KNOWN = re.compile("|".join((_RATE, _STEP, _UNIT, *_STARTS, _NAMES)))
_ANY_RATE = re.compile(r"rate(hz)?")
_SHORT_RATE = re.compile(r"(fs|sr|rate)(hz)?|(dt|deltat)s?")
"""These may also be a full scale, a shaft's rate or a difference of temperature."""


@dataclass(frozen=True)
class NotedRate:
    hz: float
    key: str
    """The plain name of the property or title that gives it."""
    is_guess: bool
    """Whether that name may also mean something else."""

    def warn_if_bare(self, options: ReadOptions) -> None:
        """Say that a mere `rate` is taken for the sample rate, unless the user gives one."""
        if self.is_guess and self.key.endswith("rate") and not options.rate_hz:
            _warn_of_bare_rate(self)

    def unless_overruled(self, options: ReadOptions) -> float:
        """Return this rate or, if it is a guess from a short name, another one that the user gives."""
        given_hz = options.rate_hz
        if not (self.is_guess and given_hz) or abs(given_hz / self.hz - 1) <= RATE_TOLERANCE:
            return self.hz
        _warn_overruled(self, given_hz)
        return given_hz


@cache
def _warn_overruled(rate: NotedRate, given_hz: float) -> None:
    log.warning(
        "The rate is %g Hz as given, not the %g Hz that the file's %s suggests.",
        given_hz,
        rate.hz,
        rate.key,
    )


@cache
def _warn_of_bare_rate(rate: NotedRate) -> None:
    log.warning(
        "Unless the file has times, its %s = %g is taken for the sample rate in Hz. Give `rate_hz` to settle it.",
        rate.key,
        rate.hz,
    )


def known_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """The properties that `Notes` looks at, under their plain names."""
    plain = ((re.sub(r"[\W_]", "", key.lower()), value) for key, value in properties.items())
    return {key: value for key, value in plain if _KNOWN.fullmatch(key)}


class Notes:
    def __init__(self, *levels: Mapping[str, Any]) -> None:
        """The nearest level comes first: a channel's properties, then its group's, then the file's."""
        self._levels = [
            {key: np.ravel(value) for key, value in known_properties(level).items()}
            for level in levels
        ]
        self._notes = [note for level in self._levels for note in level.items()]

    def rate(self, options: ReadOptions, name: str) -> NotedRate | None:
        """Find the sample rate: at the nearest level, and by the plainest name. A bare `rate` may be anything's."""
        levels = [_rates(level) for level in self._levels]
        for level in levels:
            rates = [rate for rate in level if not rate.is_guess]
            rates = rates or [rate for rate in level if not _ANY_RATE.fullmatch(rate.key)]
            if not rates:
                continue
            first = rates[0]
            rivals = [rate for rate in rates if abs(rate.hz / first.hz - 1) > RATE_TOLERANCE]
            if first.is_guess and rivals and not options.rate_hz:
                raise InputError(
                    f"{name} is sampled at {first.hz:g} Hz by its {first.key}, but at {rivals[0].hz:g} Hz by its "
                    f"{rivals[0].key}. Give `rate_hz`."
                )
            return first
        bare = next((rate for level in levels for rate in level), None)
        if bare:
            bare.warn_if_bare(options)
        return bare

    def rate_hz(self) -> float | None:
        """Return the first rate, for a format whose own field gives it."""
        return next((rate.hz for level in self._levels for rate in _rates(level)), None)

    def units(self, count: int) -> list[str]:
        """One for each of `count` channels; empty where there is none."""
        units = self._texts(_UNIT)
        if len(units) == 1:
            return units * count
        return units if len(units) == count else [""] * count

    def names(self) -> list[str]:
        names = self._texts(_NAMES)
        return [name.strip() for name in names[0].split(",")] if len(names) == 1 else names

    def start(self, options: ReadOptions, name: str) -> float | None:
        # A start says when the signal begins; a mere date may say when the file was made.
        stamps = (
            values
            for kind in _STARTS
            for key, values in self._notes
            if re.fullmatch(kind, key) and values.size == 1
        )
        for values in stamps:
            if values.dtype.kind == "M":
                seconds = float(values.astype("datetime64[us]").astype(np.int64)[0]) / 1e6
            elif (seconds := _number(values) or math.nan) != seconds:
                stamp = zero_padded(_text(values[0]))
                day_first = options.day_first
                if day_first is None and has_year_last(stamp):
                    day_first = is_day_first([stamp], name)
                seconds = unix_time(stamp, day_first)
            # LabVIEW writes 1904 for a time that is only relative.
            if scale := date_scale(seconds):
                return seconds * scale[0] + scale[1]
        return None

    def _texts(self, pattern: str) -> list[str]:
        found = (
            values
            for key, values in self._notes
            if re.fullmatch(pattern, key) and values.dtype.kind in "OSU"
        )
        return [_text(value) for value in next(found, [])]


def _rates(properties: Mapping[str, Any]) -> list[NotedRate]:
    rates = []
    for key, values in properties.items():
        is_step = re.fullmatch(_STEP, key)
        if (is_step or re.fullmatch(_RATE, key)) and (number := _number(values)) and number > 0:
            # A step of 0.01 stored in single precision is still 100 Hz.
            hz = float(f"{1 / number:.7g}") if is_step else number
            if 0 < hz < math.inf:
                rates.append(NotedRate(hz, key, is_guess=bool(_SHORT_RATE.fullmatch(key))))
    return rates


def _text(value: Any) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 ")


def _number(values: Any) -> float | None:
    try:
        return float(_text(values[0]).lower().removesuffix("hz")) if values.size == 1 else None
    except ValueError:
        return None
