"""miniSEED 2 and 3, through EarthScope's pymseed."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pymseed import MiniSEEDError, MS3Record, MS3TraceList, sourceid2nslc

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents, warn_of_unfinished_end
from spanwatch_host.recordings.formats.series import StoredSeries
from spanwatch_host.recordings.formats.stations import from_traces
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.timing import RATE_TOLERANCE
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.units import COUNTS

_FLOAT_ENCODINGS = (4, 5)
_TAIL_BYTES = (1 << 9, 1 << 12, 1 << 17)
"""How far from the end to look for the last record. Most are short."""
_RECORD_START = re.compile(rb"(?=[\d \0]{6}[DRQM][ \0]|MS\x03)")
"""In version 2 or 3."""


def read(path: Path, options: ReadOptions, *others: Path) -> Contents:
    traces = []
    for file in (path, *others):
        with MS3Record.from_file(file) as records:
            whole = next(iter(records)).encoding not in _FLOAT_ENCODINGS
        if not _ends_with_a_whole_record(file):
            warn_of_unfinished_end(str(file))
        with MS3TraceList(file) as listed:
            for trace in listed:
                if rate_hz := _mean_rate(trace, file):
                    series = StoredSeries(
                        columns=[Column(unit=COUNTS if whole else None)],
                        length=sum(segment.samplecnt for segment in trace),
                        runs=partial(_runs, file, trace.sourceid, rate_hz),
                        rate_hz=rate_hz,
                        start=trace[0].starttime / 1e9,
                    )
                    traces.append((".".join(sourceid2nslc(trace.sourceid)), series))
    return from_traces(str(path), traces, options, _indexes)


def _mean_rate(trace: Any, path: Path) -> float:
    """Average the rates of a trace's segments, which drift where a logger measures them. That of a log is 0."""
    rates = [segment.samprate for segment in trace]
    if max(rates) > min(rates) * (1 + RATE_TOLERANCE):
        raise InputError(
            f"{path} has {trace.sourceid} at {min(rates):g} and {max(rates):g} Hz. Split it."
        )
    if min(rates) == max(rates):
        return max(0.0, float(rates[0]))
    return float(np.average(rates, weights=[max(segment.samplecnt, 1) for segment in trace]))


def _ends_with_a_whole_record(path: Path) -> bool:
    """Look at the last record, which libmseed passes over in silence if it is cut."""
    size = path.stat().st_size
    for length in _TAIL_BYTES:
        with path.open("rb") as file:
            file.seek(max(0, size - length))
            tail = file.read()
        for start in _RECORD_START.finditer(tail):
            record = tail[start.start() :]
            with suppress(MiniSEEDError):
                if MS3Record.parse(record).reclen == len(record):
                    return True
    return False


@contextmanager
def _indexes() -> Iterator[Callable[[Path], tuple[BinaryIO, dict[str, Any]]]]:
    """Opens and indexes each file once, however many of its channels are read."""
    with ExitStack() as stack:

        @cache
        def index(path: Path) -> tuple[BinaryIO, dict[str, Any]]:
            listed = stack.enter_context(MS3TraceList(path, record_list=True))
            return stack.enter_context(path.open("rb")), {trace.sourceid: trace for trace in listed}

        yield index


def _runs(path: Path, source: str, rate_hz: float, index: Any, _: int) -> Iterator[tuple[int, Any]]:
    # The index has the records in the order of time, which in the file they need not be.
    file, traces = index(path)
    record = MS3Record()
    trace = traces[source]
    before = None
    number = 0
    for segment in trace:
        # Counted from the last segment's end, a change of rate makes no gap.
        if before is not None:
            steps = (segment.starttime - before.endtime) * rate_hz / 1e9
            number += round(steps) - 1
        before = segment
        for entry in segment.recordlist or ():
            file.seek(entry.fileoffset)
            content = file.read(entry.record.reclen)
            record.parse_into(content, unpack_data=True)
            values = record.np_datasamples.copy()
            yield number, values
            number += len(values)
