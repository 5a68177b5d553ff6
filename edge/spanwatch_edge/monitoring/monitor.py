"""The node's main loop: source in, reports and alerts out. It touches neither the disk nor the network."""

import queue
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from spanwatch_edge import clock, heap
from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.advisories import Advisor
from spanwatch_edge.monitoring.memory import MonitorMemory
from spanwatch_edge.monitoring.recorder import Recorder
from spanwatch_edge.sources.base import SampleSource
from spanwatch_edge.updates.models import LoadedModel
from spanwatch_edge.uplink.sender import NodeFacts, Uplink
from spanwatch_shared.blocks import Block
from spanwatch_shared.detector import Detector
from spanwatch_shared.detector.memory import Memory
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.messages import (
    ENDS_ALARM,
    STATE_ALERTS,
    Alert,
    ClockQuality,
    Severity,
)
from spanwatch_shared.protocol.topics import Kind

_KEEP_CALM_MINUTES = 3
"""While no case for an alarm is growing, the SD card is spared the minutes between."""


@dataclass(frozen=True)
class Progress:
    """All that a monitor has made of its signal, down to the unfinished minute. Its parts are the living ones."""

    detector: Detector
    recorder: Recorder
    advisor: Advisor
    elapsed_s: float
    started_s: float
    in_alarm: bool
    facts: NodeFacts


