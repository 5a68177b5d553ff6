"""Sends raw signal to the hub: around shocks and alarms, on the hub's order, and a sparse sample for the baseline."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.history import HeldPiece, History, hold
from spanwatch_edge.uplink.sender import Uplink
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.detector.shocks import GROWN, Shock, Trigger, describe_shock
from spanwatch_shared.protocol.captures import (
    PIECE_VALUES,
    Cause,
    Piece,
    RecordOrder,
    quantise,
    uplink_bytes,
)
from spanwatch_shared.protocol.messages import SHOCK, Alert, Severity, decode
from spanwatch_shared.protocol.topics import Kind

KEPT_S = 60.0
"""The signal that is kept to the last digit, for a shock's trigger and waveform."""
BEFORE_ALARM_S = 900.0
AFTER_ALARM_S = 300.0
"""An alarm comes some minutes after its change, so most of its signal is from before it."""
BEFORE_SHOCK_S = 10.0
AFTER_SHOCK_S = 20.0
BURST = 6
PER_DAY = 24
"""Waveforms of shocks, and apart from them of alarms: this many at once, and no more than this in the long run."""
_MOST_CAPTURE_VALUES = 250_000
_MOST_ALARM_VALUES = 900_000
"""A day's alarms and shocks then stay within what the hub allows a node."""
_ALARM_PIECES_AT_ONCE = 2
"""Beyond the new ones, with each block. All at once would take megabytes on their way to the outbox."""
_DAY_S = 86400.0
_HOUR_S = 3600.0


@dataclass
class _Capture:
    """Positions count the samples of this run."""

    cause: Cause
    number: int
    first: int
    stop: int
    sent: int
    order: int = 0


@dataclass
class _AlarmCapture:
    """It takes whole pieces of the history, until one reaches `stop`."""

    number: int
    first: int
    stop: int
    unsent: deque[HeldPiece]


class _WaveformBudget:
    def __init__(self) -> None:
        self._left = float(BURST)
        self._at_s = 0.0

    def take(self, now_s: float) -> bool:
        self._left = min(BURST, self._left + (now_s - self._at_s) * PER_DAY / _DAY_S)
        self._at_s = now_s
        granted = self._left >= 1
        self._left -= granted
        return granted


