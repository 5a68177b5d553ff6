"""Gives consecutive minutes their scores and states."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.detector import explanation, sensor_health
from spanwatch_shared.detector.assessment import assess, window_readings
from spanwatch_shared.detector.decision import Verdict
from spanwatch_shared.detector.frequency_judge import FrequencyJudge
from spanwatch_shared.detector.indicators import WATCH_SCORE, reconstruction
from spanwatch_shared.detector.indicators.frequencies import Series
from spanwatch_shared.detector.indicators.phrases import channel_names
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.detector.measurement import Measurement, Meter
from spanwatch_shared.detector.memory import Memory
from spanwatch_shared.detector.reports import Report, State, rounded
from spanwatch_shared.detector.window import SlidingWindow, without_quiet
from spanwatch_shared.signal.extraction import Minute
from spanwatch_shared.signal.minutes import MINUTE_S
from spanwatch_shared.signal.quality import Fault

_VERDICT_FIELDS = (
    "state",
    "score",
    "novelty",
    "indicator",
    "over_limit",
    "reason",
    "sensor_health",
    "stiffened",
)
_meters: WeakKeyDictionary[Bundle, Meter] = WeakKeyDictionary()


def meter_for(bundle: Bundle) -> Meter:
    """Made once, and kept for as long as the bundle is."""
    if bundle not in _meters:
        _meters[bundle] = Meter(bundle.spectrum, bundle.baseline, bundle.rule)
    return _meters[bundle]


class Judge:
    def __init__(self, bundle: Bundle, engine: Engine, memory: Memory) -> None:
        self._bundle = bundle
        self._engine = engine
        self._memory = memory
        self._meter = meter_for(bundle)
        self._names = channel_names(bundle.channels)
        self._window = SlidingWindow(bundle.spectrum, bundle.decision_s, bundle.rule.window)
        self._frequencies = FrequencyJudge(bundle.rule, memory)
        self._last: Report | None = None
        self._quiet_minutes = 0

    def judge(self, minute: Minute, report: Report, start_time: float | None) -> Report:
        """Complete a minute's report. `start_time` is when the stream began, for minutes that carry no time."""
        bundle = self._bundle
        if faulty(minute, bundle.rule.window.least_good_share):
            return _sensor_fault(report, explanation.explain_faults(minute.faults, self._names))
        if needed := bundle.unsuited_rate(minute.rate_hz):
            return _sensor_fault(
                report, f"The sample rate is {minute.rate_hz:.4g} Hz; the model needs {needed}."
            )
        report = self._with_tilt(report, minute)
        is_too_short = not len(minute.rows) and len(minute.faults) < bundle.spectrum.frames_per_row
        minute = without_quiet(minute, bundle.baseline.quiet_level)
        self._quiet_minutes = 0 if len(minute.rows) else self._quiet_minutes + 1
        if (window := self._window.add(minute)) is None:
            return self._between_measurements(report, minute, is_too_short=is_too_short)
        self._last = self._judge_window(report, self._meter.measure(window), start_time)
        return self._last

    def _with_tilt(self, report: Report, minute: Minute) -> Report:
        sensor = self._bundle.sensor
        if not sensor.calibrated or len(self._names) == 1:
            return report
        tilt_deg = sensor_health.tilt_deg(minute.mean, sensor.offset)
        return report if tilt_deg is None else replace(report, tilt_deg=round(tilt_deg, 3))

    def _between_measurements(
        self, report: Report, minute: Minute, *, is_too_short: bool
    ) -> Report:
        """Repeat the last verdict for as long as the baseline's quiet could last: quiet between trains is normal."""
        last = self._last
        longest_s = max(self._bundle.baseline.longest_quiet_s, self._bundle.decision_s)
        if last and minute.end_s - last.end_s <= longest_s:
            verdict = {name: getattr(last, name) for name in _VERDICT_FIELDS}
            return replace(report, **verdict, held=last.state is State.ALARM)
        if self._quiet_minutes * MINUTE_S <= longest_s:
            return self._unmeasured(report, State.WARMING_UP, "")
        if is_too_short:
            needed_s = 2 * self._bundle.spectrum.frame_s
            return _sensor_fault(
                report, f"Each piece of signal is too short: the model needs {needed_s:.0f} s."
            )
        if len(minute.levels) < len(minute.faults):
            return _sensor_fault(report, explanation.explain_faults(minute.faults, self._names))
        reason = f"Nothing has excited the structure for {self._quiet_minutes} minutes."
        return self._unmeasured(report, State.TOO_QUIET, reason)

    def _unmeasured(self, report: Report, state: State, reason: str) -> Report:
        if not self._memory.alarmed:
            return replace(report, state=state, reason=reason)
        reason = f"The alarm is held until the structure can be measured again. {reason}".strip()
        return replace(report, state=State.ALARM, held=True, reason=reason)

    def _judge_window(
        self, report: Report, measurement: Measurement, start_time: float | None
    ) -> Report:
        bundle = self._bundle
        facts = assess(measurement, bundle, self._engine)
        report = replace(report, sensor_health=facts.findings)
        if (dead := sensor_health.dead_channels(measurement, bundle)).any():
            return _sensor_fault(
                report, f"There is only noise on {', '.join(np.array(self._names)[dead])}."
            )
        if sensor_health.featureless(measurement, bundle).all():
            return self._unmeasured(
                report, State.TOO_QUIET, "No mode stands over the sensor's noise."
            )

        series = self._as_series(report, measurement, start_time)
        [verdict] = self._frequencies.judge(series, measurement.comparison, window_readings(facts))
        missing = explanation.explain_missing(facts, changed=self._memory.alarmed)
        is_blind = bool(bundle.baseline.modes) and np.isnan(measurement.frequencies_hz).all()
        if verdict is None or (is_blind and verdict.state is State.HEALTHY):
            return self._unmeasured(
                report, State.TOO_QUIET, missing or "Nothing could be measured."
            )
        return _explained(_with_verdict(report, verdict, facts), verdict, facts, missing)

    def _as_series(
        self, report: Report, measurement: Measurement, start_time: float | None
    ) -> Series:
        time_s = (start_time or 0.0) + report.end_s if report.time is None else report.time
        return Series(
            times_s=np.array([time_s]),
            is_dated=report.time is not None or start_time is not None,
            ratios=measurement.tracking.ratios[None],
            temperatures_c=np.array([measurement.window.temperature_c], dtype=float),
            window_s=self._bundle.decision_s,
        )


