"""The HTTP API for alerts."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import FailFast, StrictFloat, StrictInt

from spanwatch_host.hub.domain.alerts.records import ALERT_COLUMNS, LOG_COLUMNS, Action, Handling
from spanwatch_host.hub.domain.roles import Caller, Role
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.details import AlertDetails, details_of
from spanwatch_host.hub.services.alerts.search import AlertSearch, find_alerts, find_log
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.web.api.access import Who
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import Listing, as_json
from spanwatch_host.hub.web.api.nodes import RowId
from spanwatch_host.reporting.local_time import as_end, read_moment
from spanwatch_host.reporting.wording import AUTOMATIC, DONE, counted
from spanwatch_shared.errors import InputError

Chosen = Annotated[AlertSearch, Depends()]

router = APIRouter(prefix="/api", tags=["alerts"], route_class=JsonRoute)


@dataclass(frozen=True)
class Seen:
    versions: Annotated[dict[int, StrictInt], FailFast()] = field(default_factory=dict)
    """Each alert's `version`, as it was listed."""


@dataclass(frozen=True)
class HandlingOfOne(Seen):
    person: str = ""
    """Not for an account, which acts in its own name."""
    reason: str = ""
    until: StrictFloat | str | None = None
    """A Unix time or ISO 8601. A day is included."""


@dataclass(frozen=True)
class HandlingOfMany(HandlingOfOne):
    alerts: Annotated[list[StrictInt], FailFast()] = field(default_factory=list)


def _known_alert(alert: RowId, hub: Hub) -> AlertDetails:
    with hub.database.reading() as connection:
        details = details_of(connection, alert, time.time())
    if details is None:
        raise HTTPException(404, f"There is no alert {alert}.")
    return details


KnownAlert = Annotated[AlertDetails, Depends(_known_alert)]


@router.get("/alerts")
def list_alerts(hub: Hub, choice: Chosen, listing: Listing) -> Response:
    """Open alerts, alarms first; with `closed`, the closed ones follow. `q` searches."""
    with hub.database.reading() as connection:
        found = find_alerts(connection, time.time(), choice)
        rows = found.rows(listing.limit_or(1000), listing.offset)
        return listing.page(rows, found.total, "alerts", ALERT_COLUMNS)


@router.get("/alerts/log")
def list_log(hub: Hub, listing: Listing, choice: Chosen) -> Response:
    """Who acknowledged, shelved or closed what, and why. Newest first. `q` searches."""
    with hub.database.reading() as connection:
        found = find_log(connection, choice)
        rows = found.rows(listing.limit_or(1000), listing.offset)
        return listing.page(rows, found.total, "alert-log", LOG_COLUMNS)


@router.get("/alerts/{alert}")
def show_alert(details: KnownAlert) -> Response:
    """One alert, open or closed, with its triage note, episodes, log and waveforms."""
    return as_json(details)


@router.post("/alerts/changes", include_in_schema=False)
def list_changes(hub: Hub, seen: Seen) -> Response:
    with hub.database.reading() as connection:
        return as_json(handling.changes_since(connection, seen.versions, time.time()))


@router.post("/alerts/{alert}/{action}")
def handle_alert(
    alert: RowId,
    action: Action,
    hub: Hub,
    who: Who,
    asked: HandlingOfOne,
) -> Response:
    return as_json({f"{action}d": alert, "message": _handle(hub, who, [alert], action, asked)})


@router.post("/alerts/{action}")
def handle_alerts(action: Action, hub: Hub, who: Who, asked: HandlingOfMany) -> Response:
    """All of them or none. The status is 409 if one has changed since it was listed, and `detail` says how."""
    return as_json(
        {f"{action}d": asked.alerts, "message": _handle(hub, who, asked.alerts, action, asked)}
    )


@router.get("/notifications")
def show_notifications(hub: Hub, who: Who) -> Response:
    """Whether alerts reach anybody. An administrator also gets the `key` by which to remove each target."""
    status = hub.notifier.status()
    if (
        who.role is not Role.ADMINISTRATOR
    ):  # A guess at a URL's password could be checked against its key.
        status = replace(status, targets=[replace(each, key=None) for each in status.targets])
    return as_json(status)


def _handle(
    hub: Services, who: Caller, ids: Collection[int], action: Action, asked: HandlingOfOne
) -> str:
    if who.name(asked.person).strip() == AUTOMATIC:
        raise InputError(f"In the log, {AUTOMATIC} is the hub itself. Give your own name.")
    until = (
        read_moment(asked.until, as_an_end=True)
        if asked.until and action is Action.SHELVE
        else None
    )
    decided = Handling(who.name(asked.person), asked.reason, until, who.account, asked.versions)
    with hub.database.writing() as connection:
        handling.handle(connection, ids, action, decided, time.time())
    return f"{counted(len(set(ids)), 'alert')} {DONE[action]}{f' until {as_end(until)}' if until else ''}."
