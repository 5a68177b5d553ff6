"""The kinds of alert that the hub treats in a way of their own. A new kind is one entry."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from spanwatch_host.hub.domain.alerts import conditions
from spanwatch_host.hub.domain.alerts.conditions import Moment
from spanwatch_host.hub.domain.limits import LIMIT_SUFFIX, VELOCITY
from spanwatch_host.hub.domain.nodes import NodeContact
from spanwatch_shared.protocol.messages import SHOCK, Severity


@dataclass(frozen=True)
class AlertKind:
    name: str
    action: str
    """What the person who is told should do."""
    condition: Callable[[NodeContact, Moment], str | None] | None = None
    """Asked of every node every few seconds. Without one, a node's messages or a check of the hub's raise it."""
    severity: Severity = Severity.WARNING
    """Of its `condition`."""
    ending: str = ""
    """If it ends by itself, the words with which the hub closes it. Otherwise only a person does."""
    while_standing: str = ""
    """If nobody may close it while it holds, what the node then is."""
    to_end_it: str = "If the node is gone for good, revoke it."
    is_quiet_in_maintenance: bool = True
    is_news_again: bool = True
    """Whether it counts when it happens again while its alert is open."""
    is_told_once: bool = False
    """Whether its alert, once closed, stays so while the same episode goes on."""
    rejoin_s: float = 0.0
    """A value that wavers about its limit is news once, and again only after it has been within it for this long."""
    is_of_structure: bool = False
    """Whether a structure's nodes share one alert, on the node that raised it first."""


DAMAGE = AlertKind(
    "damage",
    "Inspect the structure.",
    while_standing="is still in alarm",
    to_end_it="After a repair, flash a model with a new baseline. If the node is gone for good, revoke it.",
    is_of_structure=True,
)
SENSOR_FAULT = AlertKind(
    "sensor_fault", "Check the sensor and its cable.", while_standing="still has a sensor fault"
)
SILENT = AlertKind(
    "silent",
    "Check the node's power and uplink.",
    conditions.silent,
    ending="The node has been heard again.",
    is_told_once=True,
)
LIMIT = AlertKind(
    LIMIT_SUFFIX,
    "Inspect the structure.",
    while_standing="is still past its limit",
    to_end_it="If the value is accepted, change the limit.",
    rejoin_s=3600.0,
)
RATIOS_SIDE = "ratios"
"""The side of `DAMAGE` that a structure's amplitude ratios raise."""

_KINDS = (
    DAMAGE,
    SENSOR_FAULT,
    SILENT,
    AlertKind(
        "no_verdict",
        "Check the node's power, clock and log.",
        conditions.no_verdict,
        ending="The node is giving verdicts again.",
    ),
    AlertKind(
        "unmeasured",
        "Check that sensor, or take the limit away.",
        conditions.unmeasured,
        ending="Every measure that has a limit is arriving.",
    ),
    # Works never quiet a shock, nor the velocity that is watched because of them.
    AlertKind(SHOCK, "Look for signs of an impact.", is_quiet_in_maintenance=False),
    replace(LIMIT, name=f"{VELOCITY}{LIMIT_SUFFIX}", is_quiet_in_maintenance=False),
    AlertKind(
        "amplitude_ratios", "Inspect the structure, and check that no sensor has been moved."
    ),
    AlertKind(
        "odd_node",
        "Check its sensor, mount and clock.",
        ending="The node no longer differs from the others on its structure.",
    ),
    AlertKind(
        "wrong_clock",
        "Turn NTP on, on the node and on the hub.",
        ending="The node's clock agrees with the hub's again.",
        is_quiet_in_maintenance=False,
    ),
    AlertKind(
        "certificate", "Renew the site's certificate.", ending="The certificate has been renewed."
    ),
    AlertKind("disk", "Make room on the disk, or replace it.", ending="The disk has room again."),
    AlertKind("flash", "Flash the node again.", is_quiet_in_maintenance=False),
    AlertKind("raw_signal", "Lower the node's sample_mb_per_day.", is_quiet_in_maintenance=False),
    AlertKind(
        "duplicate_node",
        "Enrol one machine under a new name.",
        is_quiet_in_maintenance=False,
        is_news_again=False,
    ),
    AlertKind("duplicate_hub", "Stop one of the hubs.", is_news_again=False),
)
CATALOGUE = {kind.name: kind for kind in _KINDS}


def kind_named(name: str) -> AlertKind:
    """Look a kind up. An owner's limit, and whatever else a node may say, have the usual rules."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    return (
        replace(LIMIT, name=name)
        if name.endswith(LIMIT_SUFFIX)
        else AlertKind(name, "See the node's page.")
    )
