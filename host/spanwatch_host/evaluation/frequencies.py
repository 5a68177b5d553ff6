"""A plain table of natural frequencies, judged as the detector judges its modes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from spanwatch_host.building.temperature import (
    compensated,
    confusion_errors,
    fit_frequencies,
    standard_errors,
)
from spanwatch_host.recordings.columns import Column, is_chosen, is_time_heading, to_celsius
from spanwatch_host.recordings.contents import Contents
from spanwatch_host.recordings.formats import read_contents
from spanwatch_host.recordings.frames import frame_contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.roles import ColumnRole, find_roles, find_thermometer
from spanwatch_host.recordings.timing import date_scale
from spanwatch_host.reporting.csv_files import significant, utc_seconds, write_columns
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.explanation import explain_range, explain_verdict
from spanwatch_shared.detector.frequency_judge import judge_series
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.reports import State
from spanwatch_shared.detector.temperature import expect
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.column_words import any_word

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "Path | pd.DataFrame"

NUMBERED_MODE = re.compile(r"mode\d+_hz", re.IGNORECASE)
"""The heading of a mode's frequency, as `history` and `score` write it."""
_NO_FREQUENCY = any_word(r"\w*damping\w*|tensions?|mac|^score$")
LEAST_ROWS = 3
MAX_MODES = 100
MAX_CELLS = 20_000_000
_WRITTEN_ROWS = 2000
_DIGITS = 5
UNDATED_STEP_S = 3600.0
_LASTING_S = 3 * 3600.0
_SLIP_S = 12 * 3600.0
"""Automatic modal identification can take another peak for a mode for hours on end."""


@dataclass(frozen=True)
class FrequencyTable:
    names: list[str]
    frequencies_hz: Floats
    """Shape (rows, modes), with NaN where a mode was not found."""
    temperatures_c: Floats
    times: Floats
    others: Mapping[str, Floats] = field(default_factory=dict)
    """Its other columns of numbers, such as damping, by heading."""


@dataclass(frozen=True)
class Judgement:
    scores: Floats
    """1 is the limit for `watch`, and 2 the limit for `alarm`. NaN, with empty text, for a row with no frequency."""
    states: list[str]
    indicators: list[str]
    reasons: list[str]
    expected_hz: Floats


def read_frequencies(
    source: TableSource, names: list[str] | None, options: ReadOptions
) -> FrequencyTable:
    """Read the named columns or else all that hold frequencies. A blank, or a value of 0 or less, is no frequency."""
    path = str(source) if isinstance(source, Path) else "the DataFrame"
    contents = (
        read_contents(source, options)
        if isinstance(source, Path)
        else _contents_of_frame(source, options, path)
    )
    table = _load(contents.chunks(), path, keeps_blanks=not isinstance(source, Path))
    chosen = {
        place: ColumnRole.SIGNAL
        for place, column in enumerate(contents.columns)
        if is_chosen(column, names)
    }
    roles = find_roles(contents.columns, table[:2000], chosen)
    headings = [column.name or "" for column in contents.columns]
    usable = [
        place
        for place, role in enumerate(roles)
        if role in (ColumnRole.SIGNAL, ColumnRole.OTHER)
        and not _is_named_otherwise(contents.columns[place])
    ]
    is_unheaded = not any(headings[place] for place in usable)
    if names and is_unheaded and names == _default_names(len(names)):
        names = None  # They were made up for another table with no headings.
    folded = [heading.casefold() for heading in headings]
    if missing := [name for name in names or () if name.casefold() not in folded]:
        raise InputError(f"{path} has no column {missing[0]}; it has {', '.join(headings)}.")
    hertz = [place for place in usable if _is_in_hertz(contents.columns[place])]
    positive = [
        place
        for place in usable
        if roles[place] is ColumnRole.SIGNAL and _holds_frequencies(table[:, place])
    ]
    named = [
        headings.index(name) if name in headings else folded.index(name.casefold())
        for name in names or ()
    ]
    numbered = [place for place, heading in enumerate(headings) if NUMBERED_MODE.fullmatch(heading)]
    places = named or numbered or hertz or positive
    if not places:
        raise InputError(f"{path} has no column of frequencies. Name them with `modes`.")
    if len(places) > MAX_MODES:
        raise InputError(
            f"{path} has {len(places)} columns of frequencies; the limit is {MAX_MODES}. Choose `modes`."
        )
    unknown = np.full(len(table), np.nan)
    heat = find_thermometer(contents.columns, roles)
    clock = roles.index(ColumnRole.TIME) if ColumnRole.TIME in roles else None
    defaults = zip(places, _default_names(len(places)), strict=True)
    return FrequencyTable(
        names or [headings[place] or default for place, default in defaults],
        np.where((table[:, places] > 0) & (table[:, places] < np.inf), table[:, places], np.nan),
        unknown if heat is None else to_celsius(table[:, heat], contents.columns[heat].unit),
        unknown if clock is None else _unix_times(table[:, clock]),
        {
            heading: table[:, place]
            for place, heading in enumerate(headings)
            if heading and place not in (*places, heat, clock)
        },
    )


