"""People get a structure's report by mail each month."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "11"
down_revision = "10"


def upgrade() -> None:
    op.create_table(
        "report_recipients",
        Column("structure", Text, primary_key=True),
        Column("address", Text, primary_key=True),
        Column("jurisdiction", Text),
        Column("added", Double, nullable=False),
        Column("failures", Integer, nullable=False),
        Column("failed", Double),
        Column("problem", Text, nullable=False),
    )
    op.create_table(
        "mailed_reports",
        Column("structure", Text, primary_key=True),
        Column("address", Text, primary_key=True),
        Column("month", Text, primary_key=True),
        Column("sent", Double, nullable=False),
    )
