"""Puts entries into a store as ingest does."""

from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.store import entries, nodes, reports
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
    write(database, (writer or entries.EntryWriter()).store, [received], now)


def pack(database, now=NOW + 86400):
    for _ in reports.pack_due(database, now):
        pass


def write(database, job, *arguments, **options):
    with database.writing() as connection:
        return job(connection, *arguments, **options)