def _is_in_hertz(column: Column) -> bool:
    return (column.unit or "").lower() == "hz"


def _is_named_otherwise(column: Column) -> bool:
    """Tell whether a word shows a column to hold no frequency, and no unit says that it does."""
    return bool(_NO_FREQUENCY.search(column.words)) and not _is_in_hertz(column)


def _default_names(count: int) -> list[str]:
    return [f"mode{number}" for number in range(1, count + 1)]


def _contents_of_frame(frame: "pd.DataFrame", options: ReadOptions, name: str) -> Contents:
    """Read a DataFrame as a file is read. Its index counts only if it holds times."""
    import pandas as pd

    if frame.empty:
        raise InputError(f"There are no rows in {name}.")
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    is_timed = isinstance(frame.index, pd.DatetimeIndex) or any(
        is_time_heading(str(level)) and level not in frame.columns for level in frame.index.names
    )
    frame = frame.reset_index(drop=not is_timed, allow_duplicates=True)
    frame = frame.loc[:, ~frame.columns.duplicated()]
    for heading in frame.select_dtypes(["object", "string"]).columns:
        with suppress(ValueError, TypeError):  # Then it is other text, or dates in a local form.
            if is_time_heading(str(heading)):
                frame[heading] = pd.to_datetime(frame[heading], format="ISO8601", utc=True)
            else:
                frame[heading] = pd.to_numeric(frame[heading])
    return frame_contents(frame, options, name)


def judge_frequencies(
    healthy: FrequencyTable, table: FrequencyTable, rule: Rule | None = None
) -> Judgement:
    """Fit frequency to temperature on the healthy table, and judge the other's rows in time order."""
    rule = replace(rule or Rule(), lasting_s=_LASTING_S, slip_s=_SLIP_S)
    _require_alike(healthy, table)
    usual_hz, model = _fit(healthy, rule)
    ratios = np.log(table.frequencies_hz / usual_hz)
    centres = expect(model, table.temperatures_c, median(ratios), rule.frequency).centre[:, 1:]
    has_frequency = np.isfinite(ratios).sum(axis=1) > 0
    expected_hz = np.where(has_frequency[:, None], usual_hz * np.exp(centres), np.nan)

    is_dated = _is_dated(table, has_frequency, "table")
    times = table.times if is_dated else UNDATED_STEP_S * np.arange(len(ratios))
    order = np.argsort(times, kind="stable")
    rows = order[has_frequency[order]]
    verdicts = judge_series(
        model, rule, times[rows], ratios[rows], table.temperatures_c[rows], is_dated=is_dated
    )
    count = len(ratios)
    judged = Judgement(
        np.full(count, np.nan), [""] * count, [""] * count, [""] * count, expected_hz
    )
    for row, verdict in zip(rows.tolist(), verdicts, strict=True):
        assert verdict
        judged.scores[row] = verdict.score
        judged.states[row] = verdict.state
        judged.indicators[row] = verdict.deciding.indicator
        if verdict.state is not State.HEALTHY:
            found = explain_verdict(verdict, ratios[row] - centres[row], usual_hz.tolist())
            is_outside = verdict.state is State.OUT_OF_RANGE
            judged.reasons[row] = f"{explain_range(model)} {found}".strip() if is_outside else found
    return judged


def _require_alike(healthy: FrequencyTable, table: FrequencyTable) -> None:
    if healthy.names != table.names:
        raise InputError(
            f"The healthy table has {', '.join(healthy.names)}, and the other {', '.join(table.names)}. "
            "Choose with `modes`."
        )
    if np.isfinite(healthy.temperatures_c).any() != np.isfinite(table.temperatures_c).any():
        raise InputError(
            "Only one of the tables has a temperature. Head that column `temperature` in both."
        )


