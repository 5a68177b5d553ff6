"""One simulated node's reports, as arrays with a row for each, judged by the detector's rule for frequencies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_host.demo.history import weather
from spanwatch_host.demo.history.minutes import MINUTES, Minutes
from spanwatch_host.demo.history.story import HOUR_S, Period, Placement, Story
from spanwatch_shared.arrays import Floats, Ints, Mask
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.explanation import explain_range, explain_verdict
from spanwatch_shared.detector.frequency_judge import judge_series
from spanwatch_shared.detector.indicators import WATCH_SCORE
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.detector.reports import REPORT_S, State
from spanwatch_shared.detector.temperature import expect

STATES = list(State)
_QUIET_STEP = 20
"""Far from any event the rule is asked once in so many minutes, and its verdict stands for those between."""
_CLOSE_S = HOUR_S
_WARMING_MINUTES = 4
_FAULT = "The signal is flat on z, y, x."


@dataclass(frozen=True)
class Flash:
    time: float
    bundle: Bundle

    @property
    def counter(self) -> int:
        return int(self.time)


@dataclass(frozen=True)
class Finding:
    """The rest of a verdict that is not `healthy`."""

    reason: str
    over_limit: tuple[str, ...] = ()
    held: bool = False


@dataclass(frozen=True)
class NodeReports:
    node: str
    flashes: Sequence[Flash]
    times: Floats
    runs: Ints
    """Counts the node's restarts."""
    models: Ints
    """The place in `flashes` of the model that made each report."""
    is_measured: Mask
    temperatures_c: Floats
    measured: Minutes
    stretches: Floats
    states: Ints
    """Places in `STATES`."""
    indicators: list[str]
    findings: dict[int, Finding]


def simulate_reports(
    story: Story, placement: Placement, flashes: Sequence[Flash], minutes: Minutes, draws: Ints
) -> NodeReports:
    """Make a node's reports. `draws` says, for each minute of the story, which of `minutes` it repeats."""
    node = placement.node
    times = story.period.start + REPORT_S * np.arange(1, len(draws) + 1)
    outages = [each.period for each in (*story.gaps, story.silence) if each.node == node]
    is_running = (times > placement.installed) & ~_within(times, outages)
    times = times[is_running]
    runs = np.cumsum(np.diff(times, prepend=times[0]) > REPORT_S).astype(int)
    models = np.searchsorted([flash.time for flash in flashes], times) - 1
    is_faulty = _within(
        times, [story.sensor_fault.period] if story.sensor_fault.node == node else []
    )
    is_measured = ~is_faulty & ~_warming_up(runs + models)
    damage = story.damage_of(placement.structure)
    celsius = weather.temperatures_c(times, story.period.end).round(2)

    rows = draws[is_running]
    measured = _measure(
        minutes, rows + MINUTES * _within(times, damage), times, celsius, story, flashes[0].bundle
    )
    for values in (measured.frequencies_hz, measured.amplitudes_um_s2):
        values[~is_measured] = np.nan
    for values in (measured.rms, measured.peak, measured.ppv_mm_s):
        values[is_faulty] = 0
    if story.shock.node == node:
        row = np.searchsorted(times, story.shock.time)
        measured.peak[row, 0] = story.shock.peak_m_s2
        measured.rms[row, 0] = round(story.shock.peak_m_s2 / 20, 4)
        measured.ppv_mm_s[row] = story.shock.ppv_mm_s
    measured.score[:] = np.where(is_measured, minutes.score[rows], np.nan)

    ratios = np.log(
        measured.frequencies_hz / [mode.frequency_hz for mode in flashes[0].bundle.baseline.modes]
    )
    reports = NodeReports(
        node=node,
        flashes=flashes,
        times=times,
        runs=runs,
        models=models,
        is_measured=is_measured,
        temperatures_c=celsius,
        measured=measured,
        stretches=np.exp(median(ratios)).round(4),
        states=np.where(
            is_faulty, STATES.index(State.SENSOR_FAULT), STATES.index(State.WARMING_UP)
        ),
        indicators=[""] * len(times),
        findings=dict.fromkeys(np.flatnonzero(is_faulty).tolist(), Finding(_FAULT)),
    )
    edges = [
        edge
        for each in (*damage, *outages, story.sensor_fault.period)
        for edge in (each.start, each.end)
    ]
    close = [Period(edge - _CLOSE_S, edge + _CLOSE_S) for edge in edges]
    for place, flash in enumerate(flashes):
        own = np.flatnonzero(is_measured & (models == place))
        _judge(reports, flash.bundle, ratios, own, _within(times[own], close))
    return reports


