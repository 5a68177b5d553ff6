import base64
import json
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sqlalchemy import MetaData, create_engine, func, select

from spanwatch_host.hub.store import migrations, nodes, raw_signal, reports, schema
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.store.packing import END, pack_lines, pack_piece, unpack_lines, unpack_piece
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.messages import to_json
from tests.host.hub.storing import NOW, pack, store, write
from tests.rig import a_report, a_run, an_entry, seasonal_reports

RUN = a_run()
KILLED = """
import itertools, os, sys
from sqlalchemy import Engine, event, make_url
from spanwatch_host.hub.store import reports, raw_signal
from spanwatch_host.hub.store.database import Database

seen = itertools.count(1)
@event.listens_for(Engine, "after_cursor_execute")
def kill(_connection, _cursor, statement, *_):
    if statement.startswith(sys.argv[2]) and next(seen) == int(sys.argv[3]):
        os.kill(os.getpid(), 9)

database = Database(make_url(sys.argv[1]))
list(reports.pack_due(database, 2e9))
with database.writing() as connection:
    raw_signal.pack_old_pieces(connection)
"""


def sizes(database):
    with database.reading() as connection:
        packed = connection.execute(
            select(schema.report_blocks.c.reports, schema.report_blocks.c.data)
        ).all()
        rows = connection.scalar(select(func.count()).select_from(schema.reports))
    return rows, sum(count for count, _ in packed), sum(len(data) for _, data in packed)


@given(st.lists(st.text(',"1.e\n é', max_size=12) | st.just("x" * 5000), max_size=20))
def test_any_lines_come_back(texts):
    lines = [text.encode() for text in texts]
    assert sorted(unpack_lines(pack_lines(lines)).split(END)[:-1]) == sorted(lines)


@given(arrays("<i2", st.tuples(st.integers(1, 9), st.integers(1, 10))))
def test_any_piece_comes_back(numbers):
    data = base64.b64encode(numbers.tobytes()).decode()
    for body in (
        json.dumps({"data": data, "new": 1}),
        json.dumps({"data": data}).replace("/", "\\/"),
    ):
        assert unpack_piece(*pack_piece(body, data, numbers.shape[1])) == body


def test_fields_that_no_release_knows_yet_are_kept_to_the_digit_and_small(database):
    rng = np.random.default_rng(0)
    bodies = [
        asdict(each.body) | {"new": rng.uniform(1, 2, 20).round(3).tolist()}
        for each in seasonal_reports(511, NOW)
    ]
    for first in (0, 400):
        store(
            database,
            RUN,
            [an_entry(first + at, body) for at, body in enumerate(bodies[first : first + 400])],
        )
        pack(database)
    assert [
        each.body for _, page in reports.in_order(database, "pier", dict) for each in page
    ] == bodies
    rows, packed, size = sizes(database)
    assert (rows, packed) == (0, 511) and size < 80 * 511


def test_a_few_new_reports_wait_for_an_hour_as_rows(database):
    store(database, a_run(), seasonal_reports(10, NOW))
    for now, expected in ((NOW + 3000, (10, 0)), (NOW + 3600, (0, 10))):
        pack(database, now)
        assert sizes(database)[:2] == expected


def test_a_kill_at_any_stage_of_upgrading_a_store_loses_nothing(url):
    config, engine, old = Config(), create_engine(url), MetaData()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    sent = [
        *(each.body for each in seasonal_reports(5999, NOW)),
        a_report(state=State.ALARM, reason="Mode 1 fell."),
    ]
    piece = Piece(
        Cause.SAMPLE, 1, 0, 0.0, 100.0, *quantise(np.random.default_rng(0).normal(size=(1000, 3)))
    )
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "4")
        old.reflect(connection)
        for row in (
            f"nodes VALUES ('pier', '', false, true, {NOW}, '{{}}', 0, 'alarm', 3, 1, 1, 1, 5999, NULL)",
            "runs (id, node, token, install, era, number, boot) VALUES (1, 'pier', 'a', 'a', 1, 1, 'a')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {row}")
        entry = {
            "run": 1,
            "node": "pier",
            "time": NOW,
            "uptime_s": 1,
            "clock": "synced",
            "received": NOW,
        }
        entry |= {"model_id": "", "channels": '["x"]'}
        rows = [
            entry | {"seq": seq, "state": each.state.value, "body": to_json(each).decode()}
            for seq, each in enumerate(sent)
        ]
        connection.execute(old.tables["reports"].insert(), rows)
        entry |= {
            "cause": "sample",
            "capture": 1,
            "record_order": 0,
            "seconds": 10,
            "alarmed": False,
        }
        rows = [entry | {"seq": seq, "body": to_json(piece).decode()} for seq in (6000, 6001)]
        connection.execute(old.tables["pieces"].insert(), rows)
    engine.dispose()
    for statement, count in (
        ("UPDATE alerts", 1),
        ("DELETE FROM reports", 10),
        ("UPDATE pieces", 1),
        ("none", 1),
    ):
        code = subprocess.run(
            [sys.executable, "-c", KILLED, str(url), statement, str(count)]
        ).returncode
        assert code == (0 if statement == "none" else -9)
        if statement == "UPDATE alerts":
            continue
        with closing(Database(url)) as database:
            assert [
                each.body for _, page in reports.in_order(database, "pier", Report) for each in page
            ] == sent
            found = write(
                database,
                lambda connection: list(
                    raw_signal.read_pieces(connection, "pier", 2**32 + 1, -1, 9)
                ),
            )
            assert [bytes(row["piece"]) for row in found] == [to_json(piece)] * 2
            assert sizes(database)[1] == (4096 if statement.startswith("DELETE") else 6000)
            [node] = write(database, nodes.list_nodes, NOW)
            assert (node.state, node.in_alarm, node.why) == ("alarm", True, "Mode 1 fell.")
