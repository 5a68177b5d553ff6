"""Every test here runs on SQLite and on a real PostgreSQL."""

import csv
import io
import random
from contextlib import closing
from datetime import datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.ingest.decoding import MALFORMED, read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import alerts, entries, flashes, nodes, reports, schema
from spanwatch_host.hub.store.alerts import AlertFilter
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.web.api.downloads import reports_csv
from spanwatch_host.site.flashes import to_offer
from spanwatch_host.site.folder import Member
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import (
    Alert,
    ClockQuality,
    FlashOrder,
    FlashResult,
    Severity,
    Status,
)
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import ALARM, NOW, pack, store, write
from tests.rig import a_batch, a_report, a_run, an_entry


def rows(database, node="pier"):
    return list(csv.DictReader(io.StringIO("".join(reports_csv(database, node)))))


def test_the_migrations_build_the_schema_and_keep_data_on_reopening(url, database):
    store(database, a_run(), [an_entry(1, a_report())])
    with closing(Database(url)) as again, again.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert len(rows(again)) == 1


def test_a_newer_database_is_refused(url, database):
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(InputError, match="newer"):
        Database(url)


def test_reports_are_stored_once_in_the_nodes_order_whatever_the_clock_and_arrival(
    database, monkeypatch
):
    monkeypatch.setattr(reports, "BLOCK_SEQS", 3)
    runs, rng, writer = [a_run(1), a_run(2), a_run(10)], random.Random(0), EntryWriter()
    sent = [
        (run, an_entry(seq, a_report(6 * i + seq), time=rng.uniform(0, NOW)))
        for i, run in enumerate(runs)
        for seq in range(1, 7)
    ]
    for run, entry in rng.sample(sent * 2, 36):
        store(database, run, [entry, entry], writer=writer)
        if rng.random() < 0.3:
            pack(database)
    store(database, a_run(1, install="cc"), [an_entry(1, a_report(19, State.WATCH), time=NOW)])
    store(database, runs[2], [sent[-1][1]])
    assert [float(row["end_s"]) / 60 for row in rows(database)] == list(range(1, 20))
    assert write(database, nodes.list_nodes, NOW)[0].state == "watch"


def test_unsynchronised_entries_of_a_boot_are_retimed_once_its_clock_is_set(database):
    first, second, other_boot, writer = a_run(2), a_run(3), a_run(1, boot="ee"), EntryWriter()
    for run, seq in ((other_boot, 1), (first, 1)):
        store(
            database,
            run,
            [an_entry(seq, a_report(), time=5, clock=ClockQuality.UNSYNCED)],
            writer=writer,
        )
    pack(database)
    store(database, second, [an_entry(3, ALARM, time=NOW)], Kind.ALERTS, writer=writer)
    store(
        database,
        first,
        [an_entry(2, a_report(), time=65, clock=ClockQuality.UNSYNCED)],
        writer=writer,
    )
    times = [
        (datetime.fromisoformat(row["time"]).timestamp(), row["clock"]) for row in rows(database)
    ]
    assert times == [(5, "unsynced"), (NOW - 120, "retimed"), (NOW - 60, "retimed")]


def test_only_a_person_closes_an_alert_and_a_repeat_does_not_reopen_it(database):
    run, healthy = a_run(), Alert("state", Severity.INFO, "Fine.", State.HEALTHY)
    batch = [an_entry(1, ALARM), an_entry(2, healthy), an_entry(3, ALARM), an_entry(4, healthy)]
    store(database, run, batch * 2, Kind.ALERTS)
    [alert] = write(database, alerts.list_alerts, NOW)
    assert (alert.kind, alert.times_raised) == ("damage", 2)
    assert write(database, nodes.list_nodes, NOW)[0].open_alarms == 1
    with pytest.raises(InputError, match="name and a reason"):
        write(database, handling.handle, [alert.id], Action.CLOSE, Handling("inspector", " "), NOW)
    write(
        database,
        handling.handle,
        [alert.id],
        Action.CLOSE,
        Handling("inspector", "Bearing replaced."),
        NOW,
    )
    store(database, run, batch, Kind.ALERTS)
    assert write(database, alerts.list_alerts, NOW) == []
    assert (
        write(database, alerts.list_alerts, NOW, AlertFilter(closed=True))[0].closed_because
        == "Bearing replaced."
    )
    assert [event["state"] for event in write(database, entries.latest_alerts, "pier", 3)] == [
        "healthy",
        "alarm",
        "healthy",
    ]


