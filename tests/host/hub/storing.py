"""Puts entries into a store as ingest does."""

from dataclasses import replace

from spanwatch_host.hub.domain.alerts.observations import observe
from spanwatch_host.hub.services.alerts import facts
from spanwatch_host.hub.services.alerts.reconciler import reconcile_due
from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import nodes, reports
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import Alert, Severity
from spanwatch_shared.protocol.topics import Kind
from tests.rig import a_batch

NOW = 1_800_000_000.0
ALARM = Alert("damage", Severity.ALARM, "Mode 1 fell.", State.ALARM, 3.0)


def store(database, run, batch, kind=Kind.REPORTS, node="pier", writer=None, now=NOW):
    received, bad = read_batch(node, kind, a_batch(run, batch))
    assert not bad
    write(database, nodes.mark_heard, [node], now)
    write(database, (writer or EntryWriter()).store, [received], now)


def pack(database, now=NOW + 86400):
    for _ in reports.pack_due(database, now):
        pass


def write(database, job, *arguments, **options):
    with database.writing() as connection:
        return job(connection, *arguments, **options)


def raise_alert(database, node, alert, now=NOW):
    """As one that happens once, whatever its kind."""
    write(database, nodes.mark_heard, [node], now)
    for observation in observe(replace(alert, state=None)):
        write(database, facts.note, node, observation, now)
    write(database, reconcile_due, now)
