"""Episodes, from which alerts are derived. Each condition that stands becomes one that has been told already."""

import json
import re
from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Text, text

revision = "8"
down_revision = "7"

_CHECKS = ("no_verdict", "wrong_clock", "certificate", "odd_node")
"""Kinds whose alert was open for just as long as they held. So was the hub's own `disk`."""
_HOUR_S = 3600.0
_ALARM_SCORE = 2.0
_PASSED = re.compile(r" reached ([-+.\de]+).*\(limit ([-+.\de]+)")
"""Revision 7 kept the side of a limit only in its message."""


def upgrade() -> None:
    episodes = op.create_table(
        "episodes",
        Column("id", Integer, primary_key=True),
        Column("node", Text, ForeignKey("nodes.id"), nullable=False),
        *(
            Column(name, Text, nullable=False)
            for name in ("kind", "side", "severity", "message", "bounds")
        ),
        *(
            Column(name, Double, nullable=False)
            for name in ("magnitude", "started", "peak_time", "last_time")
        ),
        Column("ended", Double),
        Column("told_magnitude", Double),
        *(Column(name, Boolean, nullable=False) for name in ("is_moment", "is_due", "is_doubtful")),
        Column("alert", Integer, ForeignKey("alerts.id")),
    )
    op.create_index("episodes_by_condition", "episodes", ["node", "kind", "side", "started"])
    op.create_index("episodes_by_ending", "episodes", ["ended", "node", "kind", "side"])
    op.create_index("episodes_by_alert", "episodes", ["alert"])
    op.create_index("episodes_due", "episodes", ["is_due"])
    op.add_column("alerts", Column("side", Text, nullable=False, server_default=""))
    op.add_column("alerts", Column("told_magnitude", Double, nullable=False, server_default="0"))
    op.add_column("alerts", Column("alarm_notice", Integer, nullable=False, server_default="0"))
    op.add_column("limits", Column("measured", Double, nullable=False, server_default="0"))
    op.execute("UPDATE alerts SET told_magnitude = magnitude")
    op.execute(
        "UPDATE limits SET measured = (SELECT coalesce(verdict_time, 0) FROM nodes WHERE id = limits.node)"
    )
    if rows := _standing():
        op.bulk_insert(episodes, rows)
    op.drop_column("nodes", "silence_noted")


def _standing() -> list[dict[str, Any]]:
    run = op.get_bind().execute
    nodes = run(text("SELECT * FROM nodes")).all()
    alerts = run(text("SELECT * FROM alerts WHERE closed IS NULL ORDER BY id DESC")).all()
    limits = {
        (row.node, f"{row.measure[:58]}_limit")
        for row in run(text("SELECT node, measure FROM limits"))
    }
    structures = {node.id: node.structure for node in nodes}
    of_structure = {
        structures[each.node]: each
        for each in alerts
        if each.kind == "damage" and structures[each.node]
    }
    of_node: dict[str, dict[str, Any]] = {}
    for alert in alerts:
        of_node.setdefault(alert.node, {})[alert.kind] = alert

    rows = []
    for node in nodes:
        own = of_node.get(node.id, {})
        if node.alarm is not None:
            verdict = json.loads(node.alarm)
            told_by = own.get("damage") or of_structure.get(node.structure)
            magnitude = max(_ALARM_SCORE, told_by.magnitude if told_by else verdict["score"] or 0)
            rows.append(_in_reports(node, "damage", told_by, "alarm", verdict["reason"], magnitude))
        if node.state == "sensor_fault":
            rows.append(
                _in_reports(
                    node, "sensor_fault", own.get("sensor_fault"), "warning", node.reason, 0
                )
            )
        if node.silence_noted is not None and (
            node.silence_noted == node.last_seen or "silent" in own
        ):
            told = {"told_magnitude": 0, "is_due": False}
            rows.append(_episode(node.id, "silent", own.get("silent"), node.last_seen) | told)
        for kind, alert in own.items():
            if kind in _CHECKS or (node.id, kind) == ("hub", "disk"):
                rows.append(_episode(node.id, kind, alert, alert.last_occurred))
            elif (node.id, kind) in limits and kind != "velocity_limit":
                rows += _past_limit(node, alert)

    for structure, finding in run(text("SELECT id, finding FROM structures")).all():
        score = json.loads(finding).get("score") or 0
        kind, side = ("damage", "ratios") if score >= _ALARM_SCORE else ("amplitude_ratios", "")
        found = [
            each for each in alerts if each.kind == kind and structures[each.node] == structure
        ]
        if score >= 1 and found:
            size = dict.fromkeys(("magnitude", "told_magnitude"), max(score, found[0].magnitude))
            rows.append(
                _episode(found[0].node, kind, found[0], found[0].last_occurred)
                | size
                | {"side": side}
            )
    return rows


def _past_limit(node: Any, alert: Any) -> list[dict[str, Any]]:
    if (node.verdict_time or 0) - alert.last_occurred > _HOUR_S:
        return []
    passed = _PASSED.search(alert.message)
    value, limit = (float(each.rstrip(".e")) for each in passed.groups()) if passed else (1.0, 0.0)
    side = "below" if value < limit else "above"
    op.get_bind().execute(
        text("UPDATE alerts SET side = :side WHERE id = :id"), {"side": side, "id": alert.id}
    )
    magnitude = max(alert.magnitude, 0.2 * abs(limit))
    return [
        _in_reports(node, alert.kind, alert, alert.severity, alert.message, magnitude)
        | {"side": side}
    ]


def _in_reports(
    node: Any, kind: str, alert: Any, severity: str, message: str, magnitude: float
) -> dict[str, Any]:
    place = [node.era, node.run_number, node.run, node.seq]
    return _episode(node.id, kind, alert, node.verdict_time or node.last_seen or 0) | {
        "severity": severity,
        "message": message,
        "magnitude": magnitude,
        "told_magnitude": magnitude if alert else None,
        "bounds": json.dumps({"first": place, "peak": place, "last": place}),
    }


def _episode(node: str, kind: str, alert: Any, time: float) -> dict[str, Any]:
    return {
        "node": node,
        "kind": kind,
        "side": "",
        "severity": alert.severity if alert else "warning",
        "message": alert.message if alert else "",
        "bounds": "{}",
        "magnitude": 0,
        "started": min(alert.occurred, time) if alert else time,
        "peak_time": time,
        "last_time": time,
        "ended": None,
        "told_magnitude": 0 if alert else None,
        "is_moment": False,
        "is_due": alert is None,
        "is_doubtful": False,
        "alert": alert.id if alert else None,
    }