def test_a_nodes_text_stays_text(database):
    text = "=cmd(\x00'\x1b; DROP TABLE nodes"
    store(database, a_run(), [an_entry(1, a_report(reason="=1+1"), channels=["\x00", "y"])])
    store(database, a_run(), [an_entry(1, Alert(text, Severity.WARNING, text))], Kind.ALERTS)
    assert rows(database)[0]["reason"] == "'=1+1"
    assert write(database, alerts.list_alerts, NOW)[0].message == "=cmd( ' ; DROP TABLE nodes"


@pytest.mark.parametrize(
    ("kind", "body"), [(Kind.REPORTS, a_report(reason="why")), (Kind.ALERTS, ALARM)]
)
def test_whatever_passes_the_decoder_can_be_stored_and_read_back(database, kind, body):
    """One batch that the database refused would hold up every other node's in its transaction."""
    good = a_batch(a_run(), [an_entry(1, body)]).replace(b'"body":{', b'"body":{"new":["field",1],')
    rng, writer, stored = random.Random(0), EntryWriter(), 0
    write(database, nodes.mark_heard, ["pier"], NOW)
    for seq in range(2000):
        payload, at = good.replace(b'"seq":1', b'"seq":%d' % seq), rng.randrange(len(good))
        piece = rng.choice(
            [b"\0", b"\xff", b"\\u0000", b"\\ud800", b"e999", b"9" * 30, b"-", b"e300"]
        )
        try:
            arrival, _ = read_batch("pier", kind, payload[:at] + piece + payload[at:])
        except (*MALFORMED, InputError):
            continue
        if arrival.entries:
            write(database, writer.store, [arrival], NOW)
            stored += 1
    before = rows(database)
    pack(database)
    assert rows(database) == before
    assert len(before) + len(write(database, entries.latest_alerts, "pier", 2000)) > stored / 2 > 25


def test_an_unheard_node_is_never_healthy(database):
    write(
        database,
        nodes.store_members,
        {"new": Member("B1", ""), "old": Member("B1", "", revoked=True)},
    )
    store(database, a_run(), [an_entry(1, a_report(), time=NOW)])
    write(database, nodes.store_statuses, {"pier": Status(True, "0.1.0", engine="numpy")}, NOW)

    def states(now):
        return [(node.id, node.state) for node in write(database, nodes.list_nodes, now)]

    assert states(NOW) == [("new", "silent"), ("pier", "healthy"), ("old", "revoked")]
    assert ("pier", "silent") in states(NOW + 200)
    write(database, nodes.store_statuses, {"pier": Status(False)}, NOW)
    assert ("pier", "silent") in states(NOW)
    assert write(database, nodes.list_nodes, NOW, "pier")[0].status["engine"] == "numpy"


@pytest.mark.parametrize(
    ("ok", "offered", "states"), [(True, ["c", "d"], "wdww"), (False, [], "cfcc")]
)
def test_a_rollout_tries_one_online_node_first(database, ok, offered, states):
    write(database, nodes.store_members, {"a": Member("B1", "")})
    write(database, nodes.mark_heard, ["b", "c", "d"], NOW)
    orders = [FlashOrder("default", node, 2**40, "", 0) for node in "abcd"]
    rollout = write(database, flashes.add_rollout, orders, NOW)

    def offers():
        return [
            flash.order.node
            for flash in to_offer(write(database, flashes.of_unfinished_rollouts, NOW))
        ]

    assert offers() == ["b"]
    store(database, a_run(), [an_entry(1, FlashResult(2**40, ok))], Kind.RESULTS, "b")
    assert offers() == offered
    assert (
        "".join(flash.state[0] for flash in write(database, flashes.of_rollout, rollout, NOW))
        == states
    )
    with pytest.raises(InputError, match="replayed"):
        write(database, flashes.add_rollout, orders, NOW)


def test_refusals_add_up(database):
    for count in (2, 3):
        write(database, nodes.count_refusals, {("pier", "malformed"): count})
    assert write(database, nodes.list_refusals) == [
        {"node": "pier", "cause": "malformed", "messages": 5}
    ]
