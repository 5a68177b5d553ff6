"""The tables as they are today. A change here needs a script in `migrations/versions`; a test compares the two.

Times are Unix seconds. Text that comes from a node is kept as JSON, so a new field needs no new column.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)
from sqlalchemy import UniqueConstraint as Unique

metadata = MetaData()


def _required(name: str, kind: Any, *rest: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *rest, nullable=False, **options)


def _entry_columns() -> list[Column[Any]]:
    return [
        Column("run", Integer, ForeignKey("runs.id"), primary_key=True),
        Column("seq", BigInteger, primary_key=True),
        _required("node", Text),
        _required("time", Double),
        _required("uptime_s", Double),
        _required("clock", Text),
        _required("received", Double),
        _required("model_id", Text),
        Column("state", Text),
        Column("score", Double),
        _required("body", Text),
    ]


nodes = Table(
    "nodes",
    metadata,
    Column("id", Text, primary_key=True),
    _required("structure", Text, default=""),
    _required("revoked", Boolean, default=False),
    _required("online", Boolean, default=False),
    Column("last_seen", Double),
    _required("status", Text, default="{}"),
    _required("flash_counter", BigInteger, default=0),
    # The newest verdict, and its place in the node's order.
    Column("state", Text),
    Column("score", Double),
    _required("era", Integer, default=0),
    _required("run_number", BigInteger, default=0),
    _required("run", Integer, default=0),
    _required("seq", BigInteger, default=0),
    _required("reason", Text, server_default=""),
    # When the newest verdict was made.
    Column("verdict_time", Double),
    # When it was first heard after a silence, and when its model last began to warm up.
    Column("heard_since", Double),
    Column("warming_since", Double),
    # Its newest `Verdict` of alarm, as JSON, until a later verdict ends the alarm.
    Column("alarm", Text),
    # When its present hardware was enrolled.
    _required("enrolled", Double, server_default="0"),
    # Where it is along its structure.
    Column("position_m", Double),
    _required("span", Text, server_default=""),
    # Of a node that follows a logger, as in `Logger`. The interval is null for a live sensor.
    Column("file_interval_s", Double),
    Column("followed_since", Double),
    Column("verdict_received", Double),
    _required("has_left", Boolean, server_default=false()),
    _required("is_behind", Boolean, server_default=false()),
)

# Each model that a node has reported with, as a `NodeModel`. Its lists are JSON.
models = Table(
    "models",
    metadata,
    Column("node", Text, ForeignKey("nodes.id"), primary_key=True),
    Column("model_id", Text, primary_key=True),
    _required("first_seen", Double),
    _required("first_time", Double),
    _required("modes", Text),
    _required("channels", Text, server_default="[]"),
    _required("knots_c", Text, server_default="[]"),
    # Whether its bundle has been read.
    _required("has_file", Boolean, server_default=false()),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("node", Text, ForeignKey("nodes.id")),
    _required("token", Text),
    _required("install", Text),
    # Rises when a node's count of runs starts again or goes back. Its order is by era, number, id and seq.
    _required("era", Integer),
    _required("number", BigInteger),
    _required("boot", Text),
    # True time less uptime, once any run of this boot has had a synchronised clock.
    Column("boot_time", Double),
    # Whether it has been heard saying that it is the one running.
    _required("announced", Boolean, server_default=false()),
    Unique("node", "token", name="runs_by_token"),
)

# Reports as they arrive. Within about an hour they move to `report_blocks`.
reports = Table(
    "reports",
    metadata,
    *_entry_columns(),
    _required("channels", Text),
    Index("reports_by_time", "node", "time"),
)

# The reports of one run whose `seq // BLOCK_SEQS` is `number`, as `packing.pack_lines` writes them.
report_blocks = Table(
    "report_blocks",
    metadata,
    Column("run", Integer, ForeignKey("runs.id"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    _required("node", Text),
    _required("first_time", Double),
    _required("last_time", Double),
    # The earliest time by which one of them had been both made and received.
    _required("oldest", Double),
    _required("unsynced", Boolean),
    _required("reports", Integer),
    # Every name that any of them has, as JSON.
    _required("channels", Text),
    _required("data", LargeBinary),
    Index("report_blocks_by_time", "node", "last_time", "first_time", "oldest"),
)

# Every alert that a node sent, whatever its severity.
node_alerts = Table(
    "events",
    metadata,
    *_entry_columns(),
    _required("kind", Text),
    Index("events_by_time", "node", "time"),
)

# What needs a person: one open row for each node and kind, however often it is raised.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("node", Text, ForeignKey("nodes.id")),
    _required("kind", Text),
    _required("severity", Text),
    _required("message", Text),
    _required("opened", Double),
    _required("last_raised", Double),
    _required("times_raised", Integer),
    Column("closed", Double),
    Column("acknowledged", Double),
    Column("shelved_until", Double),
    # Rises whenever people must be told afresh.
    _required("notice", Integer, server_default="1"),
    # When it first and last happened at the node. `opened` and `last_raised` are when the hub learnt of that.
    _required("occurred", Double, server_default="0"),
    _required("last_occurred", Double, server_default="0"),
    # The score or peak that its message is of.
    _required("magnitude", Double, server_default="0"),
    # What the structure's nodes say of it together. It is shown after the message.
    _required("context", Text, server_default=""),
    # Of the episode that people were last told of. While it is shelved, `magnitude` can rise past this.
    _required("side", Text, server_default=""),
    _required("told_magnitude", Double, server_default="0"),
    # The last `notice` of an alarm, which reaches every target whatever people have done about it meanwhile.
    _required("alarm_notice", Integer, server_default="0"),
    Index("alerts_by_node", "node", "kind", "closed"),
    Index("alerts_by_closing", "closed"),
)

# Each unbroken holding of a condition, as an `Episode`. Its `bounds` are JSON.
episodes = Table(
    "episodes",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("node", Text, ForeignKey("nodes.id")),
    *(_required(name, Text) for name in ("kind", "side", "severity", "message", "bounds")),
    *(_required(name, Double) for name in ("magnitude", "started", "peak_time", "last_time")),
    Column("ended", Double),
    Column("told_magnitude", Double),
    *(_required(name, Boolean) for name in ("is_moment", "is_due", "is_doubtful")),
    Column("alert", Integer, ForeignKey("alerts.id")),
    Index("episodes_by_condition", "node", "kind", "side", "started"),
    Index("episodes_by_ending", "ended", "node", "kind", "side"),
    Index("episodes_by_alert", "alert"),
    Index("episodes_due", "is_due"),
)

# An alarm's or a shock's `TriageNote`, as JSON, and the alert's `notice` when that was made.
triage_notes = Table(
    "triage_notes",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    _required("notice", Integer),
    _required("note", Text),
)

# The further nodes of a structure whose alarm has been counted into its one alert.
sharing = Table(
    "sharing",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    Column("node", Text, ForeignKey("nodes.id"), primary_key=True),
)

# An `OwnLimit`, as JSON.
limits = Table(
    "limits",
    metadata,
    Column("node", Text, ForeignKey("nodes.id"), primary_key=True),
    Column("measure", Text, primary_key=True),
    _required("rule", Text),
    # When a report last had its measure or, until one has, when it was set.
    _required("measured", Double, server_default="0"),
)

# What a structure's nodes last said together, and what is learnt of them: a `Finding` and a `RatioTracker`, as JSON.
structures = Table(
    "structures",
    metadata,
    Column("id", Text, primary_key=True),
    _required("in_alarm", Boolean),
    _required("finding", Text),
    _required("learnt", Text),
)

# Triggers refuse every UPDATE and DELETE.
alert_log = Table(
    "alert_log",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("alert", Integer, ForeignKey("alerts.id")),
    _required("time", Double),
    _required("action", Text),
    _required("person", Text),
    _required("reason", Text),
    Column("until", Double),
    # Null where a token was used, and so `person` is only what somebody typed.
    Column("account", Text),
    Index("alert_log_by_alert", "alert"),
)

# One is disabled and never deleted, so that a name in the log stands for one person.
accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    _required("role", Text),
    _required("password_hash", Text),
    _required("disabled", Boolean),
)

# Browsers that are signed in. `role` counts only without an account.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("account", Text, ForeignKey("accounts.name")),
    _required("role", Text),
    _required("started", Double),
)

# What each notification target was last told of each alert.
deliveries = Table(
    "deliveries",
    metadata,
    Column("alert", Integer, ForeignKey("alerts.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    _required("notice", Integer),
    _required("times_raised", Integer),
    _required("sent", Double),
)

# Reports by the hour since 1970, as `Series.packed` writes them.
hours = Table(
    "hours",
    metadata,
    Column("node", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    _required("names", Text),
    _required("summary", LargeBinary),
)

# Hours whose reports have changed since they were summarised.
stale_hours = Table(
    "stale_hours",
    metadata,
    Column("node", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    _required("changes", BigInteger),
)

rollouts = Table(
    "rollouts", metadata, Column("id", Integer, primary_key=True), _required("created", Double)
)

flashes = Table(
    "flashes",
    metadata,
    Column("node", Text, ForeignKey("nodes.id"), primary_key=True),
    Column("counter", BigInteger, primary_key=True),
    _required("rollout", Integer, ForeignKey("rollouts.id")),
    _required("place", Integer),
    _required("signed_order", Text),
    _required("state", Text),
    _required("reason", Text),
    Column("finished", Double),
    Index("flashes_by_rollout", "rollout"),
    Index("flashes_by_state", "state"),
)

refusals = Table(
    "refusals",
    metadata,
    Column("node", Text, primary_key=True),
    Column("cause", Text, primary_key=True),
    _required("messages", BigInteger),
)

# Raw signal. The indexes hold all that a list of captures needs, so that it reads none of the signal.
pieces = Table(
    "pieces",
    metadata,
    *_entry_columns(),
    _required("channels", Text),
    _required("cause", Text),
    _required("capture", BigInteger),
    _required("record_order", BigInteger),
    _required("seconds", Double),
    _required("alarmed", Boolean),
    # The samples, as `packing.pack_piece` takes them out of `body`. Null in a piece that is yet to be packed.
    Column("data", LargeBinary),
    Index(
        "pieces_unpacked",
        "run",
        "seq",
        sqlite_where=text("data IS NULL"),
        postgresql_where=text("data IS NULL"),
    ),
    Index(
        "pieces_by_capture", "node", "run", "capture", "seq", "cause", "time", "seconds", "alarmed"
    ),
)

# What people did to a node: recordings, maintenance, and changes of its baseline.
history = Table(
    "history",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("node", Text, ForeignKey("nodes.id")),
    _required("time", Double),
    _required("action", Text),
    _required("person", Text),
    _required("reason", Text),
    Column("since", Double),
    Column("until", Double),
    _required("model_id", Text),
    _required("minutes", Double),
    _required("minutes_per_hour", Double),
    # Of an order to record. Its pieces are not summed, since they are many, and retention deletes them.
    _required("received_s", Double, server_default="0"),
    # The hub has nothing more to do for it.
    _required("settled", Boolean),
    Index("history_by_node", "node", "action"),
)

# The room on the hub's disk, on each day since 1970 that it ran.
disk_space = Table(
    "disk_space",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    _required("free", Double),
)

# Who gets a structure's report each month, and how the mail to them has failed since it last arrived.
report_recipients = Table(
    "report_recipients",
    metadata,
    Column("structure", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("jurisdiction", Text),
    _required("added", Double),
    _required("failures", Integer),
    Column("failed", Double),
    _required("problem", Text),
)

mailed_reports = Table(
    "mailed_reports",
    metadata,
    Column("structure", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("month", Text, primary_key=True),
    _required("sent", Double),
)
