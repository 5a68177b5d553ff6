"""A node may follow a logger, whose files come in bursts."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, false

revision = "10"
down_revision = "9"


def upgrade() -> None:
    for name in ("file_interval_s", "followed_since", "verdict_received"):
        op.add_column("nodes", Column(name, Double))
    for name in ("has_left", "is_behind"):
        op.add_column("nodes", Column(name, Boolean, nullable=False, server_default=false()))
