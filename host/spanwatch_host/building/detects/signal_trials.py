"""Trials of the whole detector, on a few minutes of held-out signal whose frequencies have been lowered."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from spanwatch_host.building.changes import AllModes, Change
from spanwatch_host.building.detects.search import MARGIN, Search
from spanwatch_host.building.held_out_signal import HealthySignal
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.detects import LeastDrop
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.indicators import ALARM_SCORE, WATCH_SCORE
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.signal.minutes import MINUTE_S

_CHANCE_ERRORS = 4.0
"""A measured drop that is more standard errors than this from the true one shows a bias of the tracker."""
_MOST_REPORTS = 40
"""An alarm that has not come after so many is taken not to come."""


class SignalTrials:
    """Of one mode, or of all modes if `mode` is None."""

    def __init__(
        self, bundle: Bundle, engine: Engine, signal: HealthySignal, mode: int | None
    ) -> None:
        self._bundle = bundle
        self._engine = engine
        self._signal = signal
        self._mode = mode
        self._changes: list[Change] = [
            AllModes(piece.block.samples) if mode is None else signal.one_mode(piece, mode)
            for piece in signal.pieces
        ]
        self._measured: dict[float, float] = {}
        self._first_score_s = bundle.decision_s

    def least_drop(self, guess: float) -> LeastDrop:
        """Search by the median score, and then run on until the detector has really raised its alarm."""
        search = Search(self._score, guess)
        watch = search.least(WATCH_SCORE)
        alarm = search.least(ALARM_SCORE)
        alarm_after_s = self._alarm_after_s(MARGIN * alarm) if alarm else None
        if alarm and alarm_after_s is None:
            alarm *= MARGIN
            alarm_after_s = self._alarm_after_s(MARGIN * alarm)
        if alarm_after_s is None:
            alarm = None
        if not (watch := watch or alarm):
            return LeastDrop(None, None)
        return LeastDrop(
            self._as_usual(watch),
            alarm and self._as_usual(alarm),
            self._first_score_s,
            alarm_after_s,
        )

    def healthy_report(self) -> Report:
        """Give the detector's last report on the signal as it was recorded."""
        return list(self._reports(0.0, rounds=1))[-1]

    @property
    def followed_share(self) -> float:
        """The share of the least drop tried that the tracker measured. It is 0 if the tracker lost the mode."""
        drop = min(self._measured)
        return self._measured[drop] / self._as_usual(drop)

    def _as_usual(self, drop: float) -> float:
        """Give the drop that would usually measure as this one did here. A few minutes lie high or low by chance."""
        tried = min(self._measured, key=lambda each: abs(each - drop))
        if not self._measured[tried]:
            return drop
        error = self._bundle.baseline.frequencies.standard_errors[
            0 if self._mode is None else 1 + self._mode
        ]
        chance = min(_CHANCE_ERRORS * float(error), drop / 4)
        return drop + min(max(self._measured[tried] - tried, -chance), chance)

    def _score(self, drop: float) -> float:
        scored = [report for report in self._reports(drop, rounds=1) if report.score is not None]
        self._measured[drop] = self._measured_drop(scored)
        if not scored:
            return 0.0
        self._first_score_s = scored[0].end_s
        return float(np.median([report.score or 0.0 for report in scored]))

    def _measured_drop(self, reports: Sequence[Report]) -> float:
        rows = [report.frequencies_hz for report in reports if report.frequencies_hz]
        usual_hz = self._signal.usual_hz
        drops = 1 - np.array(rows, dtype=float).reshape(len(rows), len(usual_hz)) / usual_hz
        drops = drops if self._mode is None else drops[:, self._mode]
        found = drops[np.isfinite(drops)]
        return float(np.median(found)) if found.size else 0.0

    def _alarm_after_s(self, drop: float) -> float | None:
        reports = (
            report
            for report in self._reports(drop, rounds=_MOST_REPORTS)
            if report.score is not None
        )
        alarms = (
            report
            for report in itertools.islice(reports, _MOST_REPORTS)
            if report.state is State.ALARM
        )
        return next((report.end_s for report in alarms), None)

    def _reports(self, drop: float, rounds: int) -> Iterator[Report]:
        """Play the changed pieces to a new detector so many times over, a minute at a time."""
        detector = Detector(self._bundle, self._engine)
        changed = [change.lowered(drop) for change in self._changes]
        time = self._signal.pieces[0].block.time
        for piece, samples in list(zip(self._signal.pieces, changed, strict=True)) * rounds:
            rate_hz = piece.block.rate_hz
            block = Block(samples, rate_hz, time, temperature_c=piece.block.temperature_c)
            step = round(MINUTE_S * rate_hz)
            for start in range(0, len(samples), step):
                yield from detector.feed(block.part(start, start + step))
            yield from detector.pause(piece.pause_s)
            time = None if time is None else time + len(samples) / rate_hz + piece.pause_s
