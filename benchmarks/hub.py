"""The hub under load, through a real Mosquitto: python -m benchmarks.hub [--postgresql] [--nodes 800]

The load comes from simulated nodes, each with an MQTT connection of its own, that wait for the hub's answer as a real
node does. A report counts once the hub has acknowledged it, and the count is checked against the store.
"""

import argparse
import json
import os
import resource
import selectors
import sqlite3
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from sqlalchemy import func, select

from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.hub.store.schema import report_blocks, reports
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import (
    Alert,
    Severity,
    Status,
    encode,
    encode_batch,
    to_json,
)
from tests.rig import Rig, a_report, a_run, an_entry
from tests.services import postgresql

WEEK_OF_REPORTS = 7 * 24 * 60
REPORT = to_json(an_entry(0, a_report())).replace(b'"seq":0', b'"seq":%d')
ALERT = to_json(an_entry(0, Alert("damage", Severity.ALARM, "Mode 1 fell.", State.ALARM))).replace(
    b'"seq":0', b'"seq":%d'
)


class SimulatedNode:
    def __init__(self, name, port):
        self.topic, self.run, self.seq = f"spanwatch/default/{name}", to_json(a_run()), 0
        self.to_send = self.batch = self.stored = 0
        self.sent_at = self.alert_at = self.alert_seq = None
        self.delays_s = []
        self.client = Client(CallbackAPIVersion.VERSION2, name)
        self.client.on_message = self._answered
        self.client.connect("127.0.0.1", port, keepalive=600)
        self.client.subscribe(f"{self.topic}/ack")
        self.client.publish(f"{self.topic}/status", encode(Status(True, "0.1.0")), retain=True)

    def send_reports(self):
        count = min(self.batch, self.to_send)
        self.sent_at = time.monotonic() if count else None
        if count:
            entries = [REPORT % (self.seq + 1 + i) for i in range(count)]
            self.seq += count
            self.client.publish(f"{self.topic}/reports", encode_batch(self.run, entries))

    def send_alert(self):
        self.seq += 1
        self.alert_at, self.alert_seq = time.monotonic(), self.seq
        self.client.publish(f"{self.topic}/alerts", encode_batch(self.run, [ALERT % self.seq]))

    def _answered(self, _client, _data, message):
        stored = json.loads(message.payload)["stored"]
        if stored == [self.alert_seq]:
            self.delays_s.append(time.monotonic() - self.alert_at)
            self.alert_at = None
        else:
            self.stored += len(stored)
            self.to_send -= len(stored)
            self.send_reports()


def pump(selector, timeout_s=0.01):
    for key, _ in selector.select(timeout_s):
        key.data.client.loop_read()
        if key.data.client.want_write():
            key.data.client.loop_write()


def load(rig, fleet, selector, batch, seconds):
    """Every node has a week's backlog, which it sends `batch` at a time; meanwhile some raise alerts."""
    hub = psutil.Process(rig.hub.child.pid)
    before, cpu_s, started = (
        sum(node.stored for node in fleet),
        sum(hub.cpu_times()[:2]),
        time.monotonic(),
    )
    for node in fleet:
        node.batch, node.to_send, node.delays_s = batch, WEEK_OF_REPORTS, []
        node.send_reports()
    raised = 0
    while any(node.sent_at or node.alert_at for node in fleet):
        elapsed_s = time.monotonic() - started
        assert elapsed_s < seconds + 60, (
            f"the hub left messages unanswered: {rig.api.get('/api/refusals')[:3]}"
        )
        if elapsed_s > seconds:
            for node in fleet:
                node.batch = 0
        elif raised < elapsed_s * 10 and not (node := fleet[raised * 37 % len(fleet)]).alert_at:
            node.send_alert()
            raised += 1
        pump(selector)
    elapsed_s, cpu_s = time.monotonic() - started, sum(hub.cpu_times()[:2]) - cpu_s
    count, delays_s = (
        sum(node.stored for node in fleet) - before,
        [d for node in fleet for d in node.delays_s],
    )
    print(
        f"{batch:>3} a message: {count / elapsed_s:,.0f} reports/s committed ({count / cpu_s:,.0f} a CPU second); "
        f"alerts stored in {statistics.median(delays_s):.2f} s, at worst {max(delays_s):.2f} s of {len(delays_s)}"
    )


def commit_each_message(path, count=2000):
    """The plain way to be as durable: parse, insert and commit each report. It has no MQTT to pay for."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE r (seq INTEGER PRIMARY KEY, body)")
        started = time.monotonic()
        for seq in range(count):
            with db:
                db.execute("INSERT INTO r VALUES (?, ?)", (json.loads(REPORT % seq)["seq"], REPORT))
        return count / (time.monotonic() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=800)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(postgresql()) if options.postgresql else "sqlite"
        rig = (
            stack.enter_context(Rig(folder))
            .start_broker("max_queued_messages 10000")
            .start_hub("--database", database)
        )
        fleet = [SimulatedNode(f"node-{i}", rig.broker.port) for i in range(options.nodes)]
        selector = selectors.DefaultSelector()
        for node in fleet:
            selector.register(node.client.socket(), selectors.EVENT_READ, node)
        while sum(node["online"] for node in rig.api.get("/api/nodes")) < len(fleet):
            pump(selector)
        print(
            f"{len(fleet)} nodes connected; {database.partition(':')[0]}; load average {os.getloadavg()[0]:.1f}"
        )
        for batch in (1, 8, 64):
            load(rig, fleet, selector, batch, options.seconds)
        started = time.monotonic()
        rig.api.get("/api/nodes")
        print(f"GET /api/nodes: {1000 * (time.monotonic() - started):.0f} ms")
        print(f"Hub memory: {psutil.Process(rig.hub.child.pid).memory_info().rss / 1e6:.0f} MB")
        with (
            closing(Database(database_url(database, rig.site.folder / "hub.db"))) as store,
            store.reading() as connection,
        ):
            in_store = connection.scalar(select(func.count()).select_from(reports))
            in_store += connection.scalar(select(func.sum(report_blocks.c.reports))) or 0
        assert in_store == sum(node.stored for node in fleet), in_store
        print(
            f"Baseline, a SQLite commit for each report: {commit_each_message(folder / 'plain.db'):,.0f} reports/s"
        )


if __name__ == "__main__":
    main()
