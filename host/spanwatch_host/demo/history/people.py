"""What the simulated site's engineer does, through the hub's own code."""

import hashlib
from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from spanwatch_host.demo.history.playing import Deed
from spanwatch_host.demo.history.reports import Flash, NodeReports
from spanwatch_host.demo.history.story import HOUR_S, Shock, Story
from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.limits import VELOCITY, OwnLimit
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.store import alerts, flashes
from spanwatch_host.hub.store.history import HistoryEntry, add_to_history
from spanwatch_host.site.folder import Site
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.protocol.messages import FlashOrder
from spanwatch_shared.protocol.signing import sign

PERSON = "Simulated engineer"


def plan_deeds(site: Site, story: Story, nodes: Sequence[NodeReports]) -> list[tuple[float, Deed]]:
    """List what is done, each with its time."""
    repaired = story.repaired
    shock = story.shock
    fault = story.sensor_fault
    on_bridge = [each.node for each in story.placements if each.structure == repaired.structure]
    installed = {each.node: each.installed for each in story.placements}
    works = HistoryEntry(
        "maintenance", PERSON, "The girder is being repaired.", until=repaired.maintenance.end
    )
    deeds: list[tuple[float, Deed]] = [
        (installed[shock.node], partial(_set_limit, shock)),
        (
            story.silence.period.start + 2 * HOUR_S,
            _acknowledge([story.silence.node], "Its power supply has failed."),
        ),
        (
            repaired.acknowledged,
            _acknowledge(on_bridge, "An inspection is ordered, and lorries are diverted."),
        ),
        *((repaired.maintenance.start, partial(_note, node, works)) for node in on_bridge),
        (
            repaired.closed,
            _close(on_bridge, "A cracked girder in span 2 was repaired. The frequencies are back."),
        ),
        (
            fault.period.end + HOUR_S,
            _close([fault.node], "Water in the sensor's plug. It was dried and sealed."),
        ),
        (
            shock.time + 5 * HOUR_S,
            _close([shock.node], "A lorry struck the parapet. Inspected: the deck is sound."),
        ),
    ]
    for reports in nodes:
        for flash in reports.flashes[1:]:
            reason = "The structure is as it was before the crack."
            extended = HistoryEntry(
                "extend", PERSON, reason, until=flash.time, model_id=flash.bundle.model_id
            )
            deeds.append((flash.time, partial(_note, reports.node, extended)))
        deeds += [
            (flash.time, partial(_flash, site, reports.node, flash)) for flash in reports.flashes
        ]
    return deeds


def _acknowledge(nodes: Sequence[str], reason: str) -> Deed:
    return partial(_handle, nodes, Action.ACKNOWLEDGE, reason)


def _close(nodes: Sequence[str], reason: str) -> Deed:
    return partial(_handle, nodes, Action.CLOSE, reason)


def _handle(
    nodes: Sequence[str], action: Action, reason: str, connection: Connection, now: float
) -> None:
    if ids := [alert.id for alert in alerts.list_alerts(connection, now) if alert.node in nodes]:
        handling.handle(connection, ids, action, Handling(PERSON, reason), now)


def _note(node: str, entry: HistoryEntry, connection: Connection, now: float) -> None:
    add_to_history(connection, node, entry, now)


def _set_limit(shock: Shock, connection: Connection, now: float) -> None:
    limit = OwnLimit(VELOCITY, above=(shock.limit_mm_s,))
    handling.set_limit(connection, shock.node, limit, now)
    _note(shock.node, HistoryEntry("limit", PERSON, f"{limit.measure}: {limit}"), connection, now)


def _flash(site: Site, node: str, flash: Flash, connection: Connection, now: float) -> None:
    data = flash.bundle.encoded
    sha256 = hashlib.sha256(data).hexdigest()
    write_atomically(site.bundles / f"{sha256}.swm", data)
    order = FlashOrder(site.settings().name, node, flash.counter, sha256, len(data))
    flashes.add_rollout(connection, [sign(order, site.signing_key.read_bytes())], now)
