"""The alerts of a busy site of 0.3.0 go on from where they were."""

import json
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.services.alerts.handling import handle
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.store import alerts, deliveries, schema
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_shared.detector.reports import State
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Run
from tests.host.hub.storing import store, write
from tests.rig import a_report, an_entry

STORED = Path(__file__).with_name("0.3.0")


def test_an_upgrade_keeps_what_was_taken_up_sends_nothing_twice_and_lets_no_standing_alarm_be_closed(
    tmp_path,
):
    with zipfile.ZipFile(STORED / "busy.zip") as backup:
        backup.extract("hub.db", tmp_path)
    now = (
        json.loads(json.loads((STORED / "busy.json").read_text())["answers"]["/api/alerts/log"])[0][
            "time"
        ]
        + 1
    )
    with closing(Database(database_url("", tmp_path / "hub.db"))) as database:
        with database.reading() as connection:
            [target] = set(connection.scalars(select(schema.deliveries.c.target)))
            runs = {
                row.node: Run(row.token, row.number, row.install, row.boot)
                for row in connection.execute(select(schema.runs))
            }

        def says(node, seq, report):
            store(database, runs[node], [an_entry(seq, report, time=now)], node=node, now=now)
            write(database, reconcile, now)
            return [each.kind for each in write(database, deliveries.pending, target, now, 3600)]

        assert says("east", 5, a_report(state=State.ALARM, score=2.7)) == []
        assert says("weir", 4, a_report(state=State.SENSOR_FAULT, score=None, tilt_deg=0.9)) == []
        listed = {alert.kind: alert for alert in write(database, alerts.list_alerts, now)}
        assert (listed["damage"].status, listed["event"].status) == ("acknowledged", "shelved")
        for kind in ("damage", "tilt_limit", "sensor_fault"):
            with pytest.raises(InputError, match="cannot be closed"):
                write(
                    database,
                    handle,
                    [listed[kind].id],
                    Action.CLOSE,
                    Handling("inspector", "Seen."),
                    now,
                )
        assert says("east", 6, a_report(state=State.ALARM, score=4.5)) == ["damage"]
