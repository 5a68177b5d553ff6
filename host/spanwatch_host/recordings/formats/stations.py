"""Seismic channels: their names, what each measures, and its sensitivity from StationXML."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, NoAccelerationError
from spanwatch_host.recordings.formats.series import StoredSeries, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import known_unit

# The second letter of a SEED channel is its instrument: N an accelerometer, H a seismometer, P a geophone, and so on.
_ACCELEROMETER = re.compile(r"[A-Z]N\w")
_OTHER_INSTRUMENT = re.compile(r"[BCDEFGHLMSV][ABDFHIJKPSW]\w")


def from_traces(
    name: str,
    traces: Sequence[tuple[str, StoredSeries]],
    options: ReadOptions,
    open_file: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Contents:
    """Each trace has its id, NETWORK.STATION.LOCATION.CHANNEL, and one column with what the format says of it."""
    asked = {channel.casefold() for channel in options.channels or ()}
    full = [code.partition(".")[2] for code, _ in traces]
    names = distinct([each.rpartition(".")[2] for each in full], full)
    names = [
        long if long.casefold() in asked else short for short, long in zip(names, full, strict=True)
    ]
    found = []
    for (code, series), channel in zip(traces, names, strict=True):
        column = replace(series.columns[0], name=channel.strip(".") or None)
        if column.is_acceleration is None and _ACCELEROMETER.fullmatch(
            seed_code := code.rpartition(".")[2]
        ):
            column = replace(column, is_acceleration=True)
        elif column.is_acceleration is None and _OTHER_INSTRUMENT.fullmatch(seed_code):
            column = replace(column, is_acceleration=False)
        if options.stations and not known_unit(column.unit or ""):
            column = _calibrated(column, code, series.start or 0, options.stations)
        if column.is_acceleration is not False or channel.casefold() in asked:
            found.append(replace(series, columns=[column]))
    if traces and not found:
        raise NoAccelerationError(
            f"{name} has {', '.join(names[:8])}: by its code or its header, none is an acceleration (HHZ is a "
            "seismometer's velocity, and HNZ an accelerometer). To read one all the same, name it with `channels`."
        )
    sensors = {each.rpartition(".")[0] for each in full}
    sensor = sensors.pop() if len(sensors) == 1 else ""
    return replace(
        side_by_side(name, found, options, open_file), sensor=sensor if sensor.strip(".") else None
    )


def _calibrated(column: Column, code: str, start: float, path: Path) -> Column:
    from obspy import UTCDateTime

    inventory = _inventory(path, path.stat().st_mtime_ns)
    try:
        sensitivity = inventory.get_response(code, UTCDateTime(start)).instrument_sensitivity
        value = float(sensitivity.value)
        unit = known_unit(sensitivity.input_units)
    except Exception as error:  # ObsPy raises the bare one.
        if column.is_acceleration is False:
            return column
        raise InputError(
            f"{path} has no sensitivity for {code} at {UTCDateTime(start)}."
        ) from error
    return (
        replace(column, unit=unit, sensitivity=value, is_acceleration=True)
        if unit
        else replace(column, is_acceleration=False)
    )


@lru_cache(maxsize=1)
def _inventory(path: Path, changed_ns: int) -> Any:
    from obspy import read_inventory

    with path.open("rb") as file:
        try:
            return read_inventory(file, format="STATIONXML")
        except Exception as error:
            raise InputError(
                f"`stations` is {path}, which is not StationXML ({str(error)[:100]})."
            ) from error
