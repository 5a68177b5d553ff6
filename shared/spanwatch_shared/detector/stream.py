"""Blocks of samples in, a report for each minute out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine, open_engine
from spanwatch_shared.bundle.measuring_rule import WindowRule
from spanwatch_shared.detector.explanation import explain_faults
from spanwatch_shared.detector.judge import Judge, faulty
from spanwatch_shared.detector.memory import Memory
from spanwatch_shared.detector.reports import Report, State, describe, with_measurements
from spanwatch_shared.detector.shocks import MinuteShocks, describe_shock
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.amplitudes import CrossFader
from spanwatch_shared.signal.extraction import Extractor, Minute
from spanwatch_shared.signal.features import SpectrumFeatures
from spanwatch_shared.signal.minutes import MinuteCutter, RawMinute
from spanwatch_shared.signal.velocity import Integrator

_BARE_FRAME_S = 5.0


class Preprocessor:
    """The detector's first half, which needs no verdict: each minute's spectra, and its report as far as they go."""

    def __init__(self, bundle: Bundle | None) -> None:
        self._extractor = (
            Extractor(bundle.spectrum, bundle.features, bundle.baseline.other_spectra)
            if bundle
            else None
        )
        self._channel_count = len(bundle.channels) if bundle else 0
        self._cutter = MinuteCutter()
        self._fader = CrossFader(bundle.highest_hz) if bundle and bundle.baseline.modes else None
        self._integrator = Integrator() if bundle is None or bundle.sensor.calibrated else None
        self._shocks = MinuteShocks(bundle) if bundle else None
        self._had_shock = False

    def feed(self, block: Block) -> Iterator[tuple[Minute, Report]]:
        if self._extractor is None:
            frame_s = max(_BARE_FRAME_S, 32 / block.rate_hz)
            self._channel_count = block.samples.shape[1]
            self._extractor = Extractor(
                SpectrumFeatures(frame_s, 2 / frame_s, 12 / frame_s, self._channel_count)
            )
        if block.samples.shape[1:] != (self._channel_count,):
            raise InputError(
                f"A block has shape {block.samples.shape}; the model takes (samples, {self._channel_count})."
            )
        return map(self._extract, self._cutter.cut(block))

    def pause(self, seconds: float) -> Iterator[tuple[Minute, Report]]:
        return map(self._extract, self._cutter.pause(seconds))

    def finish(self) -> Iterator[tuple[Minute, Report]]:
        """As `pause`, but nothing follows that the seconds after the last whole minute could add to."""
        return (each for each in self.pause(0) if each[0].reported)

    def _extract(self, raw: RawMinute) -> tuple[Minute, Report]:
        assert self._extractor
        minute = self._extractor.extract(raw)
        report = describe(minute)
        if self._shocks:
            report = self._shocks.add_to(report, raw)
        has_shock = report.shock_m_s2 is not None
        if has_shock or (self._had_shock and not raw.first):  # It rings on into the next minute.
            minute = replace(minute, is_shaken=True, reported=minute.reported or has_shock)
        self._had_shock = has_shock
        spectrum = self._fader.spectrum(raw, minute.mean) if self._fader else None
        if minute.good_share == 1:  # A spike would add to every mode's amplitude.
            minute = replace(minute, spectrum=spectrum)
        velocity = (
            self._integrator.peak(raw, minute.mean)
            if self._integrator and minute.reported
            else None
        )
        return minute, with_measurements(report, raw, velocity)


class Detector:
    """Any chunking of a stream gives the same reports. Without a bundle, it reports loudness and quality alone."""

    def __init__(
        self, bundle: Bundle | None, engine: Engine | None = None, *, memory: Memory | None = None
    ) -> None:
        """`memory` is an earlier detector's, to go on from where it stopped."""
        self.memory = memory or Memory()
        self.start_time: float | None = None
        """For blocks that carry no time: the Unix time at which the stream began, if that is known."""
        self._preprocessor = Preprocessor(bundle)
        self._judge: Judge | None = None
        if bundle:
            always_heard = [
                place for place, mode in enumerate(bundle.baseline.modes) if mode.always_heard
            ]
            self.memory = self.memory.for_model(bundle.model_id, always_heard)
            self._judge = Judge(bundle, engine or open_engine(bundle), self.memory)

    @property
    def alarmed(self) -> bool:
        """Whether an alarm stands, even while a sensor fault hides it."""
        return self.memory.alarmed

    def feed(self, block: Block) -> list[Report]:
        """The reports of the minutes that this block completes. Its columns are the bundle's channels, in order."""
        return self.judge(self._preprocessor.feed(block))

    def pause(self, seconds: float) -> list[Report]:
        """Say that nothing is recorded for this long. If less than a minute came since the last pause, report on it."""
        return self.judge(self._preprocessor.pause(seconds))

    def judge(self, minutes: Iterable[tuple[Minute, Report]]) -> list[Report]:
        """The second half, for a caller that runs the `Preprocessor` elsewhere."""
        reports = []
        for minute, report in minutes:
            judged = self._judge_minute(minute, report)
            if minute.reported:
                reports.append(judged)
        return reports

    def _judge_minute(self, minute: Minute, report: Report) -> Report:
        if self._judge is None:
            return _without_model(minute, report)
        report = self._judge.judge(minute, report, self.start_time)
        if report.shock_m_s2 is None:
            return report
        shock = describe_shock(report.shock_m_s2, report.shock_channel)
        return replace(report, reason=f"{report.reason} {shock}".strip())


def _without_model(minute: Minute, report: Report) -> Report:
    if not faulty(minute, WindowRule.least_good_share):
        return report
    return replace(report, state=State.SENSOR_FAULT, reason=explain_faults(minute.faults, None))
