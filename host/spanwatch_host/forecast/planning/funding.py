"""The money that a plan may spend, what repairs cost, and what it aims for."""

from dataclasses import dataclass

from spanwatch_shared.errors import InputError

OBJECTIVES = {"area": "deck area that is poor", "traffic": "traffic that is on poor structures"}


@dataclass(frozen=True)
class Funding:
    """Amounts are in any one currency, at today's prices."""

    budget: float
    """For each year. What a year does not spend is not carried over."""
    cost_poor: float = 2000.0
    """To repair a square metre of a poor structure's deck area. The defaults are round figures, and no agency's."""
    cost_fair: float = 1000.0
    """The same before it is poor."""
    objective: str = "area"
    start: int | None = None
    """The first year of works. By default next year."""

    def __post_init__(self) -> None:
        for name in ("budget", "cost_poor", "cost_fair"):
            amount = getattr(self, name)
            least = 0 if name == "budget" else 1e-6
            if not least <= amount < 1e18:
                raise InputError(f"`{name}` is {amount:g}. Give an amount of money above 0.")
        if self.objective not in OBJECTIVES:
            raise InputError(
                f"there is no `objective` {self.objective!r}. Choose from {', '.join(OBJECTIVES)}."
            )