def _is_dated(table: FrequencyTable, has_frequency: Mask, name: str) -> bool:
    undated = np.flatnonzero(has_frequency & np.isnan(table.times))
    if 0 < len(undated) < has_frequency.sum():
        raise InputError(
            f"Row {undated[0] + 1} of the {name} has no time, and others have. Date it, or delete it."
        )
    return not len(undated)


def _fit(healthy: FrequencyTable, rule: Rule) -> tuple[Floats, FrequencyModel]:
    """Learn each mode's usual frequency, and how it strays. A mode that the table never has gets NaN."""
    found = np.isfinite(healthy.frequencies_hz)
    has_frequency = found.sum(axis=1) > 0
    if (count := int(has_frequency.sum())) < LEAST_ROWS:
        raise InputError(
            f"The healthy table has {count} rows with a frequency; it needs {LEAST_ROWS}."
        )
    _is_dated(healthy, has_frequency, "healthy table")
    order = np.argsort(healthy.times, kind="stable")
    rows = order[has_frequency[order]]
    logs = np.log(healthy.frequencies_hz[rows])
    counts = np.maximum(found.sum(axis=0), 1)
    usual = np.where(found.any(axis=0), np.nansum(logs, axis=0) / counts, np.nan)
    series = np.column_stack([median(logs - usual), logs - usual])

    limits = rule.frequency
    temperatures_c = healthy.temperatures_c[rows]
    errors = standard_errors(np.diff(compensated(series, temperatures_c, rule), axis=0))
    # A few rows do not show how far the next can stray.
    errors = np.maximum(errors, 2 * limits.common_drop / np.append(count, counts))
    # A mode that is seldom found is faint, and what is taken for it is often another peak.
    rarity = limits.pattern * (counts.max() / counts - 1) / limits.sigmas
    errors[1:] = np.max([errors[1:], rarity, confusion_errors(np.exp(usual), rule)], axis=0)
    return np.exp(usual), fit_frequencies(series, temperatures_c, healthy.times[rows], errors, rule)


def _holds_frequencies(values: Floats) -> bool:
    """Say whether a column is positive but for one mark of a missing mode, such as 0, and holds no flags."""
    positive = values[values > 0]
    marks = np.unique(values[values <= 0])
    return len(positive) > 0 and (
        len(marks) == 0 or (len(marks) == 1 and bool((positive % 1).any()))
    )


def write_judgement(table: FrequencyTable, judgement: Judgement, path: Path) -> None:
    """Write a row of CSV for each row of the table, in its order."""
    expected = [f"{name}_expected" for name in table.names]
    header = ["row", "time", "score", "state", "temperature_c", *table.names, *expected]
    header += ["indicator", "modes_missing", "reason"]
    row_numbers = range(1, len(judgement.scores) + 1)

    def columns(rows: slice) -> list[Sequence[object]]:
        measured_hz = table.frequencies_hz[rows]
        figures = (table.temperatures_c[rows], *measured_hz.T, *judgement.expected_hz[rows].T)
        return [
            list(row_numbers[rows]),
            utc_seconds(table.times[rows]),
            significant(judgement.scores[rows], _DIGITS),
            judgement.states[rows],
            *(significant(values, _DIGITS) for values in figures),
            judgement.indicators[rows],
            np.isnan(measured_hz).sum(axis=1).tolist(),
            judgement.reasons[rows],
        ]

    starts = range(0, len(row_numbers), _WRITTEN_ROWS)
    write_columns(path, header, (columns(slice(start, start + _WRITTEN_ROWS)) for start in starts))


def _load(chunks: Iterable[Floats], path: str, *, keeps_blanks: bool) -> Floats:
    """Join the chunks. A file's rows that hold nothing, such as one of dashes for units, are no rows."""
    parts = []
    cells = 0
    for chunk in chunks:
        if (cells := cells + chunk.size) > MAX_CELLS:
            raise InputError(
                f"{path} has over {MAX_CELLS:,} cells, the limit for a table of frequencies. Split it."
            )
        parts.append(chunk if keeps_blanks else chunk[np.isfinite(chunk).any(axis=1)])
    if not sum(map(len, parts)):
        raise InputError(f"{path} has no rows of numbers.")
    return np.concatenate(parts)


def _unix_times(times: Floats) -> Floats:
    """NaN where they are no dates."""
    known = times[np.isfinite(times)]
    scale = date_scale(known.min()) if len(known) else None
    return (
        times * scale[0] + scale[1]
        if scale and scale == date_scale(known.max())
        else np.full(len(times), np.nan)
    )
