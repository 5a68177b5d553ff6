"""SAC, K-NET and other seismic formats, through ObsPy, which loads a file whole."""

import warnings
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import obspy

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import MAX_LOADED_BYTES, Contents, check_length
from spanwatch_host.recordings.formats import OBSPY_FORMATS
from spanwatch_host.recordings.formats.series import StoredSeries
from spanwatch_host.recordings.formats.stations import from_traces
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS

_CALIBRATED = ("KNET", "KINEMETRICS_EVT")
"""In these, ObsPy's `calib` makes m/s² of a count."""
_SAC_IS_ACCELERATION = {6: False, 7: False, 8: True}
"""By `idep`. Its unit should be nm/s², but programs write any there."""


def read(path: Path, options: ReadOptions) -> Contents:
    if path.stat().st_size > MAX_LOADED_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_LOADED_BYTES // 2**30} GiB. Convert it to miniSEED."
        )
    stream = _load(path)
    pieces = dict[str, list[int]]()
    for number, trace in enumerate(stream):
        if knet := trace.stats.get("knet"):
            # The duration is given in whole seconds.
            stated = round(knet.duration * trace.stats.sampling_rate)
            if len(trace) <= stated - trace.stats.sampling_rate:
                check_length(str(path), stated, len(trace))
        pieces.setdefault(
            trace.id if trace.stats.channel else f"{trace.id}{number + 1}", []
        ).append(number)
    traces = []
    for code, numbers in pieces.items():
        numbers.sort(key=lambda number: stream[number].stats.starttime)
        first = stream[numbers[0]]
        series = StoredSeries(
            columns=[_column(first)],
            length=sum(len(stream[number]) for number in numbers),
            runs=partial(_runs, path, numbers),
            rate_hz=float(f"{first.stats.sampling_rate:.7g}"),
            start=first.stats.starttime.timestamp,
        )
        traces.append((code if len(stream) > 1 else first.id, series))
    return from_traces(str(path), traces, options)


def _column(trace: Any) -> Column:
    if trace.stats._format in _CALIBRATED:
        return Column(unit="m/s2", sensitivity=1 / trace.stats.calib, is_acceleration=True)
    whole = trace.data.dtype.kind in "iu" or (
        trace.data.any() and (trace.data == np.rint(trace.data)).all()
    )
    quantity = trace.stats.get("sac", {}).get("idep")
    return Column(
        unit=COUNTS if whole else None, is_acceleration=_SAC_IS_ACCELERATION.get(quantity)
    )


def _runs(path: Path, numbers: list[int], _file: None, _rows: int) -> Iterator[tuple[int, Any]]:
    traces = [_load(path)[number] for number in numbers]
    for trace in traces:
        yield (
            round((trace.stats.starttime - traces[0].stats.starttime) * trace.stats.sampling_rate),
            trace.data,
        )


def _load(path: Path) -> Any:
    status = path.stat()
    return _load_once(path.absolute(), status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=1)
def _load_once(path: Path, changed_ns: int, size: int) -> Any:
    # Left to itself, ObsPy takes a name for a glob or an address, and tries pickle among its formats.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        return obspy.read(file, format=OBSPY_FORMATS[path.suffix.lower()])
