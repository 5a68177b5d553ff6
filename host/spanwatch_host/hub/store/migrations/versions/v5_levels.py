"""Alarms as levels, both times of an alert, and room for packed reports and signal.

No report moves here. The running hub packs them, a few to a transaction, so it starts at once and a kill loses nothing.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

_LAST_ALARM = """
SELECT events.time, events.score, events.state, events.body FROM events JOIN runs ON runs.id = events.run
WHERE events.node = :node AND events.state IN ('alarm', 'healthy', 'watch', 'out_of_range')
ORDER BY runs.era DESC, runs.number DESC, runs.id DESC, events.seq DESC LIMIT 1
"""


def upgrade() -> None:
    op.add_column("nodes", sa.Column("reason", sa.Text(), nullable=False, server_default=""))
    for name in ("verdict_time", "heard_since", "warming_since"):
        op.add_column("nodes", sa.Column(name, sa.Double()))
    op.add_column("nodes", sa.Column("alarm", sa.Text()))
    op.add_column("nodes", sa.Column("enrolled", sa.Double(), nullable=False, server_default="0"))
    op.add_column(
        "runs", sa.Column("announced", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for name in ("occurred", "last_occurred", "magnitude"):
        op.add_column("alerts", sa.Column(name, sa.Double(), nullable=False, server_default="0"))
    op.add_column("pieces", sa.Column("data", sa.LargeBinary()))
    unpacked = sa.text("data IS NULL")
    op.create_index(
        "pieces_unpacked",
        "pieces",
        ["run", "seq"],
        sqlite_where=unpacked,
        postgresql_where=unpacked,
    )
    op.create_table(
        "report_blocks",
        sa.Column("run", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        sa.Column("node", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("first_time", "last_time", "oldest")
        ),
        sa.Column("unsynced", sa.Boolean(), nullable=False),
        sa.Column("reports", sa.Integer(), nullable=False),
        sa.Column("channels", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_index(
        "report_blocks_by_time", "report_blocks", ["node", "last_time", "first_time", "oldest"]
    )
    op.create_table(
        "disk_space",
        sa.Column("day", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("free", sa.Double(), nullable=False),
    )
    made = "SELECT min(time) FROM events WHERE events.node = alerts.node AND events.kind = alerts.kind AND received ="
    op.execute(
        f"UPDATE alerts SET occurred = coalesce(({made} opened AND time < opened), opened), "
        f"last_occurred = coalesce(({made} last_raised AND time < last_raised), last_raised)"
    )
    _fill_verdicts(op.get_bind())


def _fill_verdicts(connection: sa.Connection) -> None:
    for node in connection.execute(
        sa.text("SELECT id, state, run, seq, last_seen FROM nodes")
    ).all():
        this = "SELECT time, score, state, body FROM {} WHERE run = :run AND seq = :seq"
        query = sa.text(f"{this.format('reports')} UNION ALL {this.format('events')}")
        if (
            newest := connection.execute(query, {"run": node.run, "seq": node.seq}).first()
        ) is None:
            continue
        decisive = newest
        if node.state in ("warming_up", "sensor_fault", "too_quiet"):
            decisive = connection.execute(sa.text(_LAST_ALARM), {"node": node.id}).first() or newest
        alarm = None
        if decisive.state == "alarm":
            verdict = {
                "state": "alarm",
                "time": decisive.time,
                "score": decisive.score,
                "reason": _words(decisive.body),
            }
            alarm = json.dumps(verdict)
            told = "UPDATE alerts SET magnitude = :score WHERE node = :id AND kind = 'damage' AND closed IS NULL"
            connection.execute(sa.text(told), {"id": node.id, "score": decisive.score or 0})
        connection.execute(
            sa.text(
                "UPDATE nodes SET reason = :reason, verdict_time = :time, alarm = :alarm WHERE id = :id"
            ),
            {"id": node.id, "reason": _words(newest.body), "time": node.last_seen, "alarm": alarm},
        )


def _words(body: str) -> str:
    fields = json.loads(body)
    said = str(fields.get("reason") or fields.get("message") or "")[:2000]
    return "".join(letter if letter.isprintable() else " " for letter in said)
