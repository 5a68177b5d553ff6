"""Simulated nodes: what each measures, what it says about it, and what waits in its outbox."""

from dataclasses import dataclass, field

from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.messages import (
    Alert,
    ClockQuality,
    Entry,
    FlashResult,
    Run,
    Severity,
    Status,
)
from spanwatch_shared.protocol.topics import Kind

STRUCTURES = {"north": "viaduct", "south": "viaduct", "mast": "tower"}
LIMITS = {"tilt": (None, 0.1), "strain": (-200.0, 400.0)}
"""The lower and upper limit of each measure, at every node. Passing one is an alarm."""
FLICKER_S = 205.0


@dataclass(frozen=True)
class Message:
    node: str
    kind: Kind
    run: Run
    entry: Entry
    episode: int
    """How many alarms the node had truly begun by then. The hub is not told."""


@dataclass
class FieldNode:
    name: str
    booted: float
    score: float = 0.5
    measures: dict[str, float | None] = field(
        default_factory=lambda: {"tilt": 0.01, "strain": 100.0}
    )
    has_fault: bool = False
    power: str = "on"
    """`on`, `off`, or `flickering`: on for seconds every few minutes."""
    is_linked: bool = True
    loses: Kind | None = None
    delays: Kind | None = None
    model_id: str = "a" * 12
    flash_counter: int = 0
    outbox: list[Message] = field(default_factory=list)
    sent: list[Message] = field(default_factory=list)
    _run_number: int = 1
    _seq: int = 0
    _state: State | None = None
    _is_alarmed: bool = False
    _episode: int = 0

    @property
    def run(self):
        number = f"{self._run_number:x}"
        return Run(self.name.encode().hex() + number, self._run_number, "1", number)

    def restart(self, now):
        """Begin a new run. An alarm is remembered."""
        self._run_number += 1
        self._seq = 0
        self._state = None
        self.booted = now

    def live_a_minute(self, now):
        """Measure the minute that ends `now`, and return the status that the node sends in it, if any."""
        if self.power == "on":
            self._report(now)
        elif self.power == "flickering" and now % FLICKER_S < 60:
            self.restart(now - 3)
        else:
            return None
        return Status(
            online=True,
            version="0.3.0",
            state=self._state,
            model_id=self.model_id,
            flash_counter=self.flash_counter,
            clock=ClockQuality.SYNCED,
            run=self.run,
            time=now,
            uptime_s=now - self.booted,
        )

    def feel_shock(self, peak, now):
        self._post(
            Kind.ALERTS,
            Alert("event", Severity.WARNING, f"A shock reached {peak} m/s².", peak=peak),
            now,
        )

    def take_flash(self, model_id, counter, now):
        self.model_id = model_id
        self.flash_counter = counter
        self._post(Kind.RESULTS, FlashResult(counter, ok=True), now)

    def send(self):
        """Take from the outbox what can leave it now."""
        if not self.is_linked or self.power == "off":
            return []
        leaving = [message for message in self.outbox if message.kind is not self.delays]
        self.outbox = [message for message in self.outbox if message.kind is self.delays]
        self.sent += leaving
        return leaving

    def _report(self, now):
        score = None if self.has_fault else self.score
        state = _state_at(score)
        if state is not self._state:
            self._enter(state, score, now)
        strain = self.measures["strain"]
        report = Report(
            end_s=now - self.booted,
            time=None,
            state=state,
            score=score,
            rms=[0.01],
            peak=[0.1],
            good_share=1.0,
            rate_hz=100.0,
            tilt_deg=self.measures["tilt"],
            others={} if strain is None else {"strain": [strain] * 3},
        )
        self._post(Kind.REPORTS, report, now)

    def _enter(self, state, score, now):
        kind = "state"
        severity = Severity.INFO
        if state is State.SENSOR_FAULT:
            kind = "sensor_fault"
            severity = Severity.WARNING
        else:
            if state is State.ALARM and not self._is_alarmed:
                kind = "damage"
                severity = Severity.ALARM
                self._episode += 1
            self._is_alarmed = state is State.ALARM
        self._state = state
        self._post(
            Kind.ALERTS, Alert(kind, severity, f"The state is now {state}.", state, score), now
        )

    def _post(self, kind, body, now):
        self._seq += 1
        if kind is not self.loses:
            entry = Entry(
                self._seq, now, now - self.booted, ClockQuality.SYNCED, body, self.model_id
            )
            self.outbox.append(Message(self.name, kind, self.run, entry, self._episode))


def _state_at(score):
    if score is None:
        return State.SENSOR_FAULT
    if score >= 2:
        return State.ALARM
    return State.WATCH if score >= 1 else State.HEALTHY
