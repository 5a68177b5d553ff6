"""A node's runs: which is the newest, and when its boot was."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, insert, select, update

from spanwatch_host.hub.store.hours import mark_run_stale
from spanwatch_host.hub.store.reports import unpack
from spanwatch_host.hub.store.schema import node_alerts, pieces, report_blocks, reports, runs
from spanwatch_shared.protocol.messages import ClockQuality, Run

_MOST_REMEMBERED = 100_000


class KnownRun(NamedTuple):
    id: int
    era: int
    number: int
    boot_time: float | None


# These are built once: when the hub starts, every node's run is new to it, and building costs more than running.
_OF_NODE = runs.c.node == bindparam("of")
_OF_BOOT = _OF_NODE & (runs.c.boot == bindparam("its_boot"))
_COLUMNS = (runs.c.id, runs.c.era, runs.c.number, runs.c.boot_time)
_FIND = select(*_COLUMNS).where(_OF_NODE, runs.c.token == bindparam("its_token"))
_ERA_OF_INSTALL = select(func.max(runs.c.era)).where(
    _OF_NODE, runs.c.install == bindparam("its_install")
)
_TAKEN = select(runs.c.id).where(
    _OF_NODE, runs.c.era == bindparam("its_era"), runs.c.number == bindparam("its_number")
)
NEWEST_FIRST = (runs.c.era.desc(), runs.c.number.desc(), runs.c.id.desc())
_NEWEST = (
    select(runs.c.id, runs.c.era, runs.c.announced).where(_OF_NODE).order_by(*NEWEST_FIRST).limit(1)
)
_ADD = (
    insert(runs)
    .values(
        {name: bindparam(f"its_{name}") for name in ("token", "install", "number", "boot", "era")}
    )
    .values(
        node=bindparam("of"),
        boot_time=select(func.max(runs.c.boot_time)).where(_OF_BOOT).scalar_subquery(),
    )
    .returning(*_COLUMNS)
)
_ANNOUNCED = select(runs.c.announced).where(runs.c.id == bindparam("run_id"))
_ANNOUNCE = (
    update(runs)
    .where(runs.c.id == bindparam("run_id"))
    .values(announced=True, era=bindparam("its_era"))
)
_DATE_BOOT = (
    update(runs)
    .where(_OF_BOOT, runs.c.boot_time.is_(None))
    .values(boot_time=bindparam("booted"))
    .returning(runs)
)
_UNSYNCED_BLOCKS = select(report_blocks.c.number).where(
    report_blocks.c.run == bindparam("run_id"), report_blocks.c.unsynced
)
_RETIME = [
    update(table)
    .where(table.c.run == bindparam("run_id"), table.c.clock == ClockQuality.UNSYNCED.value)
    .values(time=table.c.uptime_s + bindparam("booted"), clock=ClockQuality.RETIMED.value)
    for table in (reports, node_alerts, pieces)
]


class Runs:
    """Remembers the runs that it has seen, so it must be replaced if a transaction fails."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], KnownRun] = {}

    def find(self, connection: Connection, node: str, run: Run) -> KnownRun:
        if (node, run.id) not in self._known:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            found = connection.execute(_FIND, {"of": node, "its_token": run.id}).first()
            self._known[node, run.id] = KnownRun(*found) if found else _add(connection, node, run)
        return self._known[node, run.id]

    def announce(self, connection: Connection, node: str, run: Run) -> bool:
        """`run` is speaking now, so it is the newest, whatever its number. Whether it had already been succeeded.

        A run that has ended never speaks again, so that means that two machines have this node's name.
        """
        known = self.find(connection, node, run)
        newest = connection.execute(_NEWEST, {"of": node}).one()
        is_twin = (
            newest.id != known.id
            and newest.announced
            and connection.scalar(_ANNOUNCED, {"run_id": known.id})
        )
        if newest.id != known.id or not newest.announced:
            era = known.era if newest.id == known.id else newest.era + 1
            connection.execute(_ANNOUNCE, {"run_id": known.id, "its_era": era})
            self._known[node, run.id] = known._replace(era=era)
        return bool(is_twin)

    def date_boot(self, connection: Connection, node: str, run: Run, boot_time: float) -> None:
        """Retime the unsynchronised entries of every run of this boot, unless it has its date already."""
        if self.find(connection, node, run).boot_time is not None:
            return
        for each in connection.execute(
            _DATE_BOOT, {"of": node, "its_boot": run.boot, "booted": boot_time}
        ).all():
            values = {"run_id": each.id, "booted": boot_time}
            if connection.execute(_UNSYNCED_BLOCKS, values).first():
                unpack(connection, (report_blocks.c.run == each.id) & report_blocks.c.unsynced)
            mark_run_stale(connection, node, each.id, ClockQuality.UNSYNCED)
            if sum(connection.execute(statement, values).rowcount for statement in _RETIME):
                mark_run_stale(connection, node, each.id, ClockQuality.RETIMED)
            self._known[node, each.token] = KnownRun(each.id, each.era, each.number, boot_time)


def _add(connection: Connection, node: str, run: Run) -> KnownRun:
    """A new state folder begins an era. So does one that was put back, which repeats a run's number."""
    values = {
        "of": node,
        "its_token": run.id,
        "its_install": run.install,
        "its_number": run.number,
        "its_boot": run.boot,
    }
    era = connection.scalar(_ERA_OF_INSTALL, values)
    if era is None or connection.execute(_TAKEN, {**values, "its_era": era}).first():
        newest = connection.execute(_NEWEST, values).first()
        era = newest.era + 1 if newest else 1
    return KnownRun(*connection.execute(_ADD, {**values, "its_era": era}).one())
