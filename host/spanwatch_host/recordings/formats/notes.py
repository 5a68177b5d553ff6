"""Rate, unit, start and channel names among a file's properties, under the names that people give them."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from spanwatch_host.recordings.formats.stamps import (
    has_year_last,
    is_day_first,
    unix_time,
    zero_padded,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.timing import date_scale

_RATE = r"(fs|sr|rate|sampl(e|ing)(rate|freq|frequency))(hz)?"
_STEP = r"(wfincrement|dt|deltat|timestep|sampl(e|ing)(interval|period))s?"
_UNIT = r"units?|unitstring|niunitdescription"
_STARTS = ("wfstarttime", r"start(time|date|utc)?|t0", "datetime|timestamp")
_NAMES = r"labelshulp|channels|channelnames|labels|names|columns|block0items"
_KNOWN = re.compile("|".join((_RATE, _STEP, _UNIT, *_STARTS, _NAMES)))


def known_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """The properties that `Notes` looks at, under their plain names."""
    plain = ((re.sub(r"[\W_]", "", key.lower()), value) for key, value in properties.items())
    return {key: value for key, value in plain if _KNOWN.fullmatch(key)}


class Notes:
    def __init__(self, *levels: Mapping[str, Any]) -> None:
        """The nearest level comes first: a channel's properties, then its group's, then the file's."""
        self._notes = [
            (key, np.ravel(value))
            for level in levels
            for key, value in known_properties(level).items()
        ]

    def rate_hz(self) -> float | None:
        for key, values in self._notes:
            is_step = re.fullmatch(_STEP, key)
            if (is_step or re.fullmatch(_RATE, key)) and (number := _number(values)) and number > 0:
                # A step of 0.01 stored in single precision is still 100 Hz.
                return float(f"{1 / number:.7g}") if is_step else number
        return None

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


def _text(value: Any) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip("\0 ")


def _number(values: Any) -> float | None:
    try:
        return float(_text(values[0]).lower().removesuffix("hz")) if values.size == 1 else None
    except ValueError:
        return None
