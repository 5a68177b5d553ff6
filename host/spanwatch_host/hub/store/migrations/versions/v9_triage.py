"""An alarm or a shock keeps a triage note."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, Text

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.create_table(
        "triage_notes",
        Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
        Column("notice", Integer, nullable=False),
        Column("note", Text, nullable=False),
    )
