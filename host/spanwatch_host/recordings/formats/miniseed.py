"""miniSEED 2 and 3, through EarthScope's pymseed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

from pymseed import MS3Record, MS3TraceList, sourceid2nslc

from spanwatch_host.recordings.columns import Column
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats.series import Series, distinct, side_by_side
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_shared.errors import InputError


def read(path: Path, options: ReadOptions, *others: Path) -> Contents:
    traces = []
    for file in (path, *others):
        with MS3TraceList(file) as listed:
            for trace in listed:
                rates = sorted({float(f"{segment.samprate:.4g}") for segment in trace})
                if len(rates) > 1:
                    raise InputError(f"{file} has {trace.sourceid} at {rates[0]:g} and {rates[-1]:g} Hz. Split it.")
                if rates[0] > 0:
                    length = sum(segment.samplecnt for segment in trace)
                    traces.append((file, trace.sourceid, trace[0].samprate, trace[0].starttime, length))
    codes = [sourceid2nslc(trace[1]) for trace in traces]
    names = distinct([code[3] for code in codes], [".".join(code[1:]) for code in codes])
    found = [
        Series(
            columns=[Column(name, "counts")],
            length=length,
            runs=partial(_runs, file, source, rate_hz, start_ns),
            rate_hz=rate_hz,
            start=start_ns / 1e9,
            is_acceleration=code[3][1:2] == "N",
        )
        for (file, source, rate_hz, start_ns, length), name, code in zip(traces, names, codes, strict=True)
    ]
    return side_by_side(str(path), found, options, _indexes)


@contextmanager
def _indexes() -> Iterator[Callable[[Path], tuple[BinaryIO, dict[str, Any]]]]:
    """Opens and indexes each file once, however many of its channels are read."""
    with ExitStack() as stack:

        @cache
        def index(path: Path) -> tuple[BinaryIO, dict[str, Any]]:
            listed = stack.enter_context(MS3TraceList(path, record_list=True))
            return stack.enter_context(path.open("rb")), {trace.sourceid: trace for trace in listed}

        yield index


def _runs(path: Path, source: str, rate_hz: float, start_ns: int, index: Any, _: int) -> Iterator[tuple[int, Any]]:
    # The index has the records in the order of time, which in the file they need not be.
    file, traces = index(path)
    record = MS3Record()
    for segment in traces[source]:
        number = round((segment.starttime - start_ns) * rate_hz / 1e9)
        for entry in segment.recordlist or ():
            file.seek(entry.fileoffset)
            content = file.read(entry.record.reclen)
            record.parse_into(content, unpack_data=True)
            values = record.np_datasamples.copy()
            yield number, values
            number += len(values)
