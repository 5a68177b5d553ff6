"""Acknowledging and shelving, a log that cannot be edited, notifications, and hourly summaries."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_REFUSAL = "The alert log cannot be edited."


def upgrade() -> None:
    op.add_column("nodes", sa.Column("silence_noted", sa.Double()))
    op.add_column("alerts", sa.Column("acknowledged", sa.Double()))
    op.add_column("alerts", sa.Column("shelved_until", sa.Double()))
    op.add_column("alerts", sa.Column("notice", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("alert_log", sa.Column("until", sa.Double()))
    op.create_index("alerts_by_closing", "alerts", ["closed"])
    op.create_index("alert_log_by_alert", "alert_log", ["alert"])
    op.create_table(
        "deliveries",
        sa.Column("alert", sa.Integer(), sa.ForeignKey("alerts.id"), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("notice", "times_raised")),
        sa.Column("sent", sa.Double(), nullable=False),
    )
    op.create_table(
        "hours",
        sa.Column("node", sa.Text(), primary_key=True),
        sa.Column("hour", sa.Integer(), primary_key=True),
        sa.Column("names", sa.Text(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "stale_hours",
        sa.Column("node", sa.Text(), primary_key=True),
        sa.Column("hour", sa.Integer(), primary_key=True),
        sa.Column("changes", sa.BigInteger(), nullable=False),
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    hour = "CAST(time / 3600 AS INTEGER)" if is_sqlite else "CAST(floor(time / 3600) AS INTEGER)"
    op.execute(
        f"INSERT INTO stale_hours (node, hour, changes) SELECT DISTINCT node, {hour}, 1 FROM reports"
    )
    if is_sqlite:
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER alert_log_no_{change.lower()} BEFORE {change} ON alert_log "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )
    else:
        op.execute(
            f"CREATE FUNCTION refuse_edit() RETURNS trigger AS $$BEGIN RAISE '{_REFUSAL}'; END$$ LANGUAGE plpgsql"
        )
        op.execute(
            "CREATE TRIGGER alert_log_no_edit BEFORE UPDATE OR DELETE OR TRUNCATE ON alert_log "
            "EXECUTE FUNCTION refuse_edit()"
        )
