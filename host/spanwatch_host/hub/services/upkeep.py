"""What would stop a hub that is left to run for years: its certificate, and its disk."""

import logging
import shutil
import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from sqlalchemy import func, select

from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.store.database import Database, upsert
from spanwatch_host.hub.store.schema import disk_space, nodes
from spanwatch_host.site import certificates, enrolment, mosquitto
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.link import Broker
from spanwatch_shared.protocol.topics import HUB

RENEW_WITHIN = timedelta(days=90)
RELOAD_WITHIN = timedelta(days=60)
"""A broker that still shows the old certificate by then has not been reloaded."""
DISK_DAYS = 30
BYTES_PER_NODE_DAY = 500_000
"""With the default sparse sample. It stands in until the disk has been watched for some days."""
_DAYS_WATCHED = 14

log = logging.getLogger(__name__)


def check_certificate(
    site: Site, database: Database, broker: Broker, on_renewal: Callable[[], None], now: float
) -> None:
    today = datetime.fromtimestamp(now, UTC)
    problem = ""
    try:
        if site.settings().addresses and certificates.expiry(site) < today + RENEW_WITHIN:
            enrolment.renew(site)
            log.info(
                "The site's certificate has been renewed, until %s.",
                certificates.expiry(site).date(),
            )
            on_renewal()
            if mosquitto.reload(site):
                broker = replace(
                    broker, tls=None
                )  # It needs a moment, so it is asked at the next check.
    except (InputError, OSError, ValueError) as error:
        problem = (
            f"The site's certificate ends within {RENEW_WITHIN.days} days, and every node will then be refused. "
            f"The hub cannot renew it ({error}). Run `spanwatch site renew` where ca.key is."
        )
    with suppress(OSError):
        if (
            broker.tls
            and not problem
            and (ends := certificates.served_expiry(broker.host, broker.port))
            < today + RELOAD_WITHIN
        ):
            problem = (
                f"The broker's certificate ends on {ends.date()}, and every node will then be refused. "
                "Give the broker a new one, such as the site's server.crt, and restart it."
            )
    with database.writing() as connection:
        facts.follow(connection, HUB, "certificate", problem, now)
        reconcile_due(connection, now)


def check_disk(site: Site, database: Database, now: float) -> None:
    """The disk of the site's folder. Its usual daily loss counts, so that one large copy is not taken for a trend."""
    free = shutil.disk_usage(site.folder).free
    today = int(now // 86400)
    with database.writing() as connection:
        connection.execute(
            upsert(connection, disk_space).values(day=today, free=free).on_conflict_do_nothing()
        )
        lately = select(disk_space).where(disk_space.c.day.between(today - _DAYS_WATCHED, today))
        days = connection.execute(lately.order_by(disk_space.c.day)).all()
        count = connection.scalar(select(func.count()).where(nodes.c.last_seen > now - 86400)) or 0
    losses = [
        (before.free - after.free) / (after.day - before.day) for before, after in pairwise(days)
    ]
    daily = max(
        max(count, 1) * BYTES_PER_NODE_DAY, statistics.median(losses) if len(losses) >= 3 else 0
    )
    message = (
        f"The hub's disk has {free / 1e9:,.2f} GB free, and will be full in about {free / daily:.0f} days. "
        "Make room, or move the site to a larger disk."
    )
    if not DISK_DAYS < free / daily < 1.5 * DISK_DAYS:  # In between, an alert would come and go.
        problem = message if free / daily <= DISK_DAYS else ""
        with database.writing() as connection:
            facts.follow(connection, HUB, "disk", problem, now)
            reconcile_due(connection, now)
