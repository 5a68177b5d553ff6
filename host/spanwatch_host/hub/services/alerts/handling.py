"""What people do about alerts: acknowledge, shelve and close. Only a person closes an alarm."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts.catalogue import RATIOS_SIDE, kind_named
from spanwatch_host.hub.domain.alerts.records import Action, Handling, ListedAlert
from spanwatch_host.hub.domain.edits import ChangedMeanwhileError
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.store import alerts, episodes, limits, nodes
from spanwatch_host.hub.store.database import storable
from spanwatch_host.reporting.local_time import as_end, in_local
from spanwatch_host.reporting.wording import DONE, kind_in_words, signed
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.errors import InputError

MAX_SHELVED_DAYS = 366
MAX_AT_ONCE = 10_000
_SPELLED_OUT = 3


@dataclass(frozen=True)
class Changes:
    alerts: list[int]
    """Those that are no longer at the version that somebody saw."""
    message: str
    """Who changed what."""


def handle(
    connection: Connection, ids: Collection[int], action: Action, handling: Handling, now: float
) -> None:
    """Handle all of these alerts or none. Saying the same again, as a double tap does, changes nothing."""
    handling = _checked(ids, action, handling, now)
    found = alerts.by_id(connection, ids, now)
    if missing := set(ids) - {alert.id for alert in found}:
        raise InputError(f"There is no alert {min(missing)}.")
    found = [alert for alert in found if not _is_said_already(alert, action, handling)]
    if changed := [alert for alert in found if _would_overrule(alert, action, handling)]:
        raise ChangedMeanwhileError(f"Nothing was done. {_all_in_words(changed)}")
    if not found:
        return
    if action is Action.CLOSE:
        _refuse_standing(connection, found)
        for alert in found:
            if kind_named(alert.kind).rejoin_s:
                _seal(connection, alert.node, alert.kind, now)
    alerts.apply(connection, [alert.id for alert in found], action, handling, now)


def changes_since(connection: Connection, versions: Mapping[int, int], now: float) -> Changes:
    found = alerts.by_id(
        connection, [each for each in versions if 0 <= each < 2**31][:MAX_AT_ONCE], now
    )
    changed = [alert for alert in found if alert.version != versions[alert.id]]
    return Changes([alert.id for alert in changed], _all_in_words(changed))


def set_limit(connection: Connection, node: str, limit: OwnLimit, now: float) -> None:
    """Set an owner's limit, or take it away. What had passed the old one ends."""
    if limit in limits.of_nodes(connection, [node]).get(node, ()):
        return
    limits.replace_limit(connection, node, limit, now)
    _seal(connection, node, limit.kind, now)
    reconcile_due(connection, now)


def _seal(connection: Connection, node: str, kind: str, now: float) -> None:
    """End a kind's latest episodes for good."""
    for episode in episodes.newest_of_each_condition(connection, node):
        if episode.kind == kind:
            if episode.ended is None:
                episode.end(now)
            episode.bounds.is_sealed = True
            episodes.save(connection, episode)


def _checked(ids: Collection[int], action: Action, handling: Handling, now: float) -> Handling:
    person = storable(handling.person, 200).strip()
    reason = storable(handling.reason).strip()
    until = handling.until if action is Action.SHELVE else None
    if not person or not reason:
        raise InputError(f"To {action} an alert takes a name and a reason.")
    if not 0 < len(ids) <= MAX_AT_ONCE or not all(0 <= each < 2**31 for each in ids):
        raise InputError(f"Name from 1 to {MAX_AT_ONCE:,} alerts, by their numbers.")
    if action is Action.SHELVE and not now < (until or 0) <= now + MAX_SHELVED_DAYS * DAY_S:
        raise InputError(
            f"Shelve an alert until a date that is to come, and within {MAX_SHELVED_DAYS} days."
        )
    return replace(handling, person=person, reason=reason, until=until)


def _refuse_standing(connection: Connection, found: Sequence[ListedAlert]) -> None:
    structures = nodes.structures_of(connection)
    own = {(alert.node, alert.kind) for alert in found}
    shared = {(alert.structure, alert.kind) for alert in found if alert.structure}
    for episode in episodes.standing(connection):
        kind = kind_named(episode.kind)
        structure = structures[episode.node]
        is_about = (episode.node, kind.name) in own or (
            kind.is_of_structure and (structure, kind.name) in shared
        )
        if is_about and kind.while_standing:
            is_of_ratios = episode.side == RATIOS_SIDE
            way_out = (
                "After a repair, have its amplitude ratios learnt again."
                if is_of_ratios
                else kind.to_end_it
            )
            raise InputError(
                f"{structure if is_of_ratios else episode.node} {kind.while_standing}, so its alert cannot be closed. "
                f"Acknowledge it, or shelve it until a date to look again. {way_out}"
            )


def _is_said_already(alert: ListedAlert, action: Action, handling: Handling) -> bool:
    last_said = (alert.status, alert.handled_by, alert.handled_because, alert.handled_until)
    return last_said == (DONE[action], handling.person, handling.reason, handling.until)


def _would_overrule(alert: ListedAlert, action: Action, handling: Handling) -> bool:
    """Say whether the person cannot have known how the alert stands. With no version, another's shelving is kept."""
    if alert.status == "closed":
        return True
    if alert.id in handling.versions:
        return handling.versions[alert.id] != alert.version
    return (
        alert.status == "shelved"
        and action is not Action.CLOSE
        and alert.handled_by != handling.person
    )


def _all_in_words(changed: Sequence[ListedAlert]) -> str:
    rest = (
        [f"{len(changed) - _SPELLED_OUT:,} more have changed too."]
        if changed[_SPELLED_OUT:]
        else []
    )
    return " ".join([*map(_last_change, changed[:_SPELLED_OUT]), *rest])


def _last_change(alert: ListedAlert) -> str:
    which = f"{kind_in_words(alert.kind)} alert of {alert.node}"
    if alert.status == "new":
        return f"The {which} was raised again at {in_local(alert.last_raised)}."
    until = (
        f" until {as_end(alert.shelved_until)}"
        if alert.status == "shelved" and alert.shelved_until
        else ""
    )
    who = signed(alert.handled_by or "", alert.handled_account)
    return f"At {in_local(alert.handled)}, {who} {alert.status} the {which}{until}: “{alert.handled_because}”"
