"""A table of frequencies as one HTML file: each mode over time and against temperature, with its lasting steps."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.evaluation.frequencies import (
    UNDATED_STEP_S,
    FrequencyTable,
    Judgement,
    read_frequencies,
)
from spanwatch_host.evaluation.steps import (
    DAY_S,
    LEAST_DAYS,
    ModeHistory,
    Step,
    analyse_mode,
)
from spanwatch_host.evaluation.temperature_plot import plot_against_temperature
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.reporting.documents import render_page
from spanwatch_host.reporting.figures import RED, PlainFigure
from spanwatch_host.reporting.history import (
    SCORE_LIMITS,
    Axis,
    Line,
    Panel,
    bin_extremes,
    plot_history,
)
from spanwatch_host.reporting.sections import Section, Table
from spanwatch_shared.arrays import Floats
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.detector.reports import State

_MOST_BINS = 900
"""About one for each pixel."""
_LEAST_BINS = 250
_BINS_OF_ALL_MODES = 6000
_ROWS_FOR_A_MEDIAN = 12
_GREY_STYLE = 6
_MOST_PERIODS = 50
_BESIDE_FREQUENCY = {"damping": ("Damping, %", 100.0), "mac": ("MAC", 1.0)}
"""The ending of each column, the title of its panel, and the factor to that panel's unit."""
_LEAST_RANGES = {"MAC": (0.8, 1.02)}


@dataclass(frozen=True)
class _Timeline:
    times_s: Floats
    """Undated rows are an hour apart."""
    is_dated: bool
    bins: int

    @property
    def first_s(self) -> float:
        return float(np.nanmin(self.times_s))

    def name(self, time_s: float, form: str = "%Y-%m-%d") -> str:
        if self.is_dated:
            return datetime.fromtimestamp(time_s, UTC).strftime(form)
        return f"row {round(time_s / UNDATED_STEP_S) + 1:,}"

    def places(self, times_s: Floats) -> Floats:
        return times_s if self.is_dated else times_s / UNDATED_STEP_S + 1

    def plot(self, series: dict[str, Floats], steps: Sequence[Step] = ()) -> PlainFigure:
        """Draw a panel for each series, and rule a line through them at each step."""
        axis, panels = self.panels(series)
        figure = plot_history(axis, panels)
        for step in steps:
            [place] = axis.labels(self.places(np.array([step.first_after_s])))
            line = {"color": RED, "width": 1.5, "dash": "dash"}
            rule = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "opacity": 1, "line": line}
            figure["layout"]["shapes"].append(rule | {"x0": place, "x1": place})
            label = {"text": _percent(step), "font": {"color": RED}, "showarrow": False}
            figure["layout"]["annotations"].append(
                label | {"x": place, "y": 1, "yref": "paper", "yanchor": "bottom"}
            )
        return figure

    def panels(self, series: dict[str, Floats]) -> tuple[Axis, list[Panel]]:
        values = np.column_stack(list(series.values()))
        has_time = np.isfinite(self.times_s)
        places = self.places(self.times_s[has_time])
        middles, lows, highs = bin_extremes(places, values[has_time], self.bins)
        panels = [
            Panel(
                title,
                [Line(title, lows[:, at], highs[:, at])],
                least_range=_LEAST_RANGES.get(title, ()),
            )
            for at, title in enumerate(series)
        ]
        if len(places) > _ROWS_FOR_A_MEDIAN * self.bins and np.ptp(places):
            bins = places // (np.ptp(places) / self.bins)
            medians = pd.DataFrame(values[has_time]).groupby(bins).transform("median").to_numpy()
            _, middle, _ = bin_extremes(places, medians, self.bins)
            panels = [
                replace(panel, lines=[*panel.lines, Line("Median", line, line, style=_GREY_STYLE)])
                for panel, line in zip(panels, middle.T, strict=True)
            ]
        axis = Axis("Time (UTC)", middles, 0.0) if self.is_dated else Axis("Row", middles)
        return axis, panels


@dataclass(frozen=True)
class _Mode:
    name: str
    frequencies_hz: Floats
    history: ModeHistory

    @property
    def title(self) -> str:
        name = re.sub(r"^mode(?=\d)", "Mode ", self.name.removesuffix("_hz"))
        return f"{name}, {np.nanmedian(self.frequencies_hz):#.3g} Hz"

    @property
    def steps(self) -> list[Step]:
        return [step for step in self.history.steps if not step.may_be_frost]


