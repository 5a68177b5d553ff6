"""The ratios of each mode's amplitude between nodes, against those learnt: whether they changed, and where."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spanwatch_host.hub.domain.structures.joining import STEP_S, Windows
from spanwatch_host.hub.domain.structures.trend import steady_days
from spanwatch_host.modal.location import Location, ModalState, locate
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.measuring_rule import SensorRule
from spanwatch_shared.detector.indicators import to_score
from spanwatch_shared.detector.indicators.frequencies import median

HOUR_S = 3600.0
DAY_S = 86400.0
LEAST_WINDOWS = 3
"""Fewer say too little of their own scatter."""
LEARNING_S = 28 * DAY_S
NEW_DAY_RISE = 0.08
"""The limit for `watch`. A new day can move a ratio by 4%, and flexibility goes with its square."""
_LEAST_TREND = NEW_DAY_RISE / 2
"""Learning takes in half of a trend, so one under this costs an eighth of the limit for `alarm` at most."""
_SIGMAS = 4.0
_TREND_SIGMAS = 8.0
"""The best of hundreds of fits to a month of weather often passes four standard errors."""
_LEAST_SCATTER = 0.0005
_ALARM_DROP = 0.02
"""An alarm needs a mode to have dropped so far against the others, which no sensor's mount or gain can cause."""
_PATTERN_MISFIT = 0.1
"""The share of a pattern of frequency drops that even the nearest sensor's amplitudes leave unexplained."""
_LEAST_CHANCE = 0.8
"""A place is named if it is so likely."""
_GAIN_SHARE = 0.9
"""A gain must explain so much of the change in all ratios. Damage too can raise all of one node's, but unevenly."""


@dataclass(frozen=True)
class RatioBaseline:
    state: ModalState
    """Its scatters are those of one hour."""
    hours: int
    days: int


@dataclass(frozen=True)
class RatioChange:
    rises: Floats
    """Of the flexibility at each node, as a share. NaN where a node has no part."""
    errors: Floats
    score: float = 0.0
    """1 and 2 at the limits for `watch` and `alarm`."""
    changed: bool = False
    """Whether it is past the learnt scatter, which can be far under those limits."""
    nearest: int | None = None
    """The node nearest the likely place. None if nothing changed, or if no place stands out."""
    gain: tuple[int, float] | None = None
    """A node whose gain has clearly changed, and by what factor. All else is as if it had not."""


def summarise(windows: Windows) -> RatioBaseline | None:
    """Scatter is the larger of that within hours and that between them. None if no mode has two nodes."""
    hours = [state for hour in _by_the_hour(windows) if (state := _state_of(hour))]
    return _pooled(hours, windows) if hours else None


def learn(windows: Windows, now: float) -> RatioBaseline | None:
    """Learn from the hours before any lasting rise in flexibility began, in which no node was in alarm.

    One that differs from those before it counts only once it is a day old, and only if a new day can do as much.
    """
    windows = _before_any_trend(windows)
    kept: list[ModalState] = []
    is_kept = np.zeros(len(windows), dtype=bool)
    baseline = None
    for hour in _by_the_hour(windows[windows.is_calm]):
        if (state := _state_of(hour)) is None:
            continue
        change = baseline and compare(baseline, RatioBaseline(state, 1, 1))
        if not change or not (
            change.gain or change.score >= 1 or (change.changed and hour.ends[-1] > now - DAY_S)
        ):
            kept.append(state)
            is_kept |= np.isin(windows.ends, hour.ends)
            if baseline is None or len(kept) >= 1.2 * baseline.hours:
                baseline = _pooled(kept, windows[is_kept])
    return _pooled(kept, windows[is_kept]) if kept else None


