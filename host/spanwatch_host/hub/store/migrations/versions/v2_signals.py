"""Raw signal, and each node's history of recordings, maintenance and baselines."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "pieces",
        sa.Column("run", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("node", "clock", "model_id", "cause", "channels")
        ),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("time", "uptime_s", "received", "seconds")
        ),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("capture", "record_order")),
        sa.Column("alarmed", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text()),
        sa.Column("score", sa.Double()),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index(
        "pieces_by_capture",
        "pieces",
        ["node", "run", "capture", "seq", "cause", "time", "seconds", "alarmed"],
    )
    op.create_index("pieces_by_order", "pieces", ["node", "record_order", "seconds"])
    op.create_table(
        "history",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("node", sa.Text(), sa.ForeignKey("nodes.id"), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("action", "person", "reason", "model_id")
        ),
        *(
            sa.Column(name, sa.Double(), nullable=False)
            for name in ("time", "minutes", "minutes_per_hour")
        ),
        *(sa.Column(name, sa.Double()) for name in ("since", "until")),
        sa.Column("settled", sa.Boolean(), nullable=False),
    )
    op.create_index("history_by_node", "history", ["node", "action"])
