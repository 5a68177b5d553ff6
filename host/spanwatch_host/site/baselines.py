"""A baseline's life. Each step is asked for by a person and recorded: nothing adapts by itself."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from numpy.random import Generator

from spanwatch_host.building.drift import without_drift
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan, plan_of
from spanwatch_host.building.preparation import prepare
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import with_channels
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.hub_recordings import healthy_recordings
from spanwatch_shared.bundle import Bundle, decode_bundle, save_bundle
from spanwatch_shared.bundle.rule import Frost
from spanwatch_shared.detector.judge import meter_for
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import check_name

_OLDEST_WINDOWS = 24


def present_model(hub: HubClient, node: str) -> Bundle | None:
    """The model that a node runs, if it was flashed through this hub."""
    data = hub.content(f"/api/nodes/{check_name(node, 'node')}/model")
    return decode_bundle(data, f"The model of {node}") if data else None


def renew_baseline(
    hub: HubClient,
    node: str,
    out: Path,
    rng: Generator,
    *,
    person: str,
    reason: str = "",
    old: Bundle | None = None,
    changes: Mapping[str, Any] | None = None,
    frost: Frost | None = None,
    replacing_since: float | None = None,
    earlier: Sequence[Recording] = (),
    progress: Progress = silent,
) -> Bundle:
    """Build a node's model anew, save it, and note that in its history. Nothing changes until the node runs it.

    This extends the baseline with all that the hub holds and any `earlier` recordings, unless it is `replacing_since`.
    It keeps the settings of the `old` model, by default the one that the node runs, but for `changes` to its plan.
    """
    if not person.strip() or (replacing_since is not None and not reason.strip()):
        raise InputError("This takes a name (`by`) and, to replace a baseline, a `reason`.")
    until = time.time()
    if replacing_since is not None and not 0 <= replacing_since <= until:
        raise InputError(
            "`since` must be a date that has passed: that of the repair, or of the new sensor."
        )
    selection = healthy_recordings(hub, node, replacing_since=replacing_since, progress=progress)
    old = old or present_model(hub, node)
    plan = replace(plan_of(old) if old else Plan(), **changes or {})
    # What was said of the old baseline's frost does not hold for one that replaces it.
    plan = plan.with_frost(frost or (None if replacing_since is None else "auto"))
    recordings = selection.recordings
    left_out = [f"{minutes:g} min {cause}" for cause, minutes in selection.left_out.items()]
    if replacing_since is None:
        recordings, drifted = _checked(recordings, old, earlier, plan, rng, progress)
        left_out += drifted
    bundle = build(
        [*(replace(each, node=node) for each in earlier), *recordings], plan, rng, progress
    )
    bundle = replace(bundle, origin=bundle.origin | {"left_out": left_out})
    record = {
        "action": "extend" if replacing_since is None else "replace",
        "person": person,
        "reason": reason,
    }
    record_of_model = {"since": selection.since, "until": until, "model_id": bundle.model_id}
    # The entry goes first: a model without one could be flashed, and would not count as a replacement.
    hub.post(f"/api/nodes/{node}/history", record | record_of_model)
    save_bundle(bundle, out)
    return bundle


def _checked(
    recordings: list[Recording],
    old: Bundle | None,
    earlier: Sequence[Recording],
    plan: Plan,
    rng: Generator,
    progress: Progress,
) -> tuple[list[Recording], list[str]]:
    if old and old.baseline.modes:
        meter = meter_for(old)
        channels = old.channels
    else:
        progress(
            "The node's modes are not known here, so the oldest signal stands for its model. `--model` gives it."
        )
        first = prepare(earlier or _oldest(recordings, plan), plan, rng)
        meter = first.meter
        channels = first.channels
    progress("Comparing the new signal with the old model")
    kept, drifted = without_drift(with_channels(recordings, channels), meter, plan.decision_s)
    if not kept:
        raise InputError(
            f"Nothing is left to extend the baseline with. Left out: {'; '.join(drifted)}. Inspect the structure; "
            "if it is sound, replace the baseline."
        )
    return kept, drifted


def _oldest(recordings: list[Recording], plan: Plan) -> list[Recording]:
    """As many as make a short baseline."""
    seconds = accumulate(
        sum(len(block.samples) / block.rate_hz for block in each.blocks()) for each in recordings
    )
    return recordings[
        : 1
        + sum(
            1 for _ in takewhile(lambda total: total < _OLDEST_WINDOWS * plan.decision_s, seconds)
        )
    ]
