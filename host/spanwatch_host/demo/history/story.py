"""What happens on the simulated site, and when. Times are Unix seconds."""

from dataclasses import dataclass

from numpy.random import Generator

from spanwatch_host.demo.bridge import BRIDGE, NODES
from spanwatch_host.simulation.climate import temperature_c
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.reports import REPORT_S
from spanwatch_shared.errors import InputError

HOUR_S = 3600.0
LEAST_DAYS = 30
MOST_DAYS = 3660


@dataclass(frozen=True)
class Period:
    start: float
    end: float


@dataclass(frozen=True)
class Placement:
    """A node on its structure. All structures are of one design, so it hears what the bridge's node `like` does."""

    node: str
    structure: str
    like: str
    installed: float


@dataclass(frozen=True)
class Outage:
    node: str
    period: Period


@dataclass(frozen=True)
class Shock:
    node: str
    time: float
    peak_m_s2: float
    ppv_mm_s: float
    limit_mm_s: float
    """The owner's limit on velocity, which is set when the node is installed."""


@dataclass(frozen=True)
class RepairedDamage:
    structure: str
    period: Period
    """From the loss of stiffness to its repair."""
    acknowledged: float
    maintenance: Period
    closed: float
    flashed: float
    """When its nodes take their extended baselines."""


@dataclass(frozen=True)
class Story:
    period: Period
    placements: tuple[Placement, ...]
    gaps: tuple[Outage, ...]
    """Restarts, too short for an alert."""
    silence: Outage
    sensor_fault: Outage
    shock: Shock
    repaired: RepairedDamage
    standing: Period | None
    """The bridge's second loss of stiffness, which lasts to the end and which nobody has acknowledged."""

    def damage_of(self, structure: str) -> list[Period]:
        """List the periods in which a structure has lost stiffness."""
        periods = [self.repaired.period, self.standing]
        return [period for period in periods if period and structure == self.repaired.structure]


def plan_story(end: float, days: int, rng: Generator, *, goes_live: bool) -> Story:
    """Spread the events over the days before `end`. A story that `goes_live` has the bridge alone, and ends healthy."""
    if not LEAST_DAYS <= days <= MOST_DAYS:
        raise InputError(
            f"`days` is {days}; a simulated history takes {LEAST_DAYS} to {MOST_DAYS}."
        )
    start = end - days * DAY_S

    def at(share: float) -> float:
        return start + REPORT_S * round((share + rng.uniform(0, 0.01)) * days * DAY_S / REPORT_S)

    def outage(node: str, share: float, seconds: float) -> Outage:
        return Outage(node, _with_like_ends(at(share), seconds))

    damage = _with_like_ends(at(0.55), 30 * HOUR_S)
    damaged = damage.start
    repaired = RepairedDamage(
        structure=BRIDGE,
        period=damage,
        acknowledged=damaged + 1.5 * HOUR_S,
        maintenance=Period(damaged + 24 * HOUR_S, damaged + 32 * HOUR_S),
        closed=damaged + 48 * HOUR_S,
        flashed=damaged + 72 * HOUR_S,
    )
    placements = [Placement(node, BRIDGE, node, start) for node in NODES]
    if not goes_live:
        placements.append(Placement("river-1", "SIM-0012", "span-2", at(0.75)))
        placements.append(Placement("road-1", "SIM-0031", "span-3", at(0.83)))
    return Story(
        period=Period(start, end),
        placements=tuple(placements),
        gaps=(
            outage("span-1", 0.33, 240),
            outage("span-2", 0.48, 180),
            outage("span-2", 0.93, 240),
        ),
        silence=outage("span-3", 0.36, 36 * HOUR_S),
        sensor_fault=outage(placements[-2].node, 0.8, 9 * HOUR_S),
        shock=Shock(placements[-1].node, at(0.87), peak_m_s2=1.8, ppv_mm_s=41.0, limit_mm_s=20.0),
        repaired=repaired,
        standing=None if goes_live else Period(end - 6 * HOUR_S, end),
    )


def _with_like_ends(earliest: float, seconds: float) -> Period:
    """Start a period within a day, so that it ends as warm as it began. A thaw within it would be one more event."""
    starts = [earliest + hour * HOUR_S for hour in range(24)]
    start = min(
        starts, key=lambda start: abs(temperature_c(start + seconds) - temperature_c(start))
    )
    return Period(start, start + seconds)
