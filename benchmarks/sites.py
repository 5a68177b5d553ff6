"""A site with a simulated past, written straight into its store."""

import time
from contextlib import closing
from itertools import cycle, islice

import numpy as np
from sqlalchemy import insert

from benchmarks.inputs import bridge_id
from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import hours, nodes, reports, schema
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.captures import PIECE_VALUES, Cause, Piece, quantise
from spanwatch_shared.protocol.messages import Alert, Severity
from spanwatch_shared.protocol.topics import Kind
from tests.models import CHANNELS, RATE_HZ, signal
from tests.rig import a_batch, a_report, a_run, an_entry, seasonal_reports

NODES = {"small": 3, "usual": 800, "tenfold": 8000}
DAYS = {"small": 2, "usual": 100, "tenfold": 1000}
"""Of reports, changes of state and sparse samples, at `OLDEST`."""
OLDEST = "node-0"
_CLOSED_ALERTS_A_NODE, _CHANGES_A_DAY, _SAMPLES_A_DAY, _SAMPLE_MINUTES = 10, 20, 3, 6


def fill_site(site, size, database="sqlite"):
    """Each node has a report, an open alert and ten closed ones."""
    names, days, now = [f"node-{number}" for number in range(NODES[size])], DAYS[size], time.time()
    site.create()
    with site.editing() as settings:
        settings.database = database
        settings.nodes = {
            name: Member(bridge_id(1 + at // 3, size), "") for at, name in enumerate(names)
        }
    with closing(Database(database_url(database, site.folder / "hub.db"))) as store:
        with store.writing() as connection:
            writer = EntryWriter()

            def put(name, kind, run, batch):
                writer.store(
                    connection, [read_batch(name, kind, a_batch(run, batch))[0]], batch[-1].time
                )

            nodes.mark_heard(connection, names, now)
            _add_closed_alerts(connection, names, now)
            for name in names:
                put(name, Kind.REPORTS, run := a_run(2), [an_entry(1, a_report())])
                put(
                    name,
                    Kind.ALERTS,
                    run,
                    [an_entry(2, Alert("tilt", Severity.WARNING, "It has tilted."))],
                )
            past = {
                Kind.REPORTS: seasonal_reports(days * 1440, now),
                Kind.ALERTS: _changes(days, now),
                Kind.CAPTURES: _samples(days, now),
            }
            for kind, found in past.items():
                run = a_run(1)
                while batch := list(islice(found, 400)):
                    put(OLDEST, kind, run, batch)
        list(reports.pack_due(store, now))
        while hours.refresh(store, now):
            pass


def _add_closed_alerts(connection, names, now):
    alert = {"kind": "silent", "severity": "warning", "message": "Not heard.", "times_raised": 1}
    times = dict.fromkeys(
        ("opened", "last_raised", "closed", "occurred", "last_occurred"), now - 86400
    )
    rows = [alert | times | {"node": name} for name in names * _CLOSED_ALERTS_A_NODE]
    numbers = connection.scalars(insert(schema.alerts).returning(schema.alerts.c.id), rows).all()
    closing = {
        "time": now - 86400,
        "action": "close",
        "person": "Site engineer",
        "reason": "The uplink was fixed.",
    }
    connection.execute(
        insert(schema.alert_log), [closing | {"alert": number} for number in numbers]
    )


def _changes(days, now):
    moments = np.linspace(now - days * 86400, now - 60, days * _CHANGES_A_DAY).tolist()
    for seq, (moment, state) in enumerate(zip(moments, cycle([State.WATCH, State.HEALTHY]))):
        yield an_entry(
            seq,
            Alert("state", Severity.INFO, f"The state is now {state}.", state, 1.0),
            time=moment,
        )


def _samples(days, now):
    rows, seq = PIECE_VALUES // len(CHANNELS), 0
    stretches = np.split(signal(20 * _SAMPLE_MINUTES), 20)
    coded = [
        [(at, quantise(each[at : at + rows])) for at in range(0, len(each), rows)]
        for each in stretches
    ]
    moments = np.linspace(now - days * 86400, now - 3600, days * _SAMPLES_A_DAY).tolist()
    for number, (moment, parts) in enumerate(zip(moments, cycle(coded))):
        for position, numbers in parts:
            piece, seq = Piece(Cause.SAMPLE, number, position, 0.0, RATE_HZ, *numbers), seq + 1
            yield an_entry(seq, piece, time=moment + position / RATE_HZ, channels=list(CHANNELS))
