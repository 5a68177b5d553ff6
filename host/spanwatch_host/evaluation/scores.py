"""A report for each minute of some recordings."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal

from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import for_model, in_sequence
from spanwatch_host.reporting.columns import FIELDS, OTHER_FIGURES, headings, other_headings
from spanwatch_host.reporting.csv_files import write_rows
from spanwatch_host.running.processes import can_fork, in_process
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import cores, one_thread
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine, open_engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.judge import meter_for
from spanwatch_shared.detector.reports import REPORT_S, Report
from spanwatch_shared.detector.stream import Preprocessor
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.extraction import Minute

_DAY_REPORTS = 1440
_CELLS: dict[str, Callable[[Any], object]] = {
    "end_s": lambda seconds: int(seconds) if seconds % 1 == 0 else seconds,
    "state": str,
    "time": lambda time: datetime.fromtimestamp(time, UTC).isoformat(),
    "sensor_health": " ".join,
}
"""How to write the fields whose cell is not simply their value."""


@dataclass(frozen=True)
class Scored:
    file: str
    report: Report
    """Its `end_s` counts from the start of `file`."""
    run_s: float
    """Seconds since the detector last started afresh."""
    others: tuple[str, ...] = ()
    """The titles of the other measurements in any of the recordings."""


@dataclass(frozen=True)
class _Extracted:
    """The minutes of one block."""

    file: str
    origin_s: float
    """Where that file starts, in the detector's time."""
    minutes: list[tuple[Minute, Report]]


def score(
    bundle: Bundle,
    recordings: Sequence[Recording],
    engine: Engine | None = None,
    progress: Progress = silent,
) -> Iterator[Scored]:
    """Dated recordings are one history, in time order, whatever their gaps. Undated ones each start afresh."""
    engine = engine or open_engine(bundle)
    recordings = for_model(recordings, bundle)
    others = tuple(dict.fromkeys(title for each in recordings for title in each.others))
    if len(recordings) > 1 and all(each.start is None for each in recordings) and can_fork():
        scored = _side_by_side(bundle, recordings, engine, others)
    else:
        scored = score_in_order(bundle, recordings, engine, others)
    for minutes, each in enumerate(scored, start=1):
        yield each
        if minutes % _DAY_REPORTS == 0:
            progress(f"  {minutes:,} minutes scored")


def score_in_order(
    bundle: Bundle, recordings: Sequence[Recording], engine: Engine, others: tuple[str, ...] = ()
) -> Iterator[Scored]:
    """The engine runs in this process, while another reads ahead."""
    with in_process(_extract(bundle, recordings)) as extracted:
        yield from _judge(bundle, extracted, engine, others)


def _side_by_side(
    bundle: Bundle, recordings: Sequence[Recording], engine: Engine, others: tuple[str, ...]
) -> Iterator[Scored]:
    def each_of(share: Sequence[Recording]) -> Iterator[list[Scored]]:
        return (list(_judge(bundle, _extract(bundle, [each]), engine, others)) for each in share)

    meter_for(bundle)
    with ExitStack() as stack:
        shares = [
            stack.enter_context(in_process(each_of(recordings[first :: cores()])))
            for first in range(cores())
        ]
        for share in islice(cycle(shares), len(recordings)):
            yield from next(share)


def _extract(
    bundle: Bundle, recordings: Sequence[Recording]
) -> Iterator[_Extracted | Literal[False]]:
    """False stands where the detector starts afresh."""
    preprocessor = Preprocessor(bundle)
    fed_s = 0.0
    name = ""
    origin_s = 0.0
    for segment in in_sequence(recordings):
        block = segment.block
        if segment.pause_s == math.inf:
            yield _Extracted(name, origin_s, list(preprocessor.finish()))
            yield False
            preprocessor = Preprocessor(bundle)
            fed_s = 0.0
        elif segment.pause_s is not None:
            yield _Extracted(name, origin_s, list(preprocessor.pause(segment.pause_s)))
            fed_s += segment.pause_s
        fed_s += block.lost / block.rate_hz
        name = segment.recording.name
        origin_s = fed_s - segment.offset_s
        with one_thread():
            minutes = list(preprocessor.feed(block))
        yield _Extracted(name, origin_s, minutes)
        fed_s += len(block.samples) / block.rate_hz
    yield _Extracted(name, origin_s, list(preprocessor.finish()))


def _judge(
    bundle: Bundle,
    extracted: Iterable[_Extracted | Literal[False]],
    engine: Engine,
    others: tuple[str, ...],
) -> Iterator[Scored]:
    detector = Detector(bundle, engine)
    for part in extracted:
        if not part:
            detector = Detector(bundle, engine)
        elif part.minutes:
            with one_thread():
                reports = detector.judge(part.minutes)
            for each in reports:
                yield Scored(
                    part.file,
                    replace(each, end_s=round(each.end_s - part.origin_s, 2)),
                    each.end_s,
                    others,
                )


def score_rows(scored: Iterable[Scored], bundle: Bundle) -> Iterator[list[Any]]:
    """Yield the header, and a row for each report. Raise an error at the end if there was not one whole minute."""
    modes = range(1, len(bundle.baseline.modes) + 1)
    has_whole_minute = False
    for number, each in enumerate(scored):
        if number == 0:
            yield ["file", *headings(FIELDS, bundle.channels, modes), *other_headings(each.others)]
        yield _row(each, len(modes))
        has_whole_minute |= each.run_s >= REPORT_S or each.report.score is not None
    if not has_whole_minute:
        raise InputError(
            "No recording holds a whole minute of signal, so there is nothing to score."
        )


def write_scores(scored: Iterable[Scored], bundle: Bundle, path: Path) -> None:
    write_rows(path, score_rows(scored, bundle))


def _row(scored: Scored, mode_count: int) -> list[Any]:
    report = scored.report
    row: list[Any] = [scored.file]
    for field in FIELDS:
        value = getattr(report, field.name)
        if field.per == "report":
            convert = _CELLS.get(field.name)
            row.append(convert(value) if convert and value is not None else value)
        elif field.per == "mode" and not value:
            row += [None] * mode_count
        else:
            row += value
    for title in scored.others:
        row += report.others.get(title, [None] * len(OTHER_FIGURES))
    return row
