"""Writes simulated reports as the hub would have left them: in blocks, and summarised by the hour."""

from itertools import repeat

import msgspec
import numpy as np
from sqlalchemy import Connection, delete

from spanwatch_host.demo.history.messages import Outbox
from spanwatch_host.demo.history.reports import STATES, NodeReports
from spanwatch_host.hub.domain.series import Series
from spanwatch_host.hub.store import schema
from spanwatch_host.hub.store.hours import HOUR_S
from spanwatch_host.hub.store.reports import BLOCK_SEQS, StoredReport, block_row
from spanwatch_host.hub.store.runs import Runs
from spanwatch_shared.protocol.messages import ClockQuality

_encode = msgspec.json.Encoder().encode


def write_blocks(connection: Connection, outbox: Outbox, rows: slice) -> None:
    """Store these reports. The block in which they begin is written afresh, with those before them."""
    reports = outbox.reports
    blocks = schema.report_blocks
    runs = Runs()
    start = rows.start
    while start < rows.stop:
        number = int(outbox.seqs[start]) // BLOCK_SEQS
        in_block = np.searchsorted(outbox.seqs, [number * BLOCK_SEQS, (number + 1) * BLOCK_SEQS])
        in_run = np.searchsorted(reports.runs, [reports.runs[start], reports.runs[start] + 1])
        part = slice(int(max(in_block[0], in_run[0])), int(min(in_block[1], in_run[1], rows.stop)))
        run = runs.find(connection, reports.node, outbox.run_of(start)).id
        if part.start < start:
            connection.execute(delete(blocks).where(blocks.c.run == run, blocks.c.number == number))
        connection.execute(blocks.insert(), block_row(reports.node, _lines(outbox, run, part)))
        start = part.stop


def write_hours(connection: Connection, reports: NodeReports) -> None:
    """Summarise every hour. The hub marks one that holds two models as stale, and so does it again itself."""
    rows = {}
    for place in range(len(reports.flashes)):
        for first, names, summary in _hourly(reports, place).packed():
            hour = int(first // HOUR_S)
            rows[hour] = {"node": reports.node, "hour": hour, "names": names, "summary": summary}
    connection.execute(schema.hours.insert(), list(rows.values()))


def _lines(outbox: Outbox, run: int, rows: slice) -> list[bytes]:
    reports = outbox.reports
    times = reports.times[rows].tolist()
    model_ids = [flash.bundle.model_id for flash in reports.flashes]
    stored = map(
        StoredReport,
        repeat(run),
        outbox.seqs[rows].tolist(),
        times,
        outbox.uptimes_s[rows].tolist(),
        times,
        repeat(ClockQuality.SYNCED.value),
        [model_ids[place] for place in reports.models[rows].tolist()],
        repeat(reports.flashes[0].bundle.channels),
        outbox.bodies(rows),
    )
    return list(map(_encode, stored))


def _hourly(reports: NodeReports, model: int) -> Series:
    bundle = reports.flashes[model].bundle
    rows = slice(*np.searchsorted(reports.models, [model, model + 1]))
    measured = reports.measured
    states = reports.states[rows]
    columns = {
        "score": measured.score[rows],
        "temperature_c": reports.temperatures_c[rows],
        "ppv_mm_s": measured.ppv_mm_s[rows],
        **{
            f"frequency_hz:{bundle.model_id}:{at}": mode
            for at, mode in enumerate(measured.frequencies_hz[rows].T)
        },
        **{
            f"rms:{name}": level
            for name, level in zip(bundle.channels, measured.rms[rows].T, strict=True)
        },
        **{
            f"state:{STATES[state]}": np.where(states == state, 1, np.nan)
            for state in np.unique(states)
        },
    }
    times = reports.times[rows]
    starts = np.flatnonzero(np.diff(times // HOUR_S, prepend=-1))
    values = np.empty((len(starts), 4, len(columns)))
    for at, column in enumerate(columns.values()):
        is_known = np.isfinite(column)
        values[:, 0, at] = np.fmin.reduceat(column, starts)
        values[:, 1, at] = np.fmax.reduceat(column, starts)
        values[:, 2, at] = np.add.reduceat(np.where(is_known, column, 0), starts)
        values[:, 3, at] = np.add.reduceat(is_known, starts, dtype=float)
    return Series(list(columns), times[starts], np.maximum.reduceat(times, starts), values)
