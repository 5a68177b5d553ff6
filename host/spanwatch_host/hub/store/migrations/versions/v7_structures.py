"""Modes that keep their identity, nodes' places and limits, and what a structure's nodes say together.

Hourly summaries knew a mode only by its place in a list, so they are made again, from the reports, in the background.
"""

import json
from itertools import zip_longest
from statistics import median

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"

_MODELS = "SELECT node, model_id, min(received), min(time) FROM reports WHERE score IS NOT NULL GROUP BY node, model_id"
_FIRST_REPORTS = """
SELECT body FROM reports WHERE node = :node AND time >= :first_time AND model_id = :model_id AND score IS NOT NULL
ORDER BY time LIMIT 1000
"""


def upgrade() -> None:
    op.add_column("nodes", sa.Column("position_m", sa.Double()))
    op.add_column("nodes", sa.Column("span", sa.Text(), nullable=False, server_default=""))
    op.add_column("alerts", sa.Column("context", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "sharing",
        sa.Column("alert", sa.Integer(), sa.ForeignKey("alerts.id"), primary_key=True),
        sa.Column("node", sa.Text(), sa.ForeignKey("nodes.id"), primary_key=True),
    )
    op.create_table(
        "limits",
        sa.Column("node", sa.Text(), sa.ForeignKey("nodes.id"), primary_key=True),
        sa.Column("measure", sa.Text(), primary_key=True),
        sa.Column("rule", sa.Text(), nullable=False),
    )
    op.create_table(
        "structures",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("in_alarm", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("finding", "learnt")),
    )
    models = op.create_table(
        "models",
        sa.Column("node", sa.Text(), sa.ForeignKey("nodes.id"), primary_key=True),
        sa.Column("model_id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("first_seen", "first_time")),
        sa.Column("modes", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False, server_default="[]")
            for name in ("channels", "knots_c")
        ),
        sa.Column("has_file", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.execute(
        "INSERT INTO stale_hours SELECT node, hour, 1 FROM hours WHERE true ON CONFLICT DO NOTHING"
    )
    op.execute("DELETE FROM hours")
    connection = op.get_bind()
    for node, model_id, first_seen, first_time in connection.execute(sa.text(_MODELS)).all():
        model = {
            "node": node,
            "model_id": model_id,
            "first_seen": first_seen,
            "first_time": first_time,
        }
        bodies = list(map(json.loads, connection.scalars(sa.text(_FIRST_REPORTS), model)))
        usual = (
            [hertz and hertz / (b.get("stretch") or 1) for hertz in b.get("frequencies_hz", [])]
            for b in bodies
        )
        heard = [
            [hertz for hertz in mode if hertz and 1e-4 < hertz < 1e6]
            for mode in zip_longest(*usual)
        ]
        if modes := [
            {"frequency_hz": float(f"{median(mode):.4g}")} if mode else None for mode in heard[:8]
        ]:
            connection.execute(models.insert(), model | {"modes": json.dumps(modes)})
