"""An owner's own limits on tilt, peak particle velocity and a source's other measurements, and their alerts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
from sqlalchemy import Connection, bindparam, delete, select, update

from spanwatch_host.hub.store.alerts import STEP_UP, open_of_kind, raise_alert
from spanwatch_host.hub.store.database import storable
from spanwatch_host.hub.store.history import maintenance_until
from spanwatch_host.hub.store.schema import alerts, limits
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Alert, Severity

TILT, VELOCITY = "tilt", "velocity"
UNITS = {TILT: "°", VELOCITY: " mm/s"}
_MOST_POINTS = 20
_NEW_SPELL_S = 3600.0
"""A value that wavers about its limit is news once, and again only after it has been within it for this long."""
_OF_NODES = select(limits).where(limits.c.node.in_(bindparam("names", expanding=True))).order_by(limits.c.measure)


@dataclass(frozen=True)
class OwnLimit:
    measure: str
    """`tilt`, `velocity`, or the title of one of a report's `others`."""
    above: tuple[float, ...] = ()
    """One value or, for velocity, one for each of `at_hz`. It is linear between them, and constant past the ends."""
    at_hz: tuple[float, ...] = ()
    below: float | None = None
    alarm: bool = False
    """Whether its alert is an alarm, and not a warning."""

    def __post_init__(self) -> None:
        if len(self.above) != len(self.at_hz) and (self.at_hz or self.above[1:]):
            raise InputError("Give one value for `above`, or one for each frequency of `at_hz`.")
        if self.at_hz and self.measure != VELOCITY:
            raise InputError("Only velocity has a frequency. Leave out `at_hz`.")
        if len(self.at_hz) > _MOST_POINTS or not all(low < high for low, high in pairwise([0, *self.at_hz])):
            raise InputError(f"`at_hz` takes up to {_MOST_POINTS} frequencies, each higher than the one before.")
        if self.measure in UNITS and (self.below is not None or min(self.above, default=1) <= 0):
            raise InputError(f"{self.measure.capitalize()} is never negative. Give only `above`, and over 0.")
        if self.below is not None and self.above and self.below >= self.above[0]:
            raise InputError(f"`below` is {self.below:g}, which must be under `above`, {self.above[0]:g}.")

    @property
    def is_set(self) -> bool:
        return bool(self.above) or self.below is not None

    def __str__(self) -> str:
        unit = UNITS.get(self.measure, "")
        places = [f" at {hertz:g} Hz" for hertz in self.at_hz] or [""] * len(self.above)
        above = ", ".join(f"{value:g}{unit}{place}" for value, place in zip(self.above, places, strict=True))
        sides = [f"below {self.below:g}"] if self.below is not None else []
        sides += [f"above {above}"] if above else []
        return f"{'alarm' if self.alarm else 'warning'} {' or '.join(sides)}" if sides else "none"

    def passed(self, report: Report) -> tuple[float, str] | None:
        """By how much, and in words."""
        limit = float(np.interp(report.ppv_hz or 0, self.at_hz, self.above)) if self.at_hz else max(self.above or [0])
        if self.measure in UNITS:
            lowest = highest = report.tilt_deg if self.measure == TILT else report.ppv_mm_s
        else:
            values = report.others.get(self.measure, [])
            lowest, highest = min(values, default=None), max(values, default=None)
        sides = [(highest - limit, highest, limit)] if self.above and highest is not None else []
        sides += [(self.below - lowest, lowest, self.below)] if self.below is not None and lowest is not None else []
        excess, value, limit = max(sides, default=(0, 0, 0))
        if excess <= 0:
            return None
        unit = UNITS.get(self.measure, "")
        at = f" at {report.ppv_hz:g} Hz" if self.measure == VELOCITY and report.ppv_hz else ""
        name = {TILT: "The tilt", VELOCITY: "The peak particle velocity"}.get(self.measure, self.measure)
        return excess, f"{name} reached {value:g}{unit}{at} (limit {limit:.4g}{unit}). Inspect the structure."


def series_name(measure: str) -> str:
    return {TILT: "tilt_deg", VELOCITY: "ppv_mm_s"}.get(measure, f"other:{measure}")


def set_limit(connection: Connection, node: str, limit: OwnLimit) -> None:
    """One with no value takes the measure's limit away."""
    connection.execute(delete(limits).where(limits.c.node == node, limits.c.measure == storable(limit.measure)))
    if limit.is_set:
        row = {"node": node, "measure": storable(limit.measure), "rule": msgspec.json.encode(limit).decode()}
        connection.execute(limits.insert(), row)


def of_nodes(connection: Connection, names: Sequence[str]) -> dict[str, list[OwnLimit]]:
    found: dict[str, list[OwnLimit]] = {}
    for row in connection.execute(_OF_NODES, {"names": names}):
        found.setdefault(row.node, []).append(msgspec.json.decode(row.rule, type=OwnLimit))
    return found


def check(connection: Connection, made: Mapping[str, Sequence[tuple[float, Report]]], now: float) -> None:
    """`made` has each node's new reports and their times. One that waited in an outbox counts as much as any."""
    for node, its_limits in of_nodes(connection, list(made)).items():
        for limit in its_limits:
            passes = [(*found, time) for time, report in made[node] if (found := limit.passed(report))]
            # Works never quiet velocity, which is watched because of them.
            if limit.measure != VELOCITY and passes and maintenance_until(connection, node, now):
                passes = [each for each in passes if not maintenance_until(connection, node, each[2])]
            if passes:
                _tell(connection, node, limit, *max(passes), now)


def _tell(
    connection: Connection, node: str, limit: OwnLimit, excess: float, said: str, time: float, now: float
) -> None:
    kind = storable(f"{limit.measure[:58]}_limit")
    severity = Severity.ALARM if limit.alarm else Severity.WARNING
    known = open_of_kind(connection, node, kind)
    if known and known.last_occurred == time:  # The report was sent again.
        return
    lasts = known and limit.measure != VELOCITY and abs(time - known.last_occurred) < _NEW_SPELL_S
    # Just past a limit, noise alone would multiply the excess.
    least = 0.1 * (max(limit.above or [0]) - (limit.below or 0))
    if known and lasts and excess < STEP_UP * max(known.magnitude, abs(least)) and known.severity == severity:
        connection.execute(update(alerts).where(alerts.c.id == known.id), {"last_occurred": time})
    else:
        raise_alert(connection, node, Alert(kind, severity, said, score=excess, peak=excess), now, time)