def _within(times: Floats, periods: Sequence[Period]) -> Mask:
    found = np.zeros(len(times), dtype=bool)
    for period in periods:
        found |= (times > period.start) & (times <= period.end)
    return found


def _warming_up(starts: Ints) -> Mask:
    """Mark the first minutes after each rise in a count of restarts and flashes."""
    return np.asarray(np.arange(len(starts)) - np.searchsorted(starts, starts) < _WARMING_MINUTES)


def _measure(
    minutes: Minutes, rows: Ints, times: Floats, celsius: Floats, story: Story, bundle: Bundle
) -> Minutes:
    level = weather.traffic(times, story.period.end)[:, None]
    return Minutes(
        frequencies_hz=_rounded(
            minutes.frequencies_hz[rows] * weather.frequency_factors(times, celsius, bundle)
        ),
        amplitudes_um_s2=_rounded(minutes.amplitudes_um_s2[rows] * level),
        rms=_rounded(minutes.rms[rows] * level),
        peak=_rounded(minutes.peak[rows] * level),
        ppv_mm_s=_rounded(minutes.ppv_mm_s[rows] * level[:, 0]),
        ppv_hz=minutes.ppv_hz[rows],
        score=minutes.score[rows],
    )


def _rounded(values: Floats) -> Floats:
    """Keep four digits, as a node does."""
    scales = 10 ** np.maximum(3 - np.floor(np.log10(values)), 0)
    return np.asarray(np.rint(values * scales) / scales)


def _judge(
    reports: NodeReports, bundle: Bundle, ratios: Floats, rows: Ints, is_close: Mask
) -> None:
    """Fill in the verdicts of these rows. Their scores hold, so far, what the detector gave the healthy signal."""
    model = bundle.baseline.frequencies
    is_asked = is_close | (np.arange(len(rows)) % _QUIET_STEP == 0)
    asked = rows[is_asked]
    celsius = reports.temperatures_c[asked]
    changes = (
        ratios[asked]
        - expect(model, celsius, median(ratios[asked]), bundle.rule.frequency).centre[:, 1:]
    )
    modes_hz = [mode.frequency_hz for mode in bundle.baseline.modes]
    starts = np.flatnonzero(is_asked).tolist()
    stops = [*starts[1:], len(rows)]
    scores = []
    states = []
    indicators = []
    for place, verdict in enumerate(
        judge_series(model, bundle.rule, reports.times[asked], ratios[asked], celsius)
    ):
        assert verdict
        scores.append(verdict.score)
        states.append(STATES.index(verdict.state))
        indicators.append(verdict.deciding.indicator)
        if verdict.state is not State.HEALTHY:
            reason = explain_verdict(verdict, changes[place], modes_hz)
            if verdict.state is State.OUT_OF_RANGE:
                reason = f"{explain_range(model)} {reason}".strip()
            over_limit = tuple(
                each.indicator for each in verdict.readings if each.score > WATCH_SCORE
            )
            finding = Finding(reason, over_limit, verdict.held)
            reports.findings.update(
                dict.fromkeys(rows[starts[place] : stops[place]].tolist(), finding)
            )

    latest = np.cumsum(is_asked) - 1
    score = np.array(scores)[latest]
    of_signal = reports.measured.score[rows].clip(max=0.9)
    joint = np.where(score >= WATCH_SCORE, score, 1 - (1 - score) * (1 - of_signal))
    reports.measured.score[rows] = joint.round(4)
    reports.states[rows] = np.array(states)[latest]
    for row, place in zip(rows.tolist(), latest.tolist(), strict=True):
        reports.indicators[row] = indicators[place]
