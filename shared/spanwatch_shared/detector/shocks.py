"""Impacts and earthquakes: shaking that stands out from the last half minute, and from all of the baseline's
traffic."""

from dataclasses import dataclass, replace

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.signal.minutes import RawMinute
from spanwatch_shared.signal.quality import ABSURD
from spanwatch_shared.signal.units import GRAVITY

SHORT_S = 0.5
LONG_S = 30.0
RATIO = 8.0
"""The short-term mean square over the long-term one that triggers."""
GATE = 3.0
LIMIT = 6.0
"""Multiples of the baseline's highest peak. Every lorry on a quiet night passes the ratio, so it counts only over the
gate; over the limit, a peak triggers by itself."""
BARE_LIMIT = 0.2 * GRAVITY
"""The peak limit of a node that has no model to say what its traffic is like."""
HOLD_S = 30.0
"""After a trigger, all shaking for this long is one shock."""
PEAK_S = 1.0
"""A shock that has grown is told again once it has had no higher peak for this long."""
GROWN = 1.01
"""Less growth would not show in a message."""


@dataclass(frozen=True)
class Shock:
    before_end: int
    """How many samples before the end of the signal it triggered."""
    channel: int
    peak: float
    is_new: bool = True
    """Otherwise it is the shock that was last told, which has since grown."""


def describe_shock(peak: float, channel: str) -> str:
    """Word a shock, for alerts and reports alike."""
    return f"A shock reached {peak:.3g} m/s² on channel {channel}."


class Trigger:
    def __init__(self, bundle: Bundle | None, channel_count: int, peak_limit: float | None) -> None:
        loudest = bundle.sensor.loudest if bundle else np.full(channel_count, BARE_LIMIT / LIMIT)
        self._limits = LIMIT * loudest if peak_limit is None else np.full(channel_count, peak_limit)
        self._gates = np.minimum(GATE * loudest, self._limits) if bundle else self._limits
        self._held = self._since_peak = 0
        self._rest: Floats = np.zeros((channel_count, 1))
        self._grown: Shock | None = None
        self._peak = 0.0

    def check(self, signal: Floats, new: int, rate_hz: float) -> list[Shock]:
        """The shocks among the last `new` samples. `signal` is (channels, samples), and reaches back before them."""
        short = max(1, round(SHORT_S * rate_hz))
        long = round(LONG_S * rate_hz)
        total = signal.shape[1]
        start = total - new + self._held
        shocks = (
            self._follow(signal[:, total - new : start], rate_hz, ends=start <= total)
            if self._held
            else []
        )
        while start < total:
            # Gravity and a slow tilt are the middle of the recent signal.
            rest = _middle(signal[:, max(0, start - long) : max(start, long) : short])
            if np.isnan(rest).any():  # All of that was lost.
                rest = np.where(np.isnan(rest), _middle(signal[:, start:]), rest)
            highest = np.fmax.reduce(signal[:, start:], axis=1) - rest[:, 0]
            lowest = np.fmin.reduce(signal[:, start:], axis=1) - rest[:, 0]
            if not (np.maximum(highest, -lowest) > self._gates).any():  # As nearly always.
                break
            swing = np.abs(signal[:, start:] - rest)
            over = (swing > self._gates[:, None]) & (swing < ABSURD)
            if not over.any():
                break
            at = start + int(over.any(axis=0).argmax())
            burst = signal[:, at : at + short] - rest
            peaks = np.fmax.reduce(np.where(np.abs(burst) < ABSURD, np.abs(burst), 0), axis=1)
            channel = int((peaks / self._gates).argmax())
            earlier = (
                signal[channel, max(0, at - long - 4 * short) : max(0, at - 4 * short)]
                - rest[channel]
            )
            ratio = _mean_square(burst[channel]) / max(_mean_square(earlier), 1e-30)
            if (ratio > RATIO and len(earlier) > long // 2) or (peaks > self._limits).any():
                start = at + round(HOLD_S * rate_hz)
                self._rest = rest
                channel, _, self._peak = self._highest(signal[:, at:start])
                shocks.append(Shock(total - at, channel, self._peak))
            else:
                start = min(at + short, total)
        self._held = max(0, start - total)
        return shocks

    def _follow(self, signal: Floats, rate_hz: float, *, ends: bool) -> list[Shock]:
        self._since_peak += signal.shape[1]
        if signal.size and (highest := self._highest(signal))[2] > self._peak:
            channel, at, self._peak = highest
            self._grown = Shock(0, channel, self._peak, is_new=False)
            self._since_peak = signal.shape[1] - at
        if self._grown is None or not (ends or self._since_peak >= PEAK_S * rate_hz):
            return []
        grown = self._grown
        self._grown = None
        return [grown]

    def _highest(self, signal: Floats) -> tuple[int, int, float]:
        """The channel, place and size of the largest swing."""
        swing = np.abs(signal - self._rest)
        swing = np.where(swing < ABSURD, swing, 0)
        channel, at = np.unravel_index(swing.argmax(), swing.shape)
        return int(channel), int(at), float(swing[channel, at])


class MinuteShocks:
    """Runs the trigger on whole minutes, which are the same however the signal came, and notes its shocks in reports."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._trigger = Trigger(self._bundle, len(self._bundle.channels), None)
        self._before: Floats = np.empty((len(self._bundle.channels), 0))
        self._told_peak = 0.0

    def add_to(self, report: Report, minute: RawMinute) -> Report:
        """Complete the next minute's report. A shock that grows into it is told again, but not counted again."""
        if minute.first:
            self._start_afresh()
        signal = np.concatenate([self._before, minute.samples], axis=1)
        self._before = signal[:, -round((LONG_S + 4 * SHORT_S) * minute.rate_hz) :]
        told = []
        for shock in self._trigger.check(signal, minute.samples.shape[1], minute.rate_hz):
            if shock.is_new or shock.peak > GROWN * self._told_peak:
                self._told_peak = shock.peak
                told.append(shock)
        if not told:
            return report
        strongest = max(told, key=lambda shock: shock.peak)
        return replace(
            report,
            shocks=sum(shock.is_new for shock in told),
            shock_m_s2=float(f"{strongest.peak:.3g}"),
            shock_channel=self._bundle.channels[strongest.channel],
            shock_age_s=round(strongest.before_end / minute.rate_hz, 2)
            if strongest.is_new
            else None,
        )


def _middle(signal: Floats) -> Floats:
    """Take each channel's median, as a column, passing over what was lost."""
    ordered = np.sort(np.where(np.abs(signal) < ABSURD, signal, np.nan), axis=1)
    return np.asarray(ordered[np.arange(len(ordered)), np.isfinite(ordered).sum(axis=1) // 2, None])


def _mean_square(values: Floats) -> float:
    known = values[np.abs(values) < ABSURD]
    return float(known @ known / len(known)) if len(known) else 0.0