class Recorder:
    """Runs on the monitor's thread, and on the signal's time."""

    def __init__(self, config: Config, uplink: Uplink) -> None:
        self._config = config
        self._uplink = uplink
        self._signal: Floats = np.empty((0, 0))
        self._filled = self._end = self._numbered = self._unsent_shocks = 0
        self._captures: list[_Capture] = []
        self._history = History()
        self._held = 0
        """The position up to which the signal is in the history."""
        self._alarm: _AlarmCapture | None = None
        self._allowances = {Cause.EVENT: _WaveformBudget(), Cause.ALARM: _WaveformBudget()}
        self._elapsed_s = self._sampled_s = self._record_due_s = self._wanted_s = (
            self._told_peak
        ) = 0.0
        self._offered = self._order = RecordOrder(0, 0)
        self._block = Block(np.empty((0, 0)), 1.0)
        self.listen()

    def listen(self) -> None:
        """Have the hub's orders come to this recorder."""
        self._uplink.handlers[Kind.ORDER] = self._on_order

    def adopt(self, bundle: Bundle | None, channel_count: int) -> None:
        self._trigger = Trigger(bundle, channel_count, self._config.peak_limit)
        self._sample_s = 60 * (math.ceil(bundle.decision_s / 60) + 1 if bundle else 6)

    def feed(self, block: Block) -> None:
        """The same columns that the detector gets."""
        self._elapsed_s += (len(block.samples) + block.lost) / block.rate_hz + (block.pause_s or 0)
        self._keep(block)
        for shock in self._trigger.check(
            self._signal[:, : self._filled], len(block.samples), block.rate_hz
        ):
            self._tell(shock)
        self._schedule(len(block.samples))
        self._send()
        new_pieces = self._hold(PIECE_VALUES // len(self._signal))
        self._send_alarm(new_pieces + _ALARM_PIECES_AT_ONCE)

    def capture_alarm(self) -> None:
        """Start to send the signal around this moment. An alarm during another's capture lengthens that."""
        if not self._allowances[Cause.ALARM].take(self._elapsed_s):
            return
        if self._alarm is not None:
            self._alarm.stop = max(self._alarm.stop, self._end + self._alarm_count(AFTER_ALARM_S))
            return
        self._numbered += 1
        before = deque(self._history.pieces)
        first = before[0].first if before else self._held
        stop = first + self._alarm_count(BEFORE_ALARM_S + AFTER_ALARM_S)
        self._alarm = _AlarmCapture(self._numbered, first, max(stop, self._end), before)

    def flush(self) -> None:
        """End every capture with what it has. The channels may change after this."""
        for capture in self._captures:
            capture.stop = min(capture.stop, self._end)
        self._send()
        if self._alarm is not None:
            self._hold(self._end - self._held)
            self._send_alarm(len(self._alarm.unsent))
        self._alarm = None
        self._history = History()
        self._held = self._end
        self._filled = 0

    def _hold(self, length: int) -> int:
        """Add to the history each whole piece of `length` samples that has come; how many."""
        starts = range(self._held, self._end - length + 1, length) if length else ()
        for first in starts:
            at = first + self._filled - self._end
            piece = hold(
                self._signal[:, at : at + length].T,
                first,
                self._block.rate_hz,
                self._block.temperature_c,
            )
            self._history.add(piece, keep_from=self._end - self._alarm_count(BEFORE_ALARM_S))
            self._held = piece.stop
            if self._alarm is not None and first < self._alarm.stop:
                self._alarm.unsent.append(piece)
        return len(starts)

    def _send_alarm(self, most_pieces: int) -> None:
        if (alarm := self._alarm) is None:
            return
        for _ in range(min(most_pieces, len(alarm.unsent))):
            held = alarm.unsent.popleft()
            age_s = round((self._end - held.first) / self._block.rate_hz, 3)
            place = (Cause.ALARM, alarm.number, held.first - alarm.first, age_s, held.rate_hz)
            numbers = quantise(
                held.samples()
            )  # The hub reads a waveform's peak from steps that span its range.
            piece = Piece(*place, *numbers, held.temperature_c, self._uplink.facts.alarmed)
            self._uplink.post(Kind.CAPTURES, piece, Cause.ALARM)
        if not alarm.unsent and self._held >= alarm.stop:
            self._alarm = None

    def _alarm_count(self, seconds: float) -> int:
        """Count the samples in `seconds` of an alarm's signal. A fast or wide stream's are shortened in proportion."""
        most_hz = _MOST_ALARM_VALUES / len(self._signal) / (BEFORE_ALARM_S + AFTER_ALARM_S)
        return round(seconds * min(self._block.rate_hz, most_hz))

    def _keep(self, block: Block) -> None:
        count, width = block.samples.shape
        kept = max(round(KEPT_S * block.rate_hz), PIECE_VALUES // width)
        if block.lost > kept // 2 or width != len(self._signal):
            self.flush()
        lost = block.lost if self._filled else 0
        if self._filled + lost + count > self._signal.shape[1] or width != len(self._signal):
            kept = min(kept, self._filled)
            signal = np.empty((width, kept + lost + count + kept // 2))
            if kept:
                signal[:, :kept] = self._signal[:, self._filled - kept : self._filled]
            self._signal = signal
            self._filled = kept
        self._signal[:, self._filled : self._filled + lost] = np.nan
        self._signal[:, self._filled + lost : self._filled + lost + count] = block.samples.T
        self._filled += lost + count
        self._end += lost + count
        self._block = block

    def _tell(self, shock: Shock) -> None:
        channel = self._uplink.facts.channels[shock.channel]
        message = describe_shock(shock.peak, channel)
        if not shock.is_new:
            if shock.peak <= GROWN * self._told_peak:
                return
            self._told_peak = shock.peak
        elif not self._allowances[Cause.EVENT].take(self._elapsed_s):
            self._unsent_shocks += 1
            # Shaking that goes on is still told, at ever longer intervals, and at once if it is much stronger.
            if self._unsent_shocks.bit_count() > 1 and shock.peak <= 2 * self._told_peak:
                return
            self._told_peak = max(self._told_peak, shock.peak)
            message += (
                f" Shocks come too often to send each waveform; {self._unsent_shocks} went without."
            )
        else:
            self._unsent_shocks = 0
            self._told_peak = shock.peak
            at = self._end - shock.before_end
            self._open(
                Cause.EVENT, at - self._count(BEFORE_SHOCK_S), at + self._count(AFTER_SHOCK_S)
            )
        self._uplink.say(Alert(SHOCK, Severity.WARNING, message, peak=float(f"{shock.peak:.3g}")))

    def _schedule(self, new: int) -> None:
        if (offered := self._offered).id != self._order.id:
            self._order = offered
            self._wanted_s = 60 * offered.minutes
            self._record_due_s = 0.0
            for capture in self._captures:
                capture.stop = (
                    min(capture.stop, self._end) if capture.cause is Cause.RECORD else capture.stop
                )
        if not new or any(each.cause in (Cause.RECORD, Cause.SAMPLE) for each in self._captures):
            return
        rate_hz = self._block.rate_hz
        start = self._end - new
        sample_mb = uplink_bytes(self._sample_s, rate_hz, len(self._signal)) / 1e6
        if self._wanted_s > 0 and self._elapsed_s >= self._record_due_s:
            unbroken = self._order.minutes_per_hour == 60
            seconds = (
                self._wanted_s
                if unbroken
                else min(self._wanted_s, 60 * self._order.minutes_per_hour)
            )
            self._record_due_s = 0.0 if unbroken else self._elapsed_s + _HOUR_S
            # A little over, so that a drifting rate still leaves whole minutes.
            self._open(Cause.RECORD, start, start + round((seconds + 1) * rate_hz))
        elif (
            self._elapsed_s - self._sampled_s
        ) / _DAY_S * self._config.sample_mb_per_day >= sample_mb:
            self._sampled_s = self._elapsed_s
            self._open(Cause.SAMPLE, start, start + round((self._sample_s + 1) * rate_hz))

    def _open(self, cause: Cause, first: int, stop: int) -> None:
        first = max(first, self._end - self._filled)
        self._numbered += 1
        order_id = self._order.id if cause is Cause.RECORD else 0
        self._captures.append(_Capture(cause, self._numbered, first, stop, first, order_id))

    def _send(self) -> None:
        block = self._block
        for capture in self._captures:
            length = PIECE_VALUES // len(self._signal)
            while capture.sent < (stop := min(capture.sent + length, capture.stop)) <= self._end:
                if capture.cause in (Cause.RECORD, Cause.SAMPLE) and self._uplink.crowded:
                    capture.stop = capture.sent
                    self._record_due_s = self._elapsed_s + _HOUR_S
                    self._uplink.note_stopped_recording()
                    break
                shift = self._filled - self._end
                age_s = round((self._end - capture.sent) / block.rate_hz, 3)
                samples = self._signal[:, capture.sent + shift : stop + shift].T
                numbers = quantise(samples, to_noise=capture.cause is Cause.SAMPLE)
                place = (
                    capture.cause,
                    capture.number,
                    capture.sent - capture.first,
                    age_s,
                    block.rate_hz,
                )
                piece = Piece(
                    *place, *numbers, block.temperature_c, self._uplink.facts.alarmed, capture.order
                )
                self._uplink.post(Kind.CAPTURES, piece, capture.cause)
                if capture.order == self._order.id and capture.cause is Cause.RECORD:
                    self._wanted_s -= (stop - capture.sent) / block.rate_hz
                capture.sent = stop
        self._captures = [capture for capture in self._captures if capture.sent < capture.stop]

    def _count(self, seconds: float) -> int:
        return min(round(seconds * self._block.rate_hz), _MOST_CAPTURE_VALUES // len(self._signal))

    def _on_order(self, payload: bytes) -> None:
        """On the uplink's thread."""
        self._offered = decode(RecordOrder, payload)
