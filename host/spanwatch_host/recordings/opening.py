"""From a file's contents and the user's options to a recording.

The first rows settle three things: which column is what (`column_choice`), the units (`scaling`), and the rate
and start (`time_base`). The rest of the file is read only when the recording's blocks are asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spanwatch_host.recordings import plausibility
from spanwatch_host.recordings.column_choice import (
    ColumnChoice,
    choose_columns,
    describe_other_columns,
)
from spanwatch_host.recordings.columns import (
    is_chosen,
    is_inspection_table,
    is_spectrum,
    to_celsius,
    with_letters_as_names,
)
from spanwatch_host.recordings.contents import (
    Contents,
    InspectionTableError,
    NoAccelerationError,
    read_at_least,
)
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.recording import Recording
from spanwatch_host.recordings.scaling import find_scaling
from spanwatch_host.recordings.time_base import TimeBase, declared_rate, find_time_base
from spanwatch_host.recordings.timing import GapFinder, Rollover
from spanwatch_host.running.threads import read_ahead
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import TEMPERATURE_EVERY_S, Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS, default_names

_HEAD_ROWS = 2000


def recording_of(contents: Contents, options: ReadOptions, name: str) -> Recording:
    """Make a recording of what a format's reader found. `name` stands for the file in messages."""
    if not options.channels and is_inspection_table(contents.headings):
        raise InspectionTableError(f"{name} is a table of inspections, not a recording.")
    contents = _with_a_column_per_channel(contents, options, name)
    contents = replace(contents, columns=with_letters_as_names(contents.columns))

    chunks = contents.chunks()
    head = read_at_least(_HEAD_ROWS, np.empty((0, len(contents.columns))), chunks)
    _check_has_a_row_per_sample(contents, head, options, name)

    choice = choose_columns(contents, head[:_HEAD_ROWS], options, name)
    _check_unnamed_columns(contents, choice, head, name)

    first_samples = head[: plausibility.CHECKED_ROWS, choice.signals]
    lacks_rate = not choice.times and not declared_rate(contents, options)
    scaling = find_scaling(
        contents, choice.signals, first_samples, options, name, lacks_rate=lacks_rate
    )
    least_fill = None
    if contents.headings:  # Only tables mark a missing value with a number.
        least_fill = plausibility.least_fill(first_samples, scaling.factors)

    time_base = find_time_base(contents, choice, head, chunks, options, name)
    time_place = time_base.column.place if time_base.column else None
    reader = _BlockReader(name, contents, choice, time_base, scaling.factors, least_fill)
    return Recording(
        name=name,
        rate_hz=time_base.rate_hz,
        unit=", ".join(dict.fromkeys(scaling.units)),
        channels=choice.channels or default_names(len(choice.signals)),
        named=choice.channels is not None,
        start=time_base.start,
        other_columns=describe_other_columns(contents, choice, time_place),
        others=tuple(choice.others),
        blocks=reader.blocks,
    )


def _with_a_column_per_channel(contents: Contents, options: ReadOptions, name: str) -> Contents:
    """Pivot a long table, in which a label says which channel each row is of."""
    if all(column.labels is None for column in contents.columns):
        return contents
    from spanwatch_host.recordings.formats.long_tables import pivoted

    return pivoted(contents, options, name)


def _check_has_a_row_per_sample(
    contents: Contents, head: Floats, options: ReadOptions, name: str
) -> None:
    columns = contents.columns
    if len(head) < 2:
        raise InputError(f"{name} holds no signal: it has fewer than two samples.")
    is_wide = len(columns) > max(len(head), MAX_CHANNELS)
    if is_wide and not any(column.name for column in columns):
        raise InputError(
            f"{name} has {len(head)} rows of {len(columns)} numbers. Save it with a row per sample."
        )
    is_explained = options.time_column or is_chosen(columns[0], options.channels)
    if not is_explained and is_spectrum(columns[0], head[:, 0]):
        raise NoAccelerationError(
            f"{name} holds a spectrum, as its column {columns[0].title} shows, not a recording."
        )


def _check_unnamed_columns(
    contents: Contents, choice: ColumnChoice, head: Floats, name: str
) -> None:
    """Refuse settings and spectra, which only their values give away where there are no headings."""
    if contents.headings and not any(contents.headings):
        plausibility.refuse_settings(head[: plausibility.CHECKED_ROWS, choice.signals], name)
    first_is_guessed_time = 0 in choice.times and choice.given_time is None
    if first_is_guessed_time and not contents.columns[0].name:
        plausibility.refuse_spectrum(head[:, choice.signals[0]], name)


@dataclass(frozen=True)
class _Chunk:
    values: Floats
    """Shape (rows, columns)."""
    elapsed_s: Floats
    """The time of each row since the recording's first."""
    gaps: dict[int, int]
    """By row, how many samples were lost just before it."""


@dataclass(frozen=True)
class _BlockReader:
    """Reads a file from its start, by what its first rows settled."""

    name: str
    contents: Contents
    choice: ColumnChoice
    time_base: TimeBase
    factors: Floats
    least_fill: Floats | None

    def blocks(self) -> Iterator[Block]:
        start = self.time_base.start
        for chunk in self._chunks():
            readings = chunk.values[:, self.choice.signals]
            samples = plausibility.without_fill_values(readings, self.least_fill) * self.factors
            for first, stop in pairwise(self._block_edges(chunk)):
                rows = chunk.values[first:stop]
                yield Block(
                    samples[first:stop],
                    self.time_base.rate_hz,
                    None if start is None else start + float(chunk.elapsed_s[first]),
                    chunk.gaps.get(first, 0),
                    self._temperature_c(rows),
                    {title: rows[:, place] for title, place in self.choice.others.items()},
                )

    def _chunks(self) -> Iterator[_Chunk]:
        """Time each row by the column of times or, if there is none, by counting."""
        chunks = read_ahead(self.contents.chunks())
        column = self.time_base.column
        if column is None:
            done = 0
            for values in chunks:
                row_numbers = np.arange(done, done + len(values), dtype=np.float64)
                yield _Chunk(values, row_numbers / self.time_base.rate_hz, {})
                done += len(values)
            return

        clock = column.clock
        gap_finder = GapFinder(clock, self.name)
        rollover = Rollover(ticks=column.holds_times, period=column.period)
        for values in chunks:
            has_time = np.isfinite(values[:, column.place])
            if not has_time.all():
                values = values[has_time]
            if not len(values):
                continue
            seconds = rollover.unwrap(values[:, column.place]) * clock.scale + clock.shift
            gaps = dict(gap_finder.find(seconds))
            yield _Chunk(values, seconds - column.first_s, gaps)

    def _block_edges(self, chunk: _Chunk) -> list[int]:
        """List the rows at which to cut: at each gap, and as often as a new temperature is due."""
        count = len(chunk.values)
        edges = {0, count, *chunk.gaps}
        if self.choice.temperature is not None:
            edges.update(range(0, count, round(TEMPERATURE_EVERY_S * self.time_base.rate_hz)))
        return sorted(edges)

    def _temperature_c(self, rows: Floats) -> float | None:
        place = self.choice.temperature
        if place is None:
            return None
        celsius = to_celsius(rows[:, place], self.contents.columns[place].unit)
        known = celsius[np.isfinite(celsius)]
        return float(known.mean()) if len(known) else None
