"""A plain table of natural frequencies, judged as the detector judges its modes."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.building.temperature import confusion_errors, fit_frequencies, standard_errors
from spanwatch_host.recordings.columns import ColumnRole, find_roles, to_celsius
from spanwatch_host.recordings.formats import read_contents
from spanwatch_host.recordings.options import ReadOptions
from spanwatch_host.recordings.timing import date_scale
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.detector.decision import Decision
from spanwatch_shared.detector.indicators.frequencies import common_drop, compare, median, pattern
from spanwatch_shared.detector.indicators.sudden_change import SuddenChange
from spanwatch_shared.errors import InputError
from spanwatch_shared.spreadsheet import as_text

LEAST_ROWS = 30
MAX_CELLS = 20_000_000
_BATCH_ROWS = 20_000
_UNDATED_STEP_S = 3600.0


@dataclass(frozen=True)
class FrequencyTable:
    names: list[str]
    frequencies_hz: Floats
    """Shape (rows, modes), with NaN where a mode was not found."""
    temperatures_c: Floats
    times: Floats


@dataclass(frozen=True)
class Judgement:
    scores: Floats
    """1 is the limit for `watch`, and 2 the limit for `alarm`. NaN, with empty text, for a row with no frequency."""
    states: list[str]
    indicators: list[str]
    expected_hz: Floats


def read_frequencies(path: Path, names: list[str] | None, options: ReadOptions) -> FrequencyTable:
    """The frequencies are the named columns or else all whose values are positive, but for time and temperature."""
    contents = read_contents(path, options)
    table = _load(contents.chunks(), path)
    roles, headings = find_roles(contents.columns, table[:2000]), [column.name or "" for column in contents.columns]
    usable = [place for place, role in enumerate(roles) if role in (ColumnRole.SIGNAL, ColumnRole.OTHER)]
    folded = [heading.casefold() for heading in headings]
    if missing := [name for name in names or () if name.casefold() not in folded]:
        raise InputError(f"{path} has no column {missing[0]}; it has {', '.join(headings)}.")
    hertz = [place for place in usable if (contents.columns[place].unit or "").lower() == "hz"]
    positive = [
        place
        for place in usable
        if roles[place] is ColumnRole.SIGNAL and (table[:, place] > 0).any() and not (table[:, place] <= 0).any()
    ]
    named = [headings.index(name) if name in headings else folded.index(name.casefold()) for name in names or ()]
    places = named or hertz or positive
    if not places:
        raise InputError(f"{path} has no column of frequencies. Name them with `modes`.")
    unknown = np.full(len(table), np.nan)
    heat = roles.index(ColumnRole.TEMPERATURE) if ColumnRole.TEMPERATURE in roles else None
    times = table[:, roles.index(ColumnRole.TIME)] if ColumnRole.TIME in roles else unknown
    return FrequencyTable(
        names or [headings[place] or f"mode{number}" for number, place in enumerate(places, start=1)],
        np.where(table[:, places] > 0, table[:, places], np.nan),
        unknown if heat is None else to_celsius(table[:, heat], contents.columns[heat].unit),
        _unix_times(times),
    )


def judge_frequencies(healthy: FrequencyTable, table: FrequencyTable, rule: Rule | None = None) -> Judgement:
    """Fit frequency to temperature on the healthy table, and judge the other's rows in time order."""
    rule = rule or Rule()
    if healthy.names != table.names:
        raise InputError(
            f"The healthy table has {', '.join(healthy.names)}, and the other {', '.join(table.names)}. "
            "Choose with `modes`."
        )
    if np.isfinite(healthy.temperatures_c).any() != np.isfinite(table.temperatures_c).any():
        raise InputError("Only one of the tables has a temperature. Head that column `temperature` in both.")
    whole = np.isfinite(healthy.frequencies_hz).all(axis=1)
    if whole.sum() < LEAST_ROWS:
        raise InputError(f"The healthy table has {whole.sum()} rows with every frequency; it needs {LEAST_ROWS}.")
    usual_hz = np.exp(np.log(healthy.frequencies_hz[whole]).mean(axis=0))
    known = _series(healthy.frequencies_hz[whole] / usual_hz)
    errors = standard_errors(np.diff(known, axis=0))
    errors[1:] = np.maximum(errors[1:], confusion_errors(usual_hz, rule))
    model = fit_frequencies(known, healthy.temperatures_c[whole], healthy.times[whole], errors, rule)

    measured, dated = _series(table.frequencies_hz / usual_hz), bool(np.isfinite(table.times).all())
    times = table.times if dated else _UNDATED_STEP_S * np.arange(len(measured))
    order = np.argsort(times, kind="stable")
    scores, expected_hz = np.full(len(measured), np.nan), np.full(table.frequencies_hz.shape, np.nan)
    states, indicators = [""] * len(measured), [""] * len(measured)
    sudden, decision, last_s = SuddenChange(rule.quick_s, rule), Decision(rule), -np.inf
    for rows in _in_batches(order[np.isfinite(measured[order, 0])]):
        compared = compare(model, measured[rows], table.temperatures_c[rows], 1.0, rule)
        expected_hz[rows] = usual_hz * np.exp(compared.expected.centre[:, 1:])
        chance = compared.errors[:1].ravel().tolist()
        columns: list[Any] = [rows, times[rows], measured[rows, 1:], compared.expected.in_range]
        for row, time_s, ratios, in_range, *readings in zip(
            *(column.tolist() for column in columns), pattern(compared, rule), common_drop(compared, rule), strict=True
        ):
            missing = [mode for mode, ratio in enumerate(ratios) if ratio != ratio]
            step = sudden.read(time_s, ratios, chance) if dated else None
            if verdict := decision.decide([*readings, step], time_s - last_s, missing=missing, in_range=in_range):
                scores[row], states[row], indicators[row] = verdict.score, verdict.state, verdict.deciding.indicator
            last_s = time_s
    return Judgement(scores, states, indicators, expected_hz)


