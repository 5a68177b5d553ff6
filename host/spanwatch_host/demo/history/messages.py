"""What a simulated node sends: its reports, with alerts and raw signal in their places between them."""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from spanwatch_host.demo.history.reports import STATES, NodeReports
from spanwatch_host.demo.history.story import Shock, Story
from spanwatch_shared.detector.reports import REPORT_S, State
from spanwatch_shared.protocol.captures import PIECE_VALUES, Cause, Piece, quantise
from spanwatch_shared.protocol.messages import (
    SHOCK,
    STATE_ALERTS,
    Alert,
    FlashResult,
    Run,
    Severity,
)

_BEFORE_SHOCK_S = 10.0
_SHOCK_S = 30.0
_DAMPING = 0.015


class ReportBody(msgspec.Struct, gc=False, omit_defaults=True):
    """A `Report` that is quick to make by the million. NaN is written as null."""

    end_s: float
    time: None
    state: State
    score: float
    rms: list[float]
    peak: list[float]
    good_share: float
    rate_hz: float
    stretch: float
    temperature_c: float
    frequencies_hz: list[float]
    indicator: str
    amplitudes_um_s2: list[float]
    ppv_mm_s: float
    ppv_hz: float
    reason: str = ""
    held: bool = False
    over_limit: tuple[str, ...] = ()


@dataclass(frozen=True)
class Message:
    row: int
    """The report that it goes just before."""
    body: Alert | Piece | FlashResult


class Outbox:
    """Numbers a node's messages, in the order in which it made them."""

    def __init__(self, reports: NodeReports, story: Story) -> None:
        self.reports = reports
        found = [*_flash_results(reports), *_state_alerts(reports)]
        if story.shock.node == reports.node:
            found += _shock_messages(reports, story.shock)
        self.messages = sorted(found, key=lambda message: message.row)
        rows = np.arange(len(reports.times))
        self.seqs = rows + np.searchsorted(
            [message.row for message in self.messages], rows, "right"
        )
        self.uptimes_s = REPORT_S * (1 + rows - np.searchsorted(reports.runs, reports.runs))

    def run_of(self, row: int) -> Run:
        number = 1 + int(self.reports.runs[row])
        token = hashlib.sha256(f"{self.reports.node} {number}".encode()).hexdigest()[:16]
        return Run(token, number, install="1", boot=token)

    def model_of(self, row: int) -> str:
        return self.reports.flashes[int(self.reports.models[row])].bundle.model_id

    def body(self, row: int) -> ReportBody:
        return self.bodies(slice(row, row + 1))[0]

    def bodies(self, rows: slice) -> list[ReportBody]:
        reports = self.reports
        measured = reports.measured
        count = len(reports.times[rows])
        columns: list[list[Any]] = [
            self.uptimes_s[rows].tolist(),
            [None] * count,
            [STATES[state] for state in reports.states[rows].tolist()],
            measured.score[rows].tolist(),
            measured.rms[rows].tolist(),
            measured.peak[rows].tolist(),
            (reports.states[rows] != STATES.index(State.SENSOR_FAULT)).astype(float).tolist(),
            [reports.flashes[0].bundle.rate_hz] * count,
            reports.stretches[rows].tolist(),
            reports.temperatures_c[rows].tolist(),
            measured.frequencies_hz[rows].tolist(),
            reports.indicators[rows],
            measured.amplitudes_um_s2[rows].tolist(),
            measured.ppv_mm_s[rows].tolist(),
            measured.ppv_hz[rows].tolist(),
        ]
        bodies = list(map(ReportBody, *columns))
        for place in np.flatnonzero(reports.states[rows] != STATES.index(State.HEALTHY)).tolist():
            body = bodies[place]
            if not reports.is_measured[rows.start + place]:
                body.frequencies_hz = []
                body.amplitudes_um_s2 = []
            if finding := reports.findings.get(rows.start + place):
                body.reason = finding.reason
                body.held = finding.held
                body.over_limit = finding.over_limit
        return bodies


def _flash_results(reports: NodeReports) -> list[Message]:
    rows = np.searchsorted(reports.models, range(len(reports.flashes))).tolist()
    return [
        Message(row, FlashResult(flash.counter, ok=True))
        for row, flash in zip(rows, reports.flashes, strict=True)
    ]


def _state_alerts(reports: NodeReports) -> list[Message]:
    messages = []
    for row in np.flatnonzero(np.diff(reports.states, prepend=-1)).tolist():
        state = STATES[reports.states[row]]
        kind, severity = STATE_ALERTS.get(state, ("state", Severity.INFO))
        reason = reports.findings[row].reason if row in reports.findings else ""
        score = float(reports.measured.score[row]) if reports.is_measured[row] else None
        messages.append(
            Message(
                row,
                Alert(kind, severity, f"The state is now {state}. {reason}".strip(), state, score),
            )
        )
    return messages


def _shock_messages(reports: NodeReports, shock: Shock) -> list[Message]:
    """Tell of a blow, and send the waveform of the deck ringing down."""
    bundle = reports.flashes[0].bundle
    row = int(np.searchsorted(reports.times, shock.time))
    text = f"A shock reached {shock.peak_m_s2:.3g} m/s² on channel {bundle.channels[0]}."
    messages = [Message(row, Alert(SHOCK, Severity.WARNING, text, peak=shock.peak_m_s2))]

    after_s = np.arange(-_BEFORE_SHOCK_S, _SHOCK_S - _BEFORE_SHOCK_S, 1 / bundle.rate_hz).clip(0)
    angles = (
        2 * np.pi * np.outer(after_s, [mode.frequency_hz for mode in bundle.baseline.modes[:3]])
    )
    ringing = (np.sin(angles) * np.exp(-_DAMPING * angles)).sum(axis=1)
    samples = np.outer(
        ringing * shock.peak_m_s2 / np.abs(ringing).max(), 0.4 ** np.arange(len(bundle.channels))
    )
    length = PIECE_VALUES // len(bundle.channels)
    for position in range(0, len(samples), length):
        age_s = (len(samples) - position) / bundle.rate_hz
        numbers = quantise(samples[position : position + length])
        messages.append(
            Message(row, Piece(Cause.EVENT, 1, position, age_s, bundle.rate_hz, *numbers))
        )
    return messages