def compare(
    before: RatioBaseline, after: RatioBaseline, spans: Sequence[str] = ()
) -> RatioChange | None:
    """`spans` has each node's, or is empty. None if the two share no mode at two nodes."""
    scatters = {
        name: np.fmax(getattr(before.state, name), getattr(after.state, name))
        for name in ("frequency_scatter", "amplitude_scatter")
    }
    healthy, present = (
        replace(
            each.state,
            **{name: scatter / math.sqrt(each.days) for name, scatter in scatters.items()},
        )
        for each in (before, after)
    )
    if gain := _gain(healthy, present):
        factors = np.where(np.arange(present.amplitudes.shape[1]) == gain[0], gain[1], 1)
        present = replace(present, amplitudes=present.amplitudes / factors)
    found = locate(healthy, present)
    if np.isnan(found.rises).all():
        return None
    drops = np.log(healthy.frequencies_hz / present.frequencies_hz)
    odds, pattern_sigmas = _pattern(drops, healthy, present)
    limits = np.maximum(NEW_DAY_RISE, _SIGMAS * found.errors)
    score = float(np.nanmax(to_score(found.rises, limits, 2 * limits)))
    if score > 1.5 and not np.nanmax(drops) - median(drops) > _ALARM_DROP:
        score = 1.5
    sigmas = np.nan_to_num(found.sigmas).clip(0)
    # Under the limit, a change counts only where ratios and frequencies point to the same node.
    agree = (sigmas > 0) & (pattern_sigmas > 1) & (np.hypot(sigmas, pattern_sigmas) > _SIGMAS)
    changed = score >= 1 or bool(agree.any())
    nearest = _nearest(found, odds, spans) if changed else None
    gain = gain if gain and abs(math.log(gain[1])) > SensorRule.gain_margin else None
    return RatioChange(found.rises, found.errors, score, changed, nearest, gain)


def _before_any_trend(windows: Windows) -> Windows:
    """Hold each day against the first, which cannot follow a slow change as the mean of all days does."""
    day_numbers = _day_numbers(windows)
    days = {
        day: found
        for day in np.unique(day_numbers)
        if (found := summarise(windows[day_numbers == day]))
    }
    first = next(iter(days.values()), None)
    rises = {
        day: change.rises
        for day, found in days.items()
        if first and (change := compare(first, found))
    }
    numbers = np.array(list(rises))
    count = steady_days(
        numbers, np.array(list(rises.values())), least_rise=_LEAST_TREND, sigmas=_TREND_SIGMAS
    )
    return windows if count == len(numbers) else windows[day_numbers <= numbers[count - 1]]


def _day_numbers(windows: Windows) -> Floats:
    return (windows.ends - windows.ends[:1]) // DAY_S


def _by_the_hour(windows: Windows) -> Iterator[Windows]:
    start = 0
    while start < len(windows):
        stop = int(np.searchsorted(windows.ends, windows.ends[start] + HOUR_S - STEP_S / 2))
        yield windows[start:stop]
        start = stop


def _state_of(hour: Windows) -> ModalState | None:
    enough = np.isfinite(hour.amplitudes).sum(axis=0) >= LEAST_WINDOWS
    enough &= enough.sum(axis=1, keepdims=True) > 1
    if not enough.any():
        return None
    amplitudes = np.where(enough, hour.amplitudes, np.nan)
    shapes, shape_scatter, shape_counts = _two_way(np.log(amplitudes))
    hertz, scatter, counts = _two_way(np.log(median(hour.frequencies_hz)))
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = (
            np.maximum(each, _LEAST_SCATTER)
            for each in (scatter / counts**0.5, shape_scatter / shape_counts**0.5)
        )
        return ModalState(np.exp(hertz), np.exp(shapes), *errors)


def _pooled(hours: Sequence[ModalState], windows: Windows) -> RatioBaseline:
    hertz, amplitudes, *within = (
        np.array(each) for each in zip(*(vars(hour).values() for hour in hours), strict=True)
    )
    centres = []
    scatters = []
    for values, errors in zip((hertz, amplitudes), within, strict=True):
        centre, between, _ = _two_way(np.log(values))
        centres.append(np.exp(centre))
        scatters.append(np.fmax(between, np.sqrt(_mean(errors**2))))
    days = len(np.unique(_day_numbers(windows)))
    return RatioBaseline(ModalState(*centres, *scatters), len(hours), days)


