"""How fast a hub's store grows, and a week's plot from a large one: python -m benchmarks.storage [--postgresql]

The reports are the real detector's, on a simulated triaxial bridge. Sizes are those of the whole database, with its
indexes, hourly summaries and slack (on PostgreSQL, after VACUUM FULL). For them, reports go interleaved through the
hub's own ingest and packing. The large store would take hours to fill that way, so its blocks are written directly,
in the order that packing would.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from sqlalchemy import text

from spanwatch_edge.config import Config
from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import hours, nodes, reports, schema
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.hub.store.runs import Runs
from spanwatch_shared.protocol.captures import PIECE_VALUES, Cause, Piece, quantise, uplink_bytes
from spanwatch_shared.protocol.messages import to_json
from spanwatch_shared.protocol.topics import Kind
from tests.models import CHANNELS, RATE_HZ, reports_of, signal, small_bundle
from tests.rig import Rig, a_batch, a_run, an_entry
from tests.services import postgresql

FLEET = 800
MINUTES = 2 * reports.BLOCK_SEQS
SAMPLE_S = 361
MODEL_ID = "3fa9c2d41b70"


def bodies(extra_numbers):
    """Each with a temperature, and as many more numbers of four digits as a later release might add."""
    rng, found = np.random.default_rng(0), []
    for report in reports_of(small_bundle(), signal(reports.BLOCK_SEQS + 10))[10:]:
        body = (
            report
            if report.temperature_c
            else replace(report, temperature_c=round(rng.normal(12, 1), 1))
        )
        if extra_numbers:
            more = [float(f"{each:.4g}") for each in rng.lognormal(-6, 0.5, extra_numbers)]
            body = json.loads(to_json(body)) | {"more": more}
        found.append(body)
    return found


def size(store):
    with store.writing() as connection:
        if connection.dialect.name == "sqlite":
            return connection.scalar(
                text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            )
    with store.reading().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("VACUUM FULL"))
        return connection.scalar(text("SELECT pg_database_size(current_database())"))


def put(store, writer, kind, batches, now):
    received = [read_batch(name, kind, a_batch(run, batch))[0] for name, run, batch in batches]
    with store.writing() as connection:
        nodes.mark_heard(connection, [each.node for each in received], now)
        writer.store(connection, received, now)


def report_bytes(store, found, count):
    writer, rng, runs = (
        EntryWriter(),
        np.random.default_rng(1),
        {f"node-{at}": a_run() for at in range(count)},
    )
    before, start = size(store), time.time() - 60 * MINUTES
    for minute in range(MINUTES):
        batches, now = [], start + 60 * minute
        for at, (name, run) in enumerate(runs.items()):
            late_s = round(rng.uniform(0, 0.3), 3)
            times = {"time": round(now + late_s, 3), "uptime_s": round(60 * minute + late_s, 3)}
            batches.append(
                (
                    name,
                    run,
                    [
                        an_entry(
                            minute, found[(minute + at) % len(found)], model_id=MODEL_ID, **times
                        )
                    ],
                )
            )
        put(store, writer, Kind.REPORTS, batches, now + rng.uniform(0.3, 0.5))
        if minute % 64 == 63:
            list(reports.pack_due(store, now))
    while hours.refresh(store, time.time() + 7200):
        pass
    return (size(store) - before) / (count * MINUTES)


def sample_bytes(store, count=40):
    """Of one sparse sample."""
    before, rows, length = size(store), PIECE_VALUES // len(CHANNELS), int(SAMPLE_S * RATE_HZ)
    for number in range(count):
        samples = signal(reports.BLOCK_SEQS + 10)[number * length :][:length]
        pieces = [
            Piece(
                Cause.SAMPLE,
                number,
                at,
                13.65,
                RATE_HZ,
                *quantise(samples[at : at + rows], to_noise=True),
                12.5,
            )
            for at in range(0, length, rows)
        ]
        batch = [an_entry(seq, piece, model_id=MODEL_ID) for seq, piece in enumerate(pieces)]
        put(store, EntryWriter(), Kind.CAPTURES, [("node-0", a_run(), batch)], time.time())
    return (size(store) - before) / count


def fill(store, found, total):
    """Only the first node's blocks hold their own times. The others' take the same room, and are never opened."""
    names, now, rounds = (
        [f"large-{at}" for at in range(FLEET)],
        time.time(),
        -(-total // (FLEET * reports.BLOCK_SEQS)),
    )
    with store.writing() as connection:
        nodes.mark_heard(connection, names, now)
        known = [Runs().find(connection, name, a_run()).id for name in names]
    for number in range(rounds):
        lines = []
        for seq, body in enumerate(found, number * reports.BLOCK_SEQS):
            moment = round(now - 60 * (rounds * reports.BLOCK_SEQS - seq), 3)
            lines.append(
                to_json(
                    [known[0], seq, moment, 60.0 * seq, moment, "synced", MODEL_ID, CHANNELS, body]
                )
            )
        row = reports.block_row(names[0], lines)
        with store.writing() as connection:
            rows = [
                row | {"run": run, "node": name} for run, name in zip(known, names, strict=True)
            ]
            connection.execute(schema.report_blocks.insert(), rows)
    return rounds * FLEET * reports.BLOCK_SEQS


def time_plot(rig):
    hub, times_ms = psutil.Process(rig.hub.child.pid), []
    rig.api.get("/api/nodes/node-0/series", days=1)
    if (file := rig.site.folder / "hub.db").exists():
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    cpu_s = sum(hub.cpu_times()[:2])
    for _ in range(9):
        started = time.perf_counter()
        assert len(rig.api.get("/api/nodes/large-0/series", days=7)["time"]) > 900
        times_ms.append(1000 * (time.perf_counter() - started))
    cpu_ms = 1000 * (sum(hub.cpu_times()[:2]) - cpu_s) / len(times_ms)
    return f"first {times_ms[0]:.0f} ms, median {statistics.median(times_ms):.0f} ms, {cpu_ms:.0f} ms of the hub's CPU"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--nodes", type=int, default=40, help="For the sizes.")
    parser.add_argument("--reports", type=int, default=50_000_000, help="In the large store.")
    options = parser.parse_args()
    with ExitStack() as stack:
        rig = stack.enter_context(Rig(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        database = stack.enter_context(postgresql()) if options.postgresql else "sqlite"
        rig.site.create()
        with closing(Database(database_url(database, rig.site.folder / "hub.db"))) as store:
            samples_a_day = (
                Config().sample_mb_per_day
                * 1e6
                / uplink_bytes(SAMPLE_S - 1, RATE_HZ, len(CHANNELS))
            )
            signal_a_day = samples_a_day * sample_bytes(store)
            print(f"Sparse samples: {signal_a_day / 1e6:.3f} MB a node a day")
            for extra in (0, 12):
                each = report_bytes(store, bodies(extra), options.nodes)
                year_gb = FLEET * 365 * (1440 * each + signal_a_day) / 1e9
                print(
                    f"With {extra} more numbers: {each:.0f} bytes a report; {year_gb:.0f} GB a year for {FLEET} nodes"
                )
            total = fill(store, bodies(0), options.reports)
        rig.start_broker().start_hub("--database", database)
        print(
            f"A week's plot among {total:,} reports: {time_plot(rig)}; load average {os.getloadavg()[0]:.1f}"
        )


if __name__ == "__main__":
    main()
