"""Which baseline is in force on a node. One that the node does not run is a proposal, and changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from spanwatch_host.hub.domain.history import HistoryRecord


@dataclass(frozen=True, slots=True)
class Baseline:
    """The model that a node runs, and the signal that stands for its healthy structure."""

    model_id: str = ""
    in_force_since: float | None = None
    """When the node last switched to the model, if the hub knows."""
    healthy_since: float = 0.0
    """The time of the repair or the new sensor. Earlier signal is of another structure. 0 if there was none."""
    vouched_until: float = 0.0
    """A person has called the structure healthy up to this time, even where an older model was in alarm."""


@dataclass(frozen=True, slots=True)
class ModelSwitch:
    """A sign that a node began to run a model: a flash that it took, or the model's first report."""

    time: float
    model_id: str
    """Empty for a roll back to before the first flash."""


def baseline_in_force(
    history: Sequence[HistoryRecord], switches: Sequence[ModelSwitch], stated_model: str = ""
) -> Baseline:
    """Find the baseline of the model that a node runs.

    `history` is the node's, oldest first. `stated_model` is the one in its last status, which outranks `switches`.
    A model keeps the healthy signal that it first ran with, so a roll back restores the earlier baseline whole.
    """
    known = {"": Baseline()}
    current = Baseline()
    for switch in sorted(switches, key=attrgetter("time")):
        if switch.model_id == current.model_id:
            continue
        baseline = known.get(switch.model_id) or _first_run(switch, current, history)
        current = replace(baseline, in_force_since=switch.time)
        known[switch.model_id] = current
    if not stated_model:
        return current
    return known.get(stated_model) or _first_run(
        ModelSwitch(float("inf"), stated_model), current, history
    )


def proposal(history: Sequence[HistoryRecord], baseline: Baseline) -> HistoryRecord | None:
    """Find the last build, unless it was discarded, or the node has switched to it or to another model since."""
    last = next((each for each in reversed(history) if each.is_build), None)
    if last is None or last.model_id in ("", baseline.model_id) or _is_discarded(last, history):
        return None
    return last if last.time > (baseline.in_force_since or 0) else None


def relearnt_at(history: Sequence[HistoryRecord], baseline: Baseline) -> float:
    """Find the time from which a node's amplitudes may be learnt. It is 0 if all of them may."""
    asked = [each.since or each.time for each in history if each.action == "relearn"]
    return max([baseline.healthy_since, *asked])


def _first_run(switch: ModelSwitch, before: Baseline, history: Sequence[HistoryRecord]) -> Baseline:
    builds = [each for each in history if each.is_build and each.model_id == switch.model_id]
    # A later build can give the same model again. The node has not switched to that one.
    builds = [each for each in builds if each.time <= switch.time]
    if builds and _continues(builds[-1], before):
        return replace(before, model_id=switch.model_id, in_force_since=None)
    if builds:
        replacement = _replacement_behind(builds[-1], history)
    else:
        # The model was built from files. It takes up a replacement that was noted without a model.
        waiting = [
            each for each in history if (before.in_force_since or 0) < each.time <= switch.time
        ]
        replacement = next(
            (each for each in reversed(waiting) if each.action == "replace" and not each.model_id),
            None,
        )
        if replacement is None:
            return replace(before, model_id=switch.model_id, in_force_since=None)
    if replacement is None:
        return Baseline(switch.model_id)
    return Baseline(switch.model_id, None, _healthy_since(replacement), replacement.until or 0.0)


def _continues(build: HistoryRecord, baseline: Baseline) -> bool:
    return build.action == "extend" and build.since == baseline.healthy_since


def _replacement_behind(
    build: HistoryRecord, history: Sequence[HistoryRecord]
) -> HistoryRecord | None:
    """Find the replacement whose signal a build started from."""
    if build.action == "replace":
        return build
    earlier = [each for each in history if each.id < build.id]
    replacements = [each for each in earlier if each.action == "replace"]
    if build.since is None:
        # Releases up to 0.3.0 noted no start for an extension, and built on the last replacement, flashed or not.
        return next(
            (each for each in reversed(replacements) if not _is_discarded(each, earlier)), None
        )
    return next((each for each in replacements if _healthy_since(each) == build.since), None)


def _healthy_since(replacement: HistoryRecord) -> float:
    return replacement.time if replacement.since is None else replacement.since


def _is_discarded(build: HistoryRecord, history: Sequence[HistoryRecord]) -> bool:
    return any(
        each.action == "discard" and each.model_id == build.model_id and each.id > build.id
        for each in history
    )
