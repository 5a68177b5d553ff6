"""What is asked of a forecast model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from spanwatch_host.forecast.inventory.fields import COMPONENTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.models.model import ForecastModel
from spanwatch_shared.errors import InputError

SCENARIOS = ("as_before", "do_nothing", "repair")
MAX_YEARS = 100
IDLE_REPAIR = "the repair is to a rating no better than the forecast, so it changes nothing"


def next_year() -> int:
    return date.today().year + 1


@dataclass(frozen=True)
class Question:
    until: int
    scenarios: Sequence[str] = SCENARIOS
    components: Sequence[str] | None = None
    """By default, all that are rated. `overall`, where it is not, is the lowest of the others."""
    threshold: float | None = None
    """Ratings this bad or worse are poor. By default the scale's own."""
    repair_year: int | None = None
    """By default next year. It is never before the year after the structure's last inspection."""
    repair_to: float | None = None
    """The rating after the repair. By default what repairs achieved in the history."""
    repair_base: str = "as_before"
    """The scenario to which the repair is added. A plan adds its repairs to `do_nothing`."""

    def __post_init__(self) -> None:
        for name in ("scenarios", "components"):
            if isinstance(one := getattr(self, name), str):
                object.__setattr__(self, name, (one,))

    def poor_on(self, scale: Scale) -> float:
        return scale.poor if self.threshold is None else self.threshold

    def least_repaired(self, model: ForecastModel) -> float:
        """Give the least condition that a usual repair leaves: a ninth of the scale above poor, as 5 is above 4."""
        scale = model.scale
        poor = abs(self.poor_on(scale) - scale.worst)
        least = poor + scale.span / 9
        if model.whole_numbers:
            least = max(math.floor(least), math.floor(poor) + 1)
        return min(least / scale.span, 1.0)

    def assumptions(self, scale: Scale) -> str:
        to = (
            "the rating that past repairs reached"
            if self.repair_to is None
            else f"a rating of {scale.label(self.repair_to)}"
        )
        besides = ", and no other work" if self.repair_base == "do_nothing" else ""
        repair = f" The repair scenario has one repair in {self.repair_year or next_year()}, to {to}{besides}."
        poor = f"Poor is a rating of {scale.label(self.poor_on(scale))} or worse."
        return poor + repair if "repair" in self.scenarios else poor

    def check(self, model: ForecastModel, inspections: Inspections) -> None:
        for kind, given, known in (
            ("scenario", self.scenarios, SCENARIOS),
            ("component", self.components, COMPONENTS),
        ):
            if unknown := set(given or ()) - set(known):
                raise InputError(
                    f"there is no {kind} {min(unknown)!r}. Choose from {', '.join(known)}."
                )
        if self.repair_base not in SCENARIOS[:2]:
            raise InputError(
                f"`repair_base` is {self.repair_base!r}. Choose {' or '.join(SCENARIOS[:2])}."
            )
        if not len(inspections) or not self.scenarios:
            raise InputError("a forecast needs at least one inspection and one scenario.")
        if absent := set(self.components or ()) - {"overall", *inspections.components}:
            raise InputError(
                f"these inspections rate {', '.join(inspections.components)}, but not {min(absent)}."
            )
        if inspections.scale != model.scale:
            raise InputError(
                f"the inspections are rated {inspections.scale}, but the model {model.scale}. Fit another."
            )
        first = int(inspections.newest["year"].min()) + 1
        last = inspections.last_year + MAX_YEARS
        if not first <= self.until <= last:
            raise InputError(
                f"a forecast from these inspections can end from {first} to {last}, not in {self.until}."
            )
        if self.repair_year is not None and not first <= self.repair_year <= self.until:
            raise InputError(
                f"the repair can be from {first} to {self.until}, not in {self.repair_year}."
            )
        for rating, what in (
            (self.threshold, "threshold"),
            (self.repair_to, "rating after repair"),
        ):
            if rating is not None:
                model.scale.check(rating, what)