def write_judgement(table: FrequencyTable, judgement: Judgement, path: Path) -> None:
    figures = np.column_stack([judgement.scores, table.temperatures_c, table.frequencies_hz, judgement.expected_hz])
    names = [as_text(name) for name in table.names]
    header = [
        "row",
        "time",
        "score",
        "state",
        "temperature_c",
        *names,
        *(f"{name}_expected" for name in names),
        "indicator",
        "modes_missing",
    ]
    line = "%d,%s,%.5g,%s" + ",%.5g" * (figures.shape[1] - 1) + ",%s,%d\n"
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(header)
        for rows in _in_batches(np.arange(len(figures))):
            times = np.datetime_as_string(table.times[rows].round().astype("M8[s]"), timezone="UTC").tolist()
            scores, *rest = figures[rows].T.tolist()
            states, indicators = (
                [each[row] for row in rows.tolist()] for each in (judgement.states, judgement.indicators)
            )
            missing = np.isnan(table.frequencies_hz[rows]).sum(axis=1).tolist()
            text = "".join(
                line % cells
                for cells in zip((rows + 1).tolist(), times, scores, states, *rest, indicators, missing, strict=True)
            )
            file.write(text.replace(",nan", ",").replace(",NaT", ","))


def _in_batches(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // _BATCH_ROWS + 1)


def _load(chunks: Iterable[Floats], path: Path) -> Floats:
    """Without the rows that hold nothing, such as one of dashes for units."""
    parts, cells = [], 0
    for chunk in chunks:
        if (cells := cells + chunk.size) > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit for a table of frequencies. Split it.")
        parts.append(chunk[np.isfinite(chunk).any(axis=1)])
    if not sum(map(len, parts)):
        raise InputError(f"{path} has no rows of numbers.")
    return np.concatenate(parts)


def _unix_times(times: Floats) -> Floats:
    """NaN where they are no dates."""
    known = times[np.isfinite(times)]
    scale = date_scale(known.min()) if len(known) else None
    return times * scale[0] + scale[1] if scale and scale == date_scale(known.max()) else np.full(len(times), np.nan)


def _series(ratios: Floats) -> Floats:
    """The median logarithm of the modes that were found, then each one's."""
    return np.column_stack([median(np.log(ratios)), np.log(ratios)])
