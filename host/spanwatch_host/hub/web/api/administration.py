"""The HTTP API for administrators: accounts, sessions, notification targets and the site's settings."""

from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Depends, Response
from pydantic import StrictBool

from spanwatch_host.hub.domain.edits import require_unchanged
from spanwatch_host.hub.domain.roles import Role
from spanwatch_host.hub.services.notifications import targets
from spanwatch_host.hub.services.people.accounts import folded
from spanwatch_host.hub.services.running_hub import Hub, Services
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.web.api.access import for_administrators
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import Listing, as_json
from spanwatch_host.reporting import local_time

router = APIRouter(
    prefix="/api",
    tags=["administration"],
    route_class=JsonRoute,
    dependencies=[Depends(for_administrators)],
)


@dataclass(frozen=True)
class NewAccount:
    name: str
    role: Role
    password: str


@dataclass(frozen=True, kw_only=True)
class Edit:
    was: dict[str, str] = field(default_factory=dict)
    """What the fields to be changed held when they were read. The status is 409 if one no longer does."""


@dataclass(frozen=True)
class AccountChange(Edit):
    name: str
    role: Role | None = None
    disabled: StrictBool | None = None
    password: str | None = None


@dataclass(frozen=True)
class SigningOut:
    name: str | None = None
    """None is everybody."""


@dataclass(frozen=True)
class NewTarget:
    url: str
    label: str = ""


@dataclass(frozen=True)
class SettingsChange(Edit):
    time_zone: str | None = None
    issuer: str | None = None


def accounts_of(hub: Services) -> list[dict[str, Any]]:
    counts = hub.access.sessions.counts()
    return [
        {
            "name": each.name,
            "role": each.role,
            "disabled": each.disabled,
            "sessions": counts[each.name],
        }
        for each in hub.access.accounts.all()
    ]


@router.get("/accounts")
def list_accounts(hub: Hub, listing: Listing) -> Response:
    return listing.of(accounts_of(hub), "accounts")


@router.post("/accounts")
def add_account(hub: Hub, new: NewAccount) -> Response:
    account = hub.access.accounts.add(new.name, new.role, new.password)
    return as_json({"message": f"{account.name} can now sign in, as {account.role}."})


@router.post("/accounts/change")
def change_account(hub: Hub, change: AccountChange) -> Response:
    """Disabling an account, or setting its password, ends its sessions. The last administrator stays one."""
    account = hub.access.accounts.change(
        change.name, change.role, change.disabled, change.password, change.was
    )
    if account.disabled or change.password:
        hub.access.sessions.end_all_of(account.name)
        hub.access.attempts.forgive(folded(account.name))
    standing = "disabled" if account.disabled else account.role
    return as_json(
        {
            "message": f"{account.name} is {standing}{', with a new password' if change.password else ''}."
        }
    )


@router.post("/sessions/end")
def end_sessions(hub: Hub, whose: SigningOut) -> Response:
    """Sign an account's browsers out or, with no `name`, everybody's."""
    sessions = hub.access.sessions
    accounts = hub.access.accounts
    ended = (
        sessions.end_all()
        if whose.name is None
        else sessions.end_all_of(accounts.named(whose.name).name)
    )
    return as_json({"message": f"Sessions ended: {ended}."})


@router.post("/notifications/targets")
def add_target(hub: Hub, new: NewTarget) -> Response:
    target = targets.add(hub.site, new.url.strip(), storable(new.label, 100).strip())
    hub.notifier.reload()
    return as_json({"message": f"Added {target.label}. Now send a test."})


@router.post("/notifications/targets/{key}/remove")
def remove_target(hub: Hub, key: str) -> Response:
    with targets.editing(hub.site) as notifications:
        labels = [each.label for each in notifications.targets if each.key == key]
        notifications.targets = [each for each in notifications.targets if each.key != key]
    hub.notifier.reload()
    return as_json({"message": f"Removed {labels[0]}." if labels else "It was removed already."})


@router.post("/notifications/test")
def try_targets(hub: Hub) -> Response:
    """Send every target a test. The status is 502 if one did not take it."""
    trials = targets.try_all(hub.site)
    hub.notifier.reload()
    lines = "\n".join(f"{each.target.label}: {each.problem or 'delivered.'}" for each in trials)
    return (
        as_json({"detail": lines}, 502)
        if any(each.problem for each in trials)
        else as_json({"message": lines})
    )


@router.post("/settings")
def change_settings(hub: Hub, change: SettingsChange) -> Response:
    with hub.site.editing() as settings:
        present = {"time_zone": settings.time_zone, "issuer": settings.issuer}
        require_unchanged(change.was, present, "the site")
        if change.time_zone is not None:
            settings.time_zone = change.time_zone.strip()
            local_time.zone_named(settings.time_zone)
        if change.issuer is not None:
            settings.issuer = storable(change.issuer, 200).strip()
    local_time.use_zone(settings.time_zone)
    return as_json({"message": "Saved."})
