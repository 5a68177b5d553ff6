"""The one place where alerts are opened, raised again and ended. It may run at any time, twice, or after a restore."""

import math
from collections.abc import Collection

from sqlalchemy import Connection

from spanwatch_host.hub.domain.alerts import conditions, news
from spanwatch_host.hub.domain.alerts.catalogue import CATALOGUE, SILENT, AlertKind, kind_named
from spanwatch_host.hub.domain.alerts.conditions import Moment
from spanwatch_host.hub.domain.alerts.episodes import Episode, Observation
from spanwatch_host.hub.domain.alerts.records import Action, Handling, StoredAlert
from spanwatch_host.hub.domain.loggers import Logger
from spanwatch_host.hub.domain.nodes import NodeContact
from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.store import alerts, episodes, maintenance, nodes
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import AUTOMATIC

_FROM_THE_PAST = (
    "It was over before the logger's files were read, at {read}, so nobody was notified."
)


def reconcile(connection: Connection, now: float, hub_started: float = -math.inf) -> None:
    """Bring every alert into line with the stored facts and the time."""
    contacts = nodes.contacts(connection)
    _follow_conditions(connection, contacts, now, hub_started)
    outlasting = maintenance.take_ended(connection, now)
    covered = alerts.open_kinds(connection)
    for episode in episodes.standing(connection):
        kind = kind_named(episode.kind)
        # What stands has an open alert, and an alarm or a fault is news again if it outlasts the works.
        is_uncovered = (episode.node, episode.kind) not in covered and not kind.is_told_once
        is_news_again = episode.node in outlasting and bool(kind.while_standing)
        if (is_uncovered or is_news_again) and episode.told_magnitude is not None:
            episode.told_magnitude = None
            episode.is_due = True
            episodes.save(connection, episode)
    caught_up = {each.id for each in contacts if _is_caught_up(each, now, hub_started)}
    reconcile_due(connection, now, caught_up)


def reconcile_due(connection: Connection, now: float, caught_up: Collection[str] = ()) -> None:
    """Do only what new facts call for: count each episode that has begun, grown or ended into its alert.

    An episode from a logger's past is news only if it still stands once its node has `caught_up` with the files.
    """
    for episode in episodes.due(connection):
        kind = kind_named(episode.kind)
        is_over = bool(kind.ending) and episode.ended is not None and not episode.is_moment
        logger = nodes.logger_of(connection, episode.node)
        # The alert that ends it may overtake its reports, so `last_time` can be far too early.
        is_past = logger is not None and logger.is_past(episode.ended or episode.last_time)
        if is_over:
            _end(connection, kind, episode, now)
        elif is_past and episode.ended is not None:
            _file_in_past(connection, episode, now)
        elif is_past and episode.node not in caught_up:
            continue
        elif not _is_quieted(connection, kind, episode, logger, now):
            _tell(connection, kind, episode, now)
        elif episode.ended is None:
            continue  # It is told if it outlasts the maintenance.
        episode.is_due = False
        episodes.save(connection, episode)


def _is_quieted(
    connection: Connection, kind: AlertKind, episode: Episode, logger: Logger | None, now: float
) -> bool:
    """Say whether maintenance covers an episode. A logger's files of the works may come after their end."""
    moment = now
    if logger:
        moment = episode.ended or max(episode.last_time, logger.known_until(now))
    return news.is_quieted(kind, episode, maintenance.periods(connection, episode.node), moment)


def _is_caught_up(node: NodeContact, now: float, hub_started: float) -> bool:
    """Say whether a node has sent all that its logger has recorded so far."""
    if node.logger is None or node.logger.is_behind:
        return False
    last_heard = max(node.last_seen or 0, hub_started)
    return not node.logger.is_in_burst(last_heard, now)


def _file_in_past(connection: Connection, episode: Episode, now: float) -> None:
    """Give an episode an alert of its own dates, which is closed and of which nobody is told."""
    alert = news.filed_in_past(episode)
    if episode.alert is None:
        closing = Handling(AUTOMATIC, _FROM_THE_PAST.format(read=in_local(now)))
        episode.alert = alerts.add_closed(connection, alert, closing, episode.ended or now)
    else:
        alerts.revise_untold(connection, alert)
    episode.note_told(episode.magnitude)


def _follow_conditions(
    connection: Connection, contacts: list[NodeContact], now: float, hub_started: float
) -> None:
    standing = {(episode.node, episode.kind) for episode in episodes.standing(connection)}
    overdue = now - conditions.ALERT_AFTER_S
    is_any_overdue = any(
        (each.last_seen or now) < overdue and (each.id, SILENT.name) not in standing
        for each in contacts
        if not each.logger
    )
    moment = Moment(now, hub_started <= overdue, is_any_overdue)
    for kind in CATALOGUE.values():
        for contact in contacts if kind.condition else ():
            assert kind.condition
            found = kind.condition(contact, moment)
            if found is not None and bool(found) != ((contact.id, kind.name) in standing):
                facts.note(
                    connection,
                    contact.id,
                    Observation(kind.name, bool(found), found, kind.severity),
                    now,
                )


def _tell(connection: Connection, kind: AlertKind, episode: Episode, now: float) -> None:
    is_new = episode.told_magnitude is None
    alert = alerts.open_of_kind(
        connection, episode.node, kind.name, of_structure=kind.is_of_structure
    )
    changed: StoredAlert
    if alert is None:
        if not (is_new or episode.has_grown or episode.ended is None):
            return
        changed = news.opened_by(episode, now)
    else:
        is_further_node = alert.node != episode.node and alerts.share(
            connection, alert, episode.node
        )
        if is_new:
            changed = news.raised_again(alert, episode, now, is_further_node=is_further_node)
        elif episode.has_grown:
            changed = news.grown(alert, episode, now)
        else:
            episode.alert = episode.alert or alert.id
            return
    episode.alert = alerts.save(connection, changed)
    episode.note_told(changed.told_magnitude)


def _end(connection: Connection, kind: AlertKind, episode: Episode, now: float) -> None:
    alert = alerts.open_of_kind(connection, episode.node, kind.name)
    if (
        alert
        and alert.id
        and not episodes.standing_one(connection, episode.node, kind.name, episode.side)
    ):
        alerts.apply(connection, [alert.id], Action.CLOSE, Handling(AUTOMATIC, kind.ending), now)
