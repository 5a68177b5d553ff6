"""One verdict for each day of dated signal, or else for each file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from spanwatch_host.evaluation.scores import Scored
from spanwatch_shared.detector.reports import REPORT_S, Report, State

_WATCH_SHARE = 0.1
HEADER = (
    "day (UTC) or file",
    "verdict",
    "minutes scored",
    "in watch",
    "in alarm",
    "highest score",
    "shocks",
    "why",
)
SHOCK_HEADER = ("shock at", "peak, m/s²", "channel", "file")
_MOST_LISTED_SHOCKS = 20


@dataclass(frozen=True)
class ScoredShock:
    """The strongest shock of a minute."""

    file: str
    start_s: float
    """Seconds into `file`. Negative if it began in the file before, within the same minute."""
    time: float | None
    peak_m_s2: float
    channel: str

    @property
    def when(self) -> str:
        if self.time is None:
            return f"{self.start_s:,.1f} s"
        return f"{datetime.fromtimestamp(self.time, UTC):%Y-%m-%d %H:%M:%S} UTC"


@dataclass
class _Period:
    states: Counter[State] = field(default_factory=Counter)
    worst: dict[State, Report] = field(default_factory=dict)
    scored_states: Counter[State] = field(default_factory=Counter)
    """Those of the reports that have a score. A state can be held through minutes that have none."""
    shocks: int = 0

    @property
    def scored(self) -> int:
        return self.scored_states.total()

    @property
    def verdict(self) -> State:
        """`alarm` if any minute is, `watch` if a tenth of the scored ones are, and else the commonest state."""
        if self.states[State.ALARM]:
            return State.ALARM
        if self.scored_states[State.WATCH] > _WATCH_SHARE * self.scored:
            return State.WATCH
        warmed_up = [state for state in self.states if state is not State.WARMING_UP]
        return max(warmed_up, key=self.states.__getitem__, default=State.WARMING_UP)


class Verdicts:
    def __init__(self) -> None:
        self._periods: dict[str, _Period] = {}
        self.shocks: list[ScoredShock] = []

    def collect(self, scored: Iterable[Scored]) -> Iterator[Scored]:
        """Passes the reports on, and keeps what it needs of them."""
        for each in scored:
            report = each.report
            time = each.report.time
            name = (
                each.file
                if time is None
                else f"{datetime.fromtimestamp(time - REPORT_S / 2, UTC).date()}"
            )
            period = self._periods.get(name) or self._periods.setdefault(name, _Period())
            period.states[report.state] += 1
            period.scored_states[report.state] += report.score is not None
            if (report.score or 0) >= (period.worst.get(report.state, report).score or 0):
                period.worst[report.state] = report
            period.shocks += report.shocks
            self._note_shock(each)
            yield each

    def _note_shock(self, scored: Scored) -> None:
        report = scored.report
        if (peak := report.shock_m_s2) is None:
            return
        if (age_s := report.shock_age_s) is None:
            last = self.shocks[-1]
            if peak > last.peak_m_s2:
                self.shocks[-1] = replace(last, peak_m_s2=peak, channel=report.shock_channel)
            return
        time = None if report.time is None else round(report.time - age_s, 2)
        start_s = round(report.end_s - age_s, 2)
        self.shocks.append(ScoredShock(scored.file, start_s, time, peak, report.shock_channel))

    @property
    def shock_summary(self) -> str:
        """A sentence to stand over `shock_rows`; empty if there was no shock."""
        count = sum(period.shocks for period in self._periods.values())
        if not count:
            return ""
        listed = min(len(self.shocks), _MOST_LISTED_SHOCKS)
        which = " The strongest are listed, one for a minute." if listed < count else ""
        found = "1 shock" if count == 1 else f"{count:,} shocks"
        return f"{found}, as from an impact or an earthquake. Look for the cause, whatever the verdict.{which}"

    @property
    def shock_rows(self) -> list[list[str]]:
        """The strongest shocks in their order, under `SHOCK_HEADER`."""
        places = sorted(range(len(self.shocks)), key=lambda place: -self.shocks[place].peak_m_s2)
        listed = [self.shocks[place] for place in sorted(places[:_MOST_LISTED_SHOCKS])]
        return [[each.when, f"{each.peak_m_s2:.3g}", each.channel, each.file] for each in listed]

    @property
    def states(self) -> Counter[str]:
        """How many reports had each state."""
        return Counter(
            state.value for period in self._periods.values() for state in period.states.elements()
        )

    @property
    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "period": name,
                "verdict": period.verdict.value,
                "scored_minutes": period.scored,
                "watch_minutes": period.scored_states[State.WATCH],
                "alarm_minutes": period.scored_states[State.ALARM],
                "highest_score": max(each.score or 0 for each in period.worst.values())
                if period.scored
                else None,
                "shocks": period.shocks,
                "reason": _reason(period),
            }
            for name, period in self._periods.items()
        ]

    @property
    def rows(self) -> list[list[str]]:
        """In words, under `HEADER`."""
        return [
            [
                f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell)
                for cell in each.values()
            ]
            for each in self.records
        ]


def _reason(period: _Period) -> str:
    return (
        "Too short for one window."
        if period.verdict is State.WARMING_UP
        else period.worst[period.verdict].reason
    )
