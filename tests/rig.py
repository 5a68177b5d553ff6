"""A broker, a hub and nodes as real processes on loopback, for system tests and benchmarks."""

import csv
import io
import json
import math
import queue
import random
import secrets
import sys
import time
from contextlib import ExitStack
from itertools import islice

import numpy as np

from spanwatch_host.site.client import HubClient
from spanwatch_host.site.enrolment import enroll
from spanwatch_host.site.folder import Site
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.link import Link, broker_at
from spanwatch_shared.protocol.messages import ClockQuality, Entry, Run, encode_batch, to_json
from tests.commands import SPANWATCH, SPANWATCH_NODE
from tests.services import Mosquitto, Process, free_port, wait_for


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.site = Site(folder / "site")
        self.processes = []
        self.embedded = False

    def own(self, process):
        self.processes.append(process)
        self.callback(process.kill)
        return process.start()

    def start_broker(self, *settings, **options):
        self.broker = self.own(Mosquitto(self.folder, *settings, **options))
        self.broker_url = self.broker.url
        return self

    def start_hub(self, *flags, embedded=False, prelude="", **options):
        self.port, self.embedded = free_port(), embedded
        program = (
            [sys.executable, "-c", f"{prelude}\nfrom spanwatch_host.cli import main\nmain()"]
            if prelude
            else [SPANWATCH]
        )
        broker = ["--broker-port", 0] if embedded else ["--broker", self.broker_url]
        self.hub = self.own(
            Process(
                *program,
                "hub",
                "--site",
                self.site.folder,
                "--port",
                self.port,
                *broker,
                *flags,
                **options,
            )
        )
        wait_for(lambda: "Connected to" in self.hub.log or not self.hub.alive)
        assert self.hub.alive, self.hub.log
        self.broker_url = self.site.settings().hub_broker
        self.api = HubClient(self.site)
        self.callback(self.api.close)
        return self

    def start_node(self, name, *flags, prelude="", rate=100, **options):
        """`prelude` is Python that runs first, to stand in for a failing clock or a power cut."""
        program = [SPANWATCH_NODE]
        if prelude:
            program = [
                sys.executable,
                "-c",
                f"{prelude}\nfrom spanwatch_edge.cli import main\nmain()",
            ]
        return self.own(Process(*program, "run", *self.node_flags(name, rate), *flags, **options))

    def play(self, name, samples, *flags, **options):
        """A node replays `samples` flat out, and ends once the hub has all of it."""
        np.save(path := self.folder / f"{name}.npy", samples)
        node = self.start_node(name, "--replay", path, "--speed", 0, *flags, **options)
        assert node.wait() == 0, node.log

    def node_flags(self, name, rate=100):
        place = ["--id", name, "--broker", self.broker_url, "--state", self.folder / name]
        if self.embedded:
            if name not in self.site.settings().nodes:
                enroll(self.site, name, "B-12")
            place += ["--password-file", self.site.folder / "nodes" / name / "password"]
        return [*place, "--site-key", self.site.public_key, "--rate", rate, "--unit", "m/s2"]

    def connect(self, *subscriptions, broker=None):
        """A bare MQTT client, whose `inbox` gathers (topic, payload)."""
        inbox = queue.SimpleQueue()
        broker = broker or (self.site.hub_account_at if self.embedded else broker_at)(
            self.broker_url
        )
        link = Link(
            broker,
            secrets.token_hex(8),
            subscriptions or ["none"],
            lambda *m: inbox.put(m[:2]),
            lambda: None,
        )
        link.inbox = inbox
        link.start()
        self.callback(link.stop)
        wait_for(lambda: link.connected or link.problem)
        return link

    def deliver(self, name, kind, entries, run=None):
        """As a node would, and until the hub has stored them all."""
        link, run, entries = (
            self.connect(f"spanwatch/default/{name}/ack"),
            run or a_run(),
            iter(entries),
        )
        while batch := list(islice(entries, 400)):
            link.publish(f"spanwatch/default/{name}/{kind}", a_batch(run, batch))
            assert len(json.loads(link.inbox.get(timeout=40)[1])["stored"]) == len(batch)
        link.stop()

    def node(self, name):
        return next((node for node in self.api.get("/api/nodes") if node["id"] == name), {})

    def reports(self, name):
        text = self.api.text(f"/api/nodes/{name}/reports.csv") if self.node(name) else ""
        return list(csv.DictReader(io.StringIO(text)))

    def events(self, name, kind=None):
        found = self.api.get(f"/api/nodes/{name}/events") if self.node(name) else []
        return [event for event in found if kind in (None, event["kind"])]

    def alerts(self, name=None, kind=None, **query):
        found = self.api.get("/api/alerts", **query)
        return [
            alert
            for alert in found
            if name in (None, alert["node"]) and kind in (None, alert["kind"])
        ]

    def refusals(self, name):
        return {
            row["cause"]: row["messages"]
            for row in self.api.get("/api/refusals")
            if row["node"] == name
        }


def noise_file(path, minutes, channels=3, rate_hz=100):
    np.save(
        path,
        np.random.default_rng(0)
        .normal(0, 0.01, (round(minutes * 60 * rate_hz), channels))
        .astype("f4"),
    )
    return path


def a_report(minute=1, state=State.HEALTHY, **fields):
    levels = {"rms": [0.0123456, 0.0234567, 0.0345678], "peak": [0.123456, 0.234567, 0.345678]}
    usual = {
        "score": 0.4567890123,
        "good_share": 1.0,
        "rate_hz": 100.0,
        "stretch": 0.9987,
        **levels,
    }
    return Report(end_s=60.0 * minute, time=None, state=state, **(usual | fields))


def seasonal_reports(minutes, end, peaks=None):
    """Entries of a healthy structure, one a minute up to `end`. `peaks` gives the score at some minutes."""
    rng = random.Random(0)
    for minute in range(1, minutes + 1):
        moment = end - 60 * (minutes - minute)
        day, year = math.cos(moment / 86400 * math.tau), math.cos(moment / 86400 / 365 * math.tau)
        celsius, traffic = (
            round(10 - 9 * year - 4 * day, 1),
            (1.5 - day) * rng.uniform(0.002, 0.004),
        )
        hertz = [
            round(mode * (1 - 0.0004 * celsius + rng.gauss(0, 0.0005)), 4) for mode in (3.9, 10.2)
        ]
        score = (peaks or {}).get(minute, round(rng.uniform(0.35, 0.6), 4))
        rms = [round(traffic * share, 6) for share in (0.3, 0.5, 1)]
        report = a_report(minute, score=score, temperature_c=celsius, frequencies_hz=hertz, rms=rms)
        yield an_entry(minute, report, time=moment)


def an_entry(seq, body, **fields):
    usual = {
        "time": time.time(),
        "uptime_s": 60.0 * seq,
        "clock": ClockQuality.SYNCED,
        "channels": ["x", "y", "z"],
    }
    return Entry(seq=seq, body=body, **(usual | fields))


def a_run(number=1, install="aa", boot="bb"):
    return Run(secrets.token_hex(8), number, install, boot)


def a_batch(run, entries):
    return encode_batch(to_json(run), [to_json(entry) for entry in entries])
