"""Which step a node has reached, from what the hub knows of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from sqlalchemy import Connection

from spanwatch_host.hub.domain.baselines import Baseline, proposal
from spanwatch_host.hub.domain.history import HistoryRecord
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.services import models
from spanwatch_host.hub.services.commissioning.builds import Builds
from spanwatch_host.hub.services.jobs.records import Job, JobState
from spanwatch_host.hub.store import flashes, history, maintenance, raw_signal, structures
from spanwatch_host.site.flashes import Flash, FlashState
from spanwatch_host.site.folder import Site
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.protocol.captures import Cause

ENOUGH_MINUTES = 20
"""What a build needs with the default window."""
MATURE_DAYS = 7
"""A build holds whole days out once it has this many, and its baseline is then no longer provisional."""


class Step(StrEnum):
    CONNECT = "connect"
    CHECK = "check the sensor"
    RECORD = "record"
    BUILD = "build"
    FLASH = "flash"
    EXTEND = "extend"


@dataclass(frozen=True)
class HeldSignal:
    minutes: float = 0.0
    days: int = 0


@dataclass(frozen=True)
class Standing:
    node: Node
    model: models.Figures | None
    """The one that it runs, if the hub holds it."""
    history: list[HistoryRecord]
    baseline: Baseline
    flashes: list[Flash]
    job: Job | None
    """Its build, while that has not ended, or has failed and no other model has come since."""
    built: models.Figures | None
    """A model that the hub has built since the last flash."""
    signal_minutes: float
    signal_days: int
    """Of the healthy signal that the hub holds. They are not counted once the baseline is mature."""

    @property
    def model_id(self) -> str:
        return str(self.node.model_id)

    @property
    def recording(self) -> HistoryRecord | None:
        """The order that it is carrying out."""
        return next((each for each in self.history if each.is_recording), None)

    @property
    def flash(self) -> Flash | None:
        return self.flashes[-1] if self.flashes else None

    @property
    def is_flashing(self) -> bool:
        return self.flash is not None and self.flash.state.pending

    @property
    def is_building(self) -> bool:
        return self.job is not None and not self.job.has_ended

    @property
    def built_elsewhere(self) -> HistoryRecord | None:
        """The history's entry for a model that has yet to be flashed."""
        return None if self.built else proposal(self.history, self.baseline)

    @property
    def replaced_since(self) -> float:
        """Give the start of the replacement that awaits its flash, or else of that in force. It is 0 without one."""
        proposed = proposal(self.history, self.baseline)
        if proposed and proposed.action == "replace":
            return proposed.since or proposed.time
        return self.baseline.healthy_since

    @property
    def was_built_here(self) -> bool:
        """From signal that the hub holds, and not from files."""
        return any(each.model_id == self.model_id for each in self.history if each.is_build)

    @property
    def step(self) -> Step | None:
        """None once it is monitoring on a mature baseline, or is revoked."""
        node = self.node
        if node.state == "revoked":
            return None
        if self.is_building:
            return Step.BUILD
        if self.is_flashing or self.built or self.built_elsewhere:
            return Step.FLASH
        if not node.online:
            # A build needs only what the hub holds, and a replay ends by itself.
            can_build = not self.model_id and self.signal_minutes >= ENOUGH_MINUTES
            return Step.BUILD if can_build else Step.CONNECT
        if node.verdict_time is None or node.state in ("sensor_fault", "no_verdict"):
            return Step.CHECK
        if not self.model_id:
            return (
                Step.RECORD
                if self.recording or self.signal_minutes < ENOUGH_MINUTES
                else Step.BUILD
            )
        return Step.EXTEND if self.model is None or self.model["provisional"] else None


def standing_of(
    connection: Connection, site: Site, builds: Builds, node: Node, now: float
) -> Standing:
    name = node.id
    model = models.running_on(site, node)
    records = history.list_history(connection, name)
    flashed = flashes.of_node(connection, name, now)
    baseline = history.baseline_of(connection, name)
    is_mature = model is not None and not model["provisional"]
    held = HeldSignal() if is_mature else held_signal(connection, name, baseline)
    built = _unflashed(builds.file_of(name), flashed, node.model_id)
    job = _open_job(builds.job_of(name), records, baseline)
    return Standing(node, model, records, baseline, flashed, job, built, held.minutes, held.days)


def held_signal(connection: Connection, node: str, baseline: Baseline) -> HeldSignal:
    """Measure the signal that a build would take for this baseline, which is none from maintenance or an alarm."""
    works = maintenance.periods(connection, node)
    seconds = 0.0
    days: set[int] = set()
    for capture in raw_signal.list_captures(connection, node, (Cause.RECORD, Cause.SAMPLE)):
        if capture["alarmed"] and capture["time"] > baseline.vouched_until:
            continue
        start = max(capture["time"], baseline.healthy_since)
        end = capture["clock_end"]
        in_works_s = sum(max(min(end, until) - max(start, since), 0) for since, until in works)
        clear_s = end - start - in_works_s
        if clear_s > 0:
            seconds += capture["seconds"] * (clear_s / (end - capture["time"]))
            days.update(range(int(start // DAY_S), int(capture["end"] // DAY_S) + 1))
    return HeldSignal(seconds / 60, len(days))


def other_nodes(connection: Connection, node: Node) -> dict[str, float]:
    """Find the other nodes in service on its structure, each with when its baseline was last replaced, or 0."""
    names = structures.nodes_in_service(connection, node.structure) if node.structure else []
    return {name: history.last_replaced(connection, name) for name in names if name != node.id}


def _open_job(job: Job | None, records: Sequence[HistoryRecord], baseline: Baseline) -> Job | None:
    if job is None or job.state is JobState.DONE:
        return None
    last_model = max(
        [baseline.in_force_since or 0, *(each.time for each in records if each.is_build)]
    )
    return job if job.finished is None or job.finished > last_model else None


def _last_flashed(flashed: Sequence[Flash]) -> float:
    return max((each.created for each in flashed if each.state is FlashState.DONE), default=0)


def _unflashed(path: Path, flashed: Sequence[Flash], running: str | None) -> models.Figures | None:
    if (figures := models.figures_of(path)) is None or figures["model_id"] == running:
        return None
    return figures if path.stat().st_mtime > _last_flashed(flashed) else None
