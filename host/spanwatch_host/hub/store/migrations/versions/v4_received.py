"""An order to record counts the signal that has come for it."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column(
        "history", sa.Column("received_s", sa.Double(), nullable=False, server_default="0")
    )
    held = "SELECT sum(seconds) FROM pieces WHERE pieces.node = history.node AND record_order = history.id"
    op.execute(f"UPDATE history SET received_s = coalesce(({held}), 0) WHERE action = 'record'")
    op.drop_index("pieces_by_order", "pieces")
