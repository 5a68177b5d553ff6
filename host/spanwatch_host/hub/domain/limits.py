"""An owner's own limits on tilt, peak particle velocity and a source's other measurements."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanwatch_host.hub.domain.alerts.episodes import Observation
from spanwatch_shared.detector.reports import Report
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import Severity
from spanwatch_shared.spreadsheet import printable

TILT = "tilt"
VELOCITY = "velocity"
UNITS = {TILT: "°", VELOCITY: " mm/s"}
LIMIT_SUFFIX = "_limit"
_MOST_POINTS = 20
_NOISE_SHARE = 0.1
"""Just past a limit, noise alone would multiply the excess. So none counts as less than this share of the range."""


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
        if len(self.at_hz) > _MOST_POINTS or not all(
            low < high for low, high in pairwise([0, *self.at_hz])
        ):
            raise InputError(
                f"`at_hz` takes up to {_MOST_POINTS} frequencies, each higher than the one before."
            )
        if self.measure in UNITS and (self.below is not None or min(self.above, default=1) <= 0):
            raise InputError(
                f"{self.measure.capitalize()} is never negative. Give only `above`, and over 0."
            )
        if self.below is not None and self.above and self.below >= self.above[0]:
            raise InputError(
                f"`below` is {self.below:g}, which must be under `above`, {self.above[0]:g}."
            )

    @property
    def is_set(self) -> bool:
        return bool(self.above) or self.below is not None

    def __str__(self) -> str:
        unit = UNITS.get(self.measure, "")
        places = [f" at {hertz:g} Hz" for hertz in self.at_hz] or [""] * len(self.above)
        above = ", ".join(
            f"{value:g}{unit}{place}" for value, place in zip(self.above, places, strict=True)
        )
        sides = [f"below {self.below:g}"] if self.below is not None else []
        sides += [f"above {above}"] if above else []
        return f"{'alarm' if self.alarm else 'warning'} {' or '.join(sides)}" if sides else "none"

    @property
    def kind(self) -> str:
        """That of its alert."""
        return printable(self.measure[:58]) + LIMIT_SUFFIX

    def values(self, report: Report) -> list[float]:
        """Give what a report says of this measure, which may be nothing."""
        if self.measure not in UNITS:
            return report.others.get(self.measure, [])
        value = report.tilt_deg if self.measure == TILT else report.ppv_mm_s
        return [] if value is None else [value]

    def observe(self, report: Report) -> list[Observation]:
        """Say for each side whether the measure is past it, if the report has the measure."""
        if not (values := self.values(report)):
            return []
        found = []
        if self.above:
            limit = (
                float(np.interp(report.ppv_hz or 0, self.at_hz, self.above))
                if self.at_hz
                else self.above[0]
            )
            found.append(self._observed("above", max(values) - limit, max(values), limit, report))
        if self.below is not None:
            found.append(
                self._observed("below", self.below - min(values), min(values), self.below, report)
            )
        return found

    def _observed(
        self, side: str, excess: float, value: float, limit: float, report: Report
    ) -> Observation:
        if excess <= 0:
            return Observation(self.kind, holds=False, side=side)
        unit = UNITS.get(self.measure, "")
        at = f" at {report.ppv_hz:g} Hz" if self.measure == VELOCITY and report.ppv_hz else ""
        name = {TILT: "The tilt", VELOCITY: "The peak particle velocity"}.get(
            self.measure, self.measure
        )
        return Observation(
            kind=self.kind,
            holds=True,
            message=f"{name} reached {value:g}{unit}{at} (limit {limit:.4g}{unit}). Inspect the structure.",
            severity=Severity.ALARM if self.alarm else Severity.WARNING,
            magnitude=max(
                excess, _NOISE_SHARE * abs(max(self.above, default=0) - (self.below or 0))
            ),
            side=side,
            is_moment=self.measure == VELOCITY,
        )


def series_name(measure: str) -> str:
    return {TILT: "tilt_deg", VELOCITY: "ppv_mm_s"}.get(measure, f"other:{measure}")