class Monitor:
    def __init__(
        self,
        config: Config,
        source: SampleSource,
        model: LoadedModel | None,
        uplink: Uplink,
        kept: MonitorMemory | None = None,
    ) -> None:
        """`kept` is what the last run knew."""
        kept = kept or MonitorMemory()
        self._source = source
        self._uplink = uplink
        self._switches: queue.SimpleQueue[LoadedModel | None] = queue.SimpleQueue()
        self._elapsed_s = 0.0
        self._in_alarm = uplink.facts.alarmed
        self._recorder = Recorder(config, uplink)
        self._advisor = Advisor(source.layout.rate_hz, uplink.doubtful_minutes, kept)
        self._unkept_minutes = 0
        self._adopt(model, kept.detector)

    def switch(self, model: LoadedModel | None) -> None:
        """From any thread: use `model` from the next block on."""
        self._switches.put(model)

    def run(self, stopped: Callable[[], bool]) -> None:
        """Until `stopped`, or the end of a replay."""
        while not stopped():
            if not self._switches.empty():
                self._adopt(self._switches.get(), self._detector.memory)
            if self._uplink.swamped and not self._source.live:
                time.sleep(0.005)
            elif (block := self._source.read()) is not None:
                self._judge(block)
            else:
                break
        self._recorder.flush()
        self._keep_memory()

    @property
    def memory(self) -> MonitorMemory:
        advisor = self._advisor
        return MonitorMemory(
            self._detector.memory, dict(advisor.lasted_minutes), advisor.untold_minutes
        )

    @property
    def progress(self) -> Progress:
        return Progress(
            self._detector,
            self._recorder,
            self._advisor,
            self._elapsed_s,
            self._started_s,
            self._in_alarm,
            self._uplink.facts,
        )

    def resume(self, progress: Progress) -> None:
        """Go on where a monitor with the same model stopped, for a source that goes on from the next sample."""
        self._detector = progress.detector
        self._recorder = progress.recorder
        self._recorder.listen()
        self._advisor = progress.advisor
        self._elapsed_s = progress.elapsed_s
        self._started_s = progress.started_s
        self._in_alarm = progress.in_alarm
        self._uplink.facts = replace(progress.facts, engine=self._uplink.facts.engine)
        self._uplink.doubtful_minutes = progress.advisor.doubtful_minutes

    def _keep_memory(self) -> None:
        self._unkept_minutes = 0
        self._uplink.keep_memory(self.memory)

    def _follow_clock(self) -> None:
        """Date a stream that carries no time. Until the clock is set, it may be earlier than the last run's."""
        now = clock.now()
        is_set = now.quality is ClockQuality.SYNCED
        time_s = now.time if is_set else max(now.time, self._detector.memory.time_s or 0.0)
        start_time = time_s - (self._elapsed_s - self._started_s)
        if not (is_set and self._source.live):  # A fast replay runs ahead of the clock.
            start_time = max(start_time, self._detector.start_time or 0.0)
        self._detector.start_time = start_time

    def _adopt(self, model: LoadedModel | None, memory: Memory) -> None:
        facts = self._uplink.facts
        layout = self._source.layout
        self._started_s = self._elapsed_s  # A report's `end_s` runs on through a flash.
        self._recorder.flush()
        if model is None:
            self._columns = list(range(layout.count))
            self._detector = Detector(None, memory=memory)
            names = layout.channels or [str(column + 1) for column in self._columns]
            self._uplink.facts = NodeFacts(facts.state, facts.alarmed, channels=names)
        else:
            self._columns = model.columns
            self._detector = Detector(model.bundle, model.engine, memory=memory)
            names = list(model.bundle.channels)
            self._uplink.facts = NodeFacts(
                facts.state, facts.alarmed, model.bundle.model_id, model.engine.name, names
            )
        self._recorder.adopt(model.bundle if model else None, len(self._columns))
        self._follow_clock()
        heap.give_back()

    def _judge(self, block: Block) -> None:
        fault = self._source.fault
        if fault:
            self._enter(State.SENSOR_FAULT, fault, None)
        if len(block.samples) == 0 and not block.lost:
            return
        if block.pause_s is not None:
            self._tell(self._detector.pause(block.pause_s), fault)
            self._recorder.flush()
            self._elapsed_s += block.pause_s
        self._elapsed_s += (len(block.samples) + block.lost) / block.rate_hz
        block = replace(block, samples=block.samples[:, self._columns])
        end = None if block.time is None else block.time + len(block.samples) / block.rate_hz
        self._uplink.replayed_time = end
        self._recorder.feed(block)
        self._tell(self._detector.feed(block), fault)

    def _tell(self, reports: list[Report], fault: str) -> None:
        end = self._uplink.replayed_time
        for report in reports:
            self._uplink.replayed_time = report.time
            if fault:
                report = replace(report, state=State.SENSOR_FAULT, score=None, reason=fault)
            report, alerts = self._advisor.review(report, bool(self._uplink.facts.model_id))
            self._uplink.doubtful_minutes = self._advisor.doubtful_minutes
            self._enter(report.state, report.reason, report.score)
            for alert in alerts:
                self._uplink.say(alert)
            self._uplink.post(
                Kind.REPORTS, replace(report, end_s=round(self._started_s + report.end_s, 3))
            )
        self._uplink.replayed_time = end
        if reports:
            self._follow_clock()
            self._unkept_minutes += len(reports)
            is_calm = not reports[-1].over_limit and not self._uplink.facts.alarmed
            if self._unkept_minutes >= _KEEP_CALM_MINUTES or not is_calm:
                self._keep_memory()
        if self._detector.alarmed != self._uplink.facts.alarmed:
            self._uplink.facts = replace(self._uplink.facts, alarmed=self._detector.alarmed)

    def _enter(self, state: State, reason: str, score: float | None) -> None:
        if state is self._uplink.facts.state:
            return
        self._uplink.facts = replace(self._uplink.facts, state=state)
        kind, severity = STATE_ALERTS.get(state, ("state", Severity.INFO))
        news = f"The state is now {state}."
        if state is State.ALARM and self._in_alarm:  # After a restart, a flash or a sensor fault.
            kind = "state"
            severity = Severity.INFO
            news = "The earlier alarm has not cleared yet."
        elif state is State.ALARM:
            self._recorder.capture_alarm()
        self._in_alarm = state is State.ALARM or (self._in_alarm and state not in ENDS_ALARM)
        self._uplink.say(Alert(kind, severity, f"{news} {reason}".strip(), state, score))