def write_history_report(table: pd.DataFrame, path: Path, title: str) -> None:
    """Write the report of a table that has the columns of `spanwatch history`."""
    write_atomically(path, render_frequencies(read_frequencies(table, None, ReadOptions()), title))


def render_frequencies(
    table: FrequencyTable,
    title: str,
    judgement: Judgement | None = None,
    notes: Sequence[str] = (),
) -> str:
    """Render the report. With a `judgement` of the table's last rows, it opens with the verdicts and their `notes`."""
    is_dated = bool(np.isfinite(table.times).any())
    times_s = table.times if is_dated else UNDATED_STEP_S * np.arange(len(table.times))
    bins = int(np.clip(_BINS_OF_ALL_MODES // len(table.names), _LEAST_BINS, _MOST_BINS))
    timeline = _Timeline(times_s, is_dated, bins)
    modes = [
        _Mode(name, hertz, analyse_mode(times_s, hertz, table.temperatures_c, is_dated=is_dated))
        for name, hertz in zip(
            table.names, np.ascontiguousarray(table.frequencies_hz.T), strict=True
        )
        if np.isfinite(hertz + times_s).any()
    ]
    sections = _verdicts(judgement, notes, timeline) if judgement else []
    sections += [*_steps(modes, timeline), _overview(table, modes, timeline)]
    if np.isfinite(table.others.get("tension_kn", np.nan)).any():
        sections.append(_tension(table, timeline))
    for mode in modes:
        sections += _mode_sections(mode, table, timeline)
    return render_page(title, sections)


def _verdicts(judgement: Judgement, notes: Sequence[str], timeline: _Timeline) -> list[Section]:
    timeline = replace(timeline, times_s=timeline.times_s[-len(judgement.scores) :])
    rows = pd.DataFrame(
        {
            "time_s": timeline.times_s,
            "score": judgement.scores,
            "state": list(map(str, judgement.states)),
            "reason": judgement.reasons,
        }
    )
    rows = rows.dropna().sort_values("time_s", kind="stable")
    counts = [f"{count:,} {state}" for state, count in rows["state"].value_counts().items()]
    text = (
        f"Rows: {', '.join(counts) or 'none has a frequency'}. A score over 1 is watch. "
        "A score that stays over 2 is alarm, which calls for an inspection."
    )
    axis, [panel] = timeline.panels({"Score": judgement.scores})
    top = 1.1 * np.nanmax([SCORE_LIMITS["alarm"], rows["score"].max()])
    figure = plot_history(axis, [replace(panel, levels=SCORE_LIMITS, top=top, share=2)])
    sections = [Section("Verdicts", " ".join([text, *notes]), figure=figure)]

    rows["period"] = (rows["state"] != rows["state"].shift()).cumsum()
    rows["is_alarm"] = rows["state"] == State.ALARM
    periods = rows[rows["state"].isin([State.WATCH, State.ALARM])].groupby("period")
    if not len(periods):
        return sections
    worst = rows.loc[periods["score"].idxmax()].set_index("period")
    worst["first_s"] = periods["time_s"].min()
    worst["last_s"] = periods["time_s"].max()
    worst["rows"] = periods.size()
    listed = worst.sort_values(["is_alarm", "rows"], ascending=False).head(_MOST_PERIODS)
    cells = [
        [
            *(timeline.name(each[end], "%Y-%m-%d %H:%M") for end in ("first_s", "last_s")),
            each["state"],
            f"{each['score']:.2f}",
            each["reason"],
        ]
        for each in listed.sort_index().to_dict("records")
    ]
    text = ""
    if len(listed) < len(worst):
        text = f"{len(listed)} of {len(worst):,} periods: alarms first, and the longest."
    header = ("from", "to", "state", "highest score", "why")
    return [*sections, Section("Periods in watch or alarm", text, Table(header, cells))]


def _steps(modes: Sequence[_Mode], timeline: _Timeline) -> list[Section]:
    found = [(step, mode) for mode in modes for step in mode.history.steps]
    found.sort(key=lambda each: each[0].first_after_s)

    def listed(*, may_be_frost: bool) -> Table | None:
        rows = [
            [_when(step, timeline), mode.title, _percent(step)]
            for step, mode in found
            if step.may_be_frost == may_be_frost
        ]
        return Table(("when", "mode", "change of frequency"), rows) if rows else None

    short = [mode.title for mode in modes if math.isinf(mode.history.least_step)]
    lasting = listed(may_be_frost=False)
    sentences = []
    if len(short) < len(modes):
        sentences.append(
            "Find the cause of each: works, a moved sensor and damage can all make a step."
            if lasting
            else "None was found."
        )
        sentences.append(
            "A step is a change that lasts, and is far larger than the mode's other changes in as long a time. "
            "It shows after a week. Slow drift is no step, and a step in a gap or in frost must be larger to be found."
        )
    if short or not modes:
        which = "; ".join(short) if len(short) < len(modes) else "any mode"
        sentences.append(
            f"Steps were not sought in {which}: that takes {LEAST_DAYS} days without frost."
        )
    sections = [Section("Lasting steps", " ".join(sentences), lasting)]
    if frost := listed(may_be_frost=True):
        text = "With no temperature for these dates, they cannot be told from frost or a season."
        sections.append(Section("Changes that the weather could explain", text, frost))
    return sections


def _when(step: Step, timeline: _Timeline) -> str:
    after = timeline.name(step.first_after_s)
    if step.first_after_s - step.last_before_s <= DAY_S:
        return f"about {after}"
    return f"between {timeline.name(step.last_before_s)} and {after}"


def _percent(step: Step) -> str:
    return f"{math.expm1(step.change):+.1%}"


def _overview(table: FrequencyTable, modes: Sequence[_Mode], timeline: _Timeline) -> Section:
    first = timeline.name(timeline.first_s)
    last = timeline.name(float(np.nanmax(timeline.times_s)))
    sentences = [
        f"{len(table.times):,} rows, from {first} to {last}.",
        "Plots over time show the lowest and the highest value at each place, so no dip is hidden. "
        "On a long record, a grey line gives the median.",
    ]
    if not timeline.is_dated:
        sentences.append("The rows have no dates, and are taken to be an hour apart.")
    if all(mode.history.curve is None for mode in modes):
        sentences.append("Nothing is compensated: that takes a temperature for most rows.")
    if empty := [name for name in table.names if name not in {mode.name for mode in modes}]:
        sentences.append(f"Never found: {', '.join(empty)}.")
    rows = [
        [
            mode.title,
            f"{np.isfinite(mode.frequencies_hz).mean():.0%}",
            _scatter(mode.frequencies_hz),
            _scatter(mode.history.compensated_hz) if mode.history.curve else "",
            f"{mode.history.days_searched:,}",
            f"{mode.history.least_step:.1%}" if math.isfinite(mode.history.least_step) else "",
        ]
        for mode in modes
    ]
    header = (
        "mode",
        "rows found",
        "standard deviation",
        "compensated",
        "days searched",
        "least step to show",
    )
    figure = None
    if np.isfinite(table.temperatures_c).any():
        figure = timeline.plot({"Temperature, °C": table.temperatures_c})
    return Section("The record", " ".join(sentences), Table(header, rows), figure)


def _scatter(frequencies_hz: Floats) -> str:
    return f"{np.nanstd(frequencies_hz) / np.nanmean(frequencies_hz):.2%}"


def _tension(table: FrequencyTable, timeline: _Timeline) -> Section:
    titles = {"tension_kn": "Tension, kN", "tension_std_kn": "Its standard uncertainty, kN"}
    series = {title: table.others[name] for name, title in titles.items() if name in table.others}
    return Section("Tension", "As measured, with no compensation.", figure=timeline.plot(series))


def _mode_sections(mode: _Mode, table: FrequencyTable, timeline: _Timeline) -> list[Section]:
    history = mode.history
    series = {"Measured, Hz": mode.frequencies_hz}
    if history.curve:
        series[f"Compensated to {history.reference_c:.0f} °C, Hz"] = history.compensated_hz
    for ending, (title, factor) in _BESIDE_FREQUENCY.items():
        values = table.others.get(f"{mode.name.removesuffix('_hz')}_{ending}")
        if values is not None and np.isfinite(values).any():
            series[title] = factor * values
    sections = [Section(mode.title, figure=timeline.plot(series, mode.steps))]
    if history.curve:
        starts_s = [step.first_after_s for step in mode.steps]
        names = [f"From {timeline.name(at)}" for at in [timeline.first_s, *starts_s]]
        stretches = np.searchsorted(starts_s, timeline.times_s, side="right")
        figure = plot_against_temperature(
            table.temperatures_c, mode.frequencies_hz, history, stretches, names, timeline.bins
        )
        sections.append(Section(f"{mode.title}, against temperature", figure=figure))
    return sections
