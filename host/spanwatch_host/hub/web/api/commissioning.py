"""The HTTP API for building and flashing a node's model on the hub."""

import time
from contextlib import closing
from dataclasses import dataclass

from fastapi import APIRouter, Response
from pydantic import StrictFloat

from spanwatch_host.hub.domain.baselines import Baseline
from spanwatch_host.hub.services import models
from spanwatch_host.hub.services.commissioning.builds import BuildOrder
from spanwatch_host.hub.services.commissioning.steps import ENOUGH_MINUTES, held_signal, standing_of
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.store import history
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.web.api.access import Who
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import as_json
from spanwatch_host.hub.web.api.nodes import KnownNode, NodeId
from spanwatch_host.reporting.local_time import in_local, read_moment
from spanwatch_host.site import flashing
from spanwatch_host.site.client import HubClient
from spanwatch_shared.errors import InputError

router = APIRouter(prefix="/api", tags=["commissioning"], route_class=JsonRoute)


@dataclass(frozen=True)
class BuildRequest:
    person: str = ""
    reason: str = ""
    since: StrictFloat | str | None = None
    """Replace the baseline with the signal from then on. Without it, the baseline is extended."""


@dataclass(frozen=True)
class ModelChoice:
    model_id: str
    """Of the model that the person has seen, in case another has been built since."""
    person: str = ""


@router.get("/nodes/{node}/commissioning")
def show_commissioning(node: KnownNode, hub: Hub) -> Response:
    """Its next `step`, which is null once it is monitoring on a mature baseline, and how its build stands."""
    with hub.database.reading() as connection:
        standing = standing_of(connection, hub.site, hub.builds, node, time.time())
    job = standing.job
    build = None if job is None else {"state": job.state, "said": job.error or job.progress}
    return as_json(
        {"step": standing.step, "build": build, "built": standing.built, "lacks": hub.builds.lacks}
    )


@router.post("/nodes/{node}/build", status_code=202)
def start_build(node: NodeId, hub: Hub, who: Who, asked: BuildRequest) -> Response:
    """Build a model from the signal that the hub holds. Nothing changes on the node until it is flashed."""
    person = _named(who.name(asked.person))
    reason = storable(asked.reason).strip()
    since = None if asked.since is None else read_moment(asked.since)
    if since is not None and not (reason and 0 <= since <= time.time()):
        raise InputError("To replace a baseline takes a reason, and a time that has passed.")
    if since is not None:
        _require_signal(hub, node, since)
    hub.builds.start(BuildOrder(node, person, reason, since))
    return as_json({"message": f"A model for {node} is being built."}, 202)


@router.post("/nodes/{node}/build/flash")
def flash_build(node: NodeId, hub: Hub, who: Who, asked: ModelChoice) -> Response:
    """Sign the model that the hub has built, and send it to the node."""
    hub.builds.require_able()
    entry = history.HistoryEntry("flash", _named(who.name(asked.person)), model_id=asked.model_id)
    built = models.figures_of(hub.builds.file_of(node))
    if built is None or built["model_id"] != asked.model_id:
        raise InputError(
            f"That is not the model that was last built for {node}. Look at its page again."
        )
    with closing(HubClient(hub.site)) as client:
        rollout = flashing.flash(hub.site, client, {node: hub.builds.file_of(node)})
    with hub.database.writing() as connection:
        history.add_to_history(connection, node, entry, time.time())
    return as_json(
        {"rollout": rollout, "message": f"Model {asked.model_id} is on its way to {node}."}
    )


@router.post("/nodes/{node}/build/discard")
def discard_build(node: NodeId, hub: Hub, who: Who, asked: ModelChoice) -> Response:
    """Note that a model is not to be flashed, wherever it was built."""
    entry = history.HistoryEntry("discard", _named(who.name(asked.person)), model_id=asked.model_id)
    with hub.database.writing() as connection:
        history.add_to_history(connection, node, entry, time.time())
    if (models.figures_of(hub.builds.file_of(node)) or {}).get("model_id") == asked.model_id:
        hub.builds.file_of(node).unlink()
    return as_json({"message": "The new model is discarded."})


def _require_signal(hub: Services, node: str, since: float) -> None:
    replacement = Baseline(healthy_since=since, vouched_until=float("inf"))
    with hub.database.reading() as connection:
        minutes = held_signal(connection, node, replacement).minutes
    if minutes < ENOUGH_MINUTES:
        raise InputError(
            f"Record first. The hub holds {int(minutes)} of the {ENOUGH_MINUTES} minutes that {node} needs "
            f"from after {in_local(since)}, outside maintenance."
        )


def _named(person: str) -> str:
    if not (name := storable(person, 200).strip()):
        raise InputError("This takes a name.")
    return name
