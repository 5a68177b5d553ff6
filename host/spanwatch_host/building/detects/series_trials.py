"""Trials of the frequency indicators alone, on measured frequencies. These reach over hours and days at little cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.building.detects.search import GREATEST_DROP, MARGIN, Search
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.detects import LeastDrop
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.frequency_judge import judge_series
from spanwatch_shared.detector.indicators import ALARM_SCORE, WATCH_SCORE
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.detector.reports import State
from spanwatch_shared.signal.minutes import MINUTE_S

_TRIAL_DAYS = 12
_HEALTHY_DAYS = 5
"""Before a drop that is timed."""
_MOST_TRIALS = 3
_ROWS_A_DAY = 6
_ROWS_BEFORE_STEP = 10
_ROWS_AFTER_STEP = 25


@dataclass(frozen=True)
class Track:
    """Measured frequencies, in time order."""

    is_dated: bool
    times: Floats
    ratios: Floats
    """The logarithm of each mode's frequency over the baseline's, shape (rows, modes)."""
    temperatures_c: Floats

    def rows(self, which: Ints) -> "Track":
        return Track(
            self.is_dated, self.times[which], self.ratios[which], self.temperatures_c[which]
        )

    def lowered(self, mode: int | None, drop: float, growth: Floats | float = 1.0) -> "Track":
        """Lower one mode, or all if `mode` is None. `growth` is the share of the drop that each row has."""
        ratios = self.ratios.copy()
        ratios[:, slice(None) if mode is None else [mode]] += np.log1p(
            -drop * np.reshape(growth, (-1, 1))
        )
        return replace(self, ratios=ratios)


@dataclass(frozen=True)
class _Judged:
    scores: Floats
    """0 for a row that has none."""
    watch_time: float
    """Of the first row in that state; infinite if there is none."""
    alarm_time: float


def as_track(measured: Sequence[Measurement], bundle: Bundle) -> Track:
    """Put windows in time order. Undated ones are timed from the start of their stream."""
    lasts = [each.window.minutes[-1] for each in measured]
    times = np.array([minute.end_s if minute.time is None else minute.time for minute in lasts])
    modes_hz = np.array([mode.frequency_hz for mode in bundle.baseline.modes])
    ratios = np.log(np.array([each.frequencies_hz for each in measured]) / modes_hz)
    temperatures_c = np.array([each.window.temperature_c for each in measured], dtype=float)
    is_dated = all(minute.time is not None for minute in lasts)
    return Track(is_dated, times, ratios, temperatures_c).rows(np.argsort(times, kind="stable"))


def runs_of_days(track: Track) -> list[Track]:
    """Take a few runs of days from across a dated baseline. One that is too short is played again.

    Each run is dated to follow the baseline, as real days will, since limits widen on dates that it has not seen.
    """
    days = (track.times // DAY_S).astype(int)
    each_day = np.split(np.arange(len(days)), np.flatnonzero(np.diff(days)) + 1)
    each_day = [rows[:: -(-len(rows) // _ROWS_A_DAY)] for rows in each_day]
    length = _HEALTHY_DAYS + _TRIAL_DAYS
    count = min(_MOST_TRIALS, max(1, len(each_day) // length))
    runs = []
    for number in range(count):
        first = max(0, round((number + 0.5) * len(each_day) / count - length / 2))
        chosen = [each_day[(first + day) % len(each_day)] for day in range(length)]
        dates = np.repeat(
            days[-1] + 1 + np.arange(-_HEALTHY_DAYS, _TRIAL_DAYS), list(map(len, chosen))
        )
        run = track.rows(np.concatenate(chosen))
        runs.append(replace(run, times=DAY_S * dates + run.times % DAY_S))
    return runs


def over_days(
    bundle: Bundle, runs: Sequence[Track], mode: int | None, guess: float, quick: LeastDrop
) -> LeastDrop:
    """Find the least drops that hold a state late in a run of days, where they are under the `quick` ones."""
    trials = [run.rows(np.flatnonzero(run.times >= _onset(run))) for run in runs]

    def score(drop: float) -> float:
        scores = (_judge(bundle, trial.lowered(mode, drop)).scores for trial in trials)
        return float(np.median(np.concatenate([each[len(each) // 2 :] for each in scores])))

    def after_s(drop: float | None, state: State) -> float | None:
        if drop is None:
            return None
        delays_s = []
        for run in runs:
            growth = np.heaviside(run.times - _onset(run), 1)
            judged = _judge(bundle, run.lowered(mode, MARGIN * drop, growth), _onset(run))
            delays_s.append(
                (judged.alarm_time if state is State.ALARM else judged.watch_time) - _onset(run)
            )
        return min(float(np.median(delays_s)), _TRIAL_DAYS * DAY_S)

    search = Search(score, guess)
    watch = search.least(WATCH_SCORE, up_to=(quick.watch or GREATEST_DROP) / MARGIN)
    alarm = search.least(ALARM_SCORE, up_to=(quick.alarm or GREATEST_DROP) / MARGIN)
    return LeastDrop(watch, alarm, after_s(watch, State.WATCH), after_s(alarm, State.ALARM))


def at_once(
    bundle: Bundle, typical: Track, mode: int | None, guess: float, quick: LeastDrop
) -> LeastDrop:
    """Find the least steps that give each state, where they are under the `quick` drops."""
    step_s = max(
        float(np.median(np.diff(typical.times))) if len(typical.times) > 1 else 0.0, MINUTE_S
    )
    window_rows = int(np.ceil(bundle.decision_s / step_s))
    places = np.arange(-_ROWS_BEFORE_STEP - window_rows, window_rows + _ROWS_AFTER_STEP)
    run = replace(
        typical.rows(places % len(typical.times)),
        times=typical.times[0] + step_s * (places - places[0]),
    )
    # A window shows a step only as far as it has filled with the signal after it.
    growth = np.clip(places / window_rows, 0, 1)

    def score(drop: float) -> float:
        judged = _judge(bundle, run.lowered(mode, drop, growth))
        highest = float(judged.scores.max())
        return highest if np.isfinite(judged.alarm_time) else min(highest, ALARM_SCORE / MARGIN)

    search = Search(score, guess)
    watch = search.least(WATCH_SCORE, up_to=quick.watch or GREATEST_DROP)
    return LeastDrop(watch, search.least(ALARM_SCORE, up_to=quick.alarm or GREATEST_DROP))


def first_guess(bundle: Bundle, typical: Track, mode: int | None, guess: float) -> float:
    """Find the drop that the frequency indicators alone take to `watch`. The whole detector's trials start there."""
    search = Search(
        lambda drop: float(np.median(_judge(bundle, typical.lowered(mode, drop)).scores)), guess
    )
    return search.least(WATCH_SCORE) or guess


def _onset(run: Track) -> float:
    return float(DAY_S * (run.times[0] // DAY_S + _HEALTHY_DAYS))


def _judge(bundle: Bundle, track: Track, since: float = -np.inf) -> _Judged:
    columns = (track.times, track.ratios, track.temperatures_c)
    verdicts = list(
        judge_series(bundle.baseline.frequencies, bundle.rule, *columns, is_dated=track.is_dated)
    )
    scores = np.array([verdict.score if verdict else 0.0 for verdict in verdicts])
    alarmed = np.array(
        [verdict is not None and verdict.state is State.ALARM for verdict in verdicts]
    )
    times = np.where(track.times >= since, track.times, np.inf)
    return _Judged(
        scores, times[scores > WATCH_SCORE].min(initial=np.inf), times[alarmed].min(initial=np.inf)
    )
