"""Makes a command read and show times as its hub's pages do."""

from datetime import datetime
from typing import TYPE_CHECKING

from spanwatch_host.reporting.local_time import local, read_moment, use_zone

if TYPE_CHECKING:
    from spanwatch_host.site.client import HubClient


def use_zone_of(hub: "HubClient") -> None:
    """Take the hub's time zone. A workstation's own, and that in its copy of the site, may differ from it."""
    use_zone(hub.get("/api/time-zone")["time_zone"])


def with_zone(moment: datetime | None) -> datetime | None:
    """Give the site's time zone to a time that has none."""
    return moment and local(read_moment(moment.isoformat()))
