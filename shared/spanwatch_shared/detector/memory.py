"""All that the detector carries from one measurement to the next. It is plain data, which a node keeps over a restart.

Frequencies are log ratios to the baseline's, one for each mode, with NaN for a mode that was not found.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Case:
    """An indicator's unbroken run over its limit for `alarm`."""

    mode: int | None
    last_s: float
    lasted_s: float = 0.0
    count: int = 0


@dataclass
class Cause:
    """What has raised an alarm, and must be measured under its limit for that to end."""

    indicator: str | None
    mode: int | None
    calm_count: int = 0


@dataclass
class Sample:
    time_s: float
    ratios: list[float]
    temperature_c: float


@dataclass
class Step:
    """A sudden drop that has passed its limit for `alarm`, and the frequencies before it."""

    before: list[float]
    drift: float
    """How far the temperature could have moved them in the gap before it."""
    mode: int | None
    first_s: float
    patience_s: float
    """Until it has lasted, it is forgotten after so long under the limit."""
    count: int = 0
    under_s: float = 0.0
    has_lasted: bool = False
    limit_share: float = 0.0
    """Its greatest size until then, over its limit."""


@dataclass
class Rise:
    """A mode's level before it suddenly rose. To return to that is no drop."""

    mode: int
    before: float
    time_s: float


@dataclass
class Day:
    number: int
    """UTC days since 1970."""
    medians: list[float]
    temperature_c: float


@dataclass
class Memory:
    model_id: str = ""
    """The model that its frequencies and modes refer to."""
    time_s: float | None = None
    """Of the last measurement."""
    cases: dict[str, Case] = field(default_factory=dict)
    causes: list[Cause] = field(default_factory=list)
    recent: list[Sample] = field(default_factory=list)
    """What a sudden change is measured against."""
    step: Step | None = None
    rises: list[Rise] = field(default_factory=list)
    today: list[Sample] = field(default_factory=list)
    days: list[Day] = field(default_factory=list)
    """The latest that have ended."""
    absent_days: list[int] = field(default_factory=list)
    """For each mode, on how many of the latest days in a row it was not found."""

    @property
    def alarmed(self) -> bool:
        return bool(self.causes)

    def for_model(self, model_id: str, always_heard: Iterable[int]) -> "Memory":
        """Give what holds under this model. Of another's memory only an alarm does, until its modes are calm."""
        if model_id == self.model_id:
            return self
        causes = [Cause(None, mode) for mode in (None, *always_heard)]
        return Memory(model_id, causes=causes if self.alarmed else [])

    def turn_back(self, time_s: float) -> None:
        """Forget the measurements after this time, to which a clock has been set back."""
        self.recent = [sample for sample in self.recent if sample.time_s < time_s]