def _sensor_fault(report: Report, reason: str) -> Report:
    return replace(report, state=State.SENSOR_FAULT, reason=reason)


def _with_verdict(report: Report, verdict: Verdict, facts: WindowFacts) -> Report:
    bundle = facts.bundle
    measurement = facts.measurement
    compared = measurement.comparison
    error = next(
        (each.value for each in verdict.readings if each.indicator == reconstruction.NAME), None
    )
    heard = measurement.window.minutes[-1].spectrum
    hertz = measurement.frequencies_hz
    return replace(
        report,
        state=verdict.state,
        score=round(verdict.score, 4),
        indicator=verdict.deciding.indicator,
        over_limit=[each.indicator for each in verdict.readings if each.score > WATCH_SCORE],
        held=verdict.held,
        novelty=None if error is None else round(error / bundle.errors.watch_limit, 3),
        stretch=round(measurement.frequency_ratio, 4)
        if math.isfinite(measurement.common_ratio)
        else None,
        frequencies_hz=rounded(hertz),
        amplitudes_um_s2=rounded(1e6 * heard.amplitudes(hertz) if heard else np.nan * hertz),
        stiffened=bool(
            compared.expected.in_range[0]
            and compared.stiffening[0] > bundle.rule.frequency.stiffening
        ),
    )


def _explained(report: Report, verdict: Verdict, facts: WindowFacts, missing: str) -> Report:
    bundle = facts.bundle
    compared = facts.measurement.comparison
    sentences = []
    if verdict.state is State.OUT_OF_RANGE:
        sentences.append(explanation.explain_range(compared.model))
    if verdict.state is not State.HEALTHY:
        sentences.append(
            explanation.explain_verdict(verdict, compared.changes[0], facts.modes_hz, facts)
        )
    if report.stiffened:
        sentences.append(
            f"All frequencies are {math.expm1(compared.common_change[0]):.1%} above the baseline."
        )
    if reason := " ".join(filter(None, [*sentences, missing])):
        report = replace(report, reason=reason)
    if verdict.state not in (State.WATCH, State.ALARM):
        return report
    shares = np.fmax(facts.residual.shares(bundle.errors), 0)
    return replace(
        report,
        band_hz=[round(bundle.spectrum.low_hz, 3), round(bundle.spectrum.high_hz, 3)]
        if shares.size
        else [],
        error_by_band=[round(100 * share) for share in shares.sum(axis=0).tolist()],
    )


def faulty(minute: Minute, least_good_share: float) -> bool:
    """A slow structure has a frame or two in a minute, and one spike in them is no fault of the sensor."""
    spoilt = len(minute.faults) - len(minute.levels)
    return minute.good_share < least_good_share and (
        spoilt > 4 or bool((minute.faults > Fault.SPIKING).any())
    )