def _two_way(logs: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the first axis: the mean, scatter and count, once each row's level along the last axis is taken out."""
    centre = _mean(logs)
    levels = np.zeros(1)
    for _ in range(3):
        weights = np.where(np.isfinite(logs), np.exp(2 * centre) if logs.ndim == 3 else 1, 0)
        moved = np.nansum(weights * (logs - centre), axis=-1, keepdims=True)
        levels = moved / (weights.sum(axis=-1, keepdims=True) + 1e-300)
        centre = _mean(logs - levels)
    counts = np.isfinite(logs).sum(axis=0)
    squares = np.nansum((logs - levels - centre) ** 2, axis=0)
    return (
        centre,
        np.where(counts > 1, np.sqrt(squares / np.maximum(counts - 1, 1)), np.nan),
        counts,
    )


def _mean(values: Floats) -> Floats:
    """Over the first axis, passing over NaN."""
    counts = np.isfinite(values).sum(axis=0)
    return np.where(counts > 0, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def _gain(healthy: ModalState, present: ModalState) -> tuple[int, float] | None:
    """Lost stiffness moves one mode's amplitude up and another's down. A gain moves them all alike."""
    changes = np.log(present.amplitudes / healthy.amplitudes)
    weights = np.where(
        np.isfinite(changes), 1 / (healthy.amplitude_scatter**2 + present.amplitude_scatter**2), 0
    )
    parts = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
    away = np.nan_to_num(changes - np.nansum(parts * changes, axis=1, keepdims=True))
    # The least-squares fit of one node's gain, beside each mode's own level.
    pulls = weights * away
    information = weights * (1 - parts) + 1e-12
    gains = pulls.sum(axis=0) / information.sum(axis=0)
    explained = gains * pulls.sum(axis=0)
    node = int(explained.argmax())
    modes_showing = np.sum(
        np.sign(gains[node]) * pulls[:, node] > _SIGMAS * np.sqrt(information[:, node])
    )
    past_chance = np.sum(pulls * away) - np.count_nonzero(weights)
    is_gain = modes_showing > 2 and explained[node] > _GAIN_SHARE * past_chance
    return (node, math.exp(gains[node])) if is_gain else None


def _pattern(drops: Floats, healthy: ModalState, present: ModalState) -> tuple[Floats, Floats]:
    """A mode's frequency drops by as much as it moves where stiffness is lost, so the drops point to a node too.

    For each node: the log odds of that, and how many standard errors fit it.
    """
    powers = np.nan_to_num(healthy.amplitudes) ** 2
    known = np.isfinite(drops) & powers.any(axis=1)
    weights = np.broadcast_to(
        1 / np.hypot(healthy.frequency_scatter, present.frequency_scatter), known.shape
    )[known]
    drops = drops[known]
    shares = powers[known] / powers[known].sum(axis=1, keepdims=True)
    seen, expected = (
        (each.T - np.average(each, 0, weights**2)[..., None]) * weights for each in (drops, shares)
    )
    fitting = (expected @ seen / (np.linalg.norm(expected, axis=1) + 1e-12)).clip(0)
    freedom = max(len(drops) - 2, 0)
    unexplained = seen @ seen - fitting**2 + _PATTERN_MISFIT * (seen @ seen) + freedom + 1e-12
    return -freedom / 2 * np.log(unexplained), fitting


def _nearest(found: Location, odds: Floats, spans: Sequence[str]) -> int | None:
    odds = np.where(np.isnan(found.rises), -np.inf, odds + found.sigmas.clip(0) ** 2 / 2)
    chances = np.exp(odds - odds.max())
    best = int(chances.argmax())
    if not (spans and spans[best]):
        return best
    return (
        best
        if chances[np.array(spans) == spans[best]].sum() >= _LEAST_CHANCE * chances.sum()
        else None
    )
