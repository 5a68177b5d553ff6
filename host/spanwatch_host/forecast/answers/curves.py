"""Forecast curves: for each structure, component and scenario, the mean, the 80% interval and the chance of poor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from spanwatch_host.forecast.answers.bands import TAIL, Band, lowest, with_scatter
from spanwatch_host.forecast.answers.question import IDLE_REPAIR, SCENARIOS, Question, next_year
from spanwatch_host.forecast.inventory.fields import COMPONENTS, PARTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.models.course import Course
from spanwatch_host.forecast.models.history import REPAIR_RISE, carried_on, history_of, latest
from spanwatch_host.forecast.models.model import ComponentModel, ForecastModel, poor_condition
from spanwatch_host.forecast.models.transitions import whole_interval
from spanwatch_host.running.threads import in_parallel
from spanwatch_shared.arrays import Floats, Ints, Mask

BATCH = 20_000
"""Structures at a time, which bounds memory."""
_WORTH_THREADS = 2000
_FOREIGN_TAIL = 0.05
"""The share of past errors outside each end of the interval. Another owner's inspectors and upkeep stray further."""


@dataclass(frozen=True)
class Curves:
    """Arrays are (structures, years + 1), in condition. Column 0 is the year of the structure's last inspection."""

    component: str
    scenario: str
    structure: Ints
    """Rows of the inspections' `newest`."""
    inspected: Ints
    rated: Ints
    """The year of the rating that the forecast starts from, which the last inspection may have lacked."""
    start: Floats
    found_poor: Floats
    """The year of the earliest rating that still stands and is poor; NaN if none is."""
    wanted: Mask
    """The years after the structure's last inspection, up to the question's end."""
    band: Band
    poor: float
    notes: dict[str, Mask]
    reach: int
    weakest: Ints
    """The component that is likeliest to be poor at the end, as its place in `COMPONENTS`."""

    @cached_property
    def poor_year(self) -> Floats:
        """The first year in which the mean is poor; NaN if there is none within the forecast."""
        poor = self.wanted & (self.band.mean <= self.poor)
        later = np.where(poor.any(axis=1), self.inspected + poor.argmax(axis=1), np.nan)
        return np.where(np.isnan(self.found_poor), later, self.found_poor)

    @cached_property
    def years_to_poor(self) -> Floats:
        """The years from the rating to `poor_year`, which are 0 for what is poor already."""
        return np.where(np.isnan(self.found_poor), self.poor_year - self.rated, 0)

    @property
    def assumes_repair(self) -> Mask:
        """The years in which upkeep as before has lifted the mean."""
        mean = self.band.mean
        return (mean - np.minimum.accumulate(mean, axis=1) > REPAIR_RISE) & (
            self.scenario == "as_before"
        )

    def at_end(self, values: Floats | Mask) -> Floats:
        return np.asarray(values[np.arange(len(values)), self.wanted.sum(axis=1)])


def curves_of(
    model: ForecastModel, inspections: Inspections, question: Question
) -> Iterator[Curves]:
    """All at once: give it one of `Inspections.batches` at a time."""
    asked = question.components or inspections.components
    wanted = [name for name in COMPONENTS if name in asked]
    starts = _starts(
        model, inspections, question, inspections.components if "overall" in wanted else wanted
    )
    for name in wanted:
        if name == "overall":
            yield from _whole(model, inspections, question, starts, scatter=True)
        elif name in starts:
            yield from starts[name].curves.values()


def structure_curves(
    model: ForecastModel, inspections: Inspections, question: Question, *, chance_only: bool = False
) -> Iterator[Curves]:
    """One curve for each structure and scenario: its overall rating, or the lowest of the components asked for."""
    whole = not question.components or "overall" in question.components
    names = [
        name for name in inspections.components if whole or name in (question.components or ())
    ]
    return _whole(
        model,
        inspections,
        question,
        _starts(model, inspections, question, names),
        scatter=not chance_only,
    )


def _starts(
    model: ForecastModel, inspections: Inspections, question: Question, components: Sequence[str]
) -> "dict[str, _Start]":
    newest = inspections.newest
    inspected = newest["year"].to_numpy()
    rated = newest[list(PARTS)].notna().to_numpy()
    derived = inspections.overall_is_lowest[inspections.last_rows] & (not model.own_overall)
    complete = derived & newest["overall"].notna().to_numpy()

    def start_of(component: str) -> _Start | None:
        rows = latest(history_of(inspections, component))
        at = rows["structure"].to_numpy()
        year = rows["year"].to_numpy()
        # A rating that the last inspection lacks still stands, unless the structure has become another since.
        converted = (
            rated[at, :3].any(axis=1)
            if component == "culvert"
            else rated[at, 3] & (component != "overall")
        )
        gone = (year < inspected[at]) & (
            converted | complete[at] | (newest["built"].to_numpy()[at] > year)
        )
        keep = ~gone & (inspected[at] < question.until) & ~(derived[at] & (component == "overall"))
        if not keep.any():
            return None
        return _Start(
            model,
            component,
            rows[keep],
            inspected[at[keep]],
            question,
            question.until - inspected.min(),
        )

    each = in_parallel if inspections.structures >= _WORTH_THREADS else map
    return {
        name: start
        for name, start in zip(components, each(start_of, components), strict=True)
        if start
    }


def _whole(
    model: ForecastModel,
    inspections: Inspections,
    question: Question,
    starts: "dict[str, _Start]",
    *,
    scatter: bool,
) -> Iterator[Curves]:
    """A structure whose overall rating is one of its own goes by that, and any other by its lowest component."""
    if not starts:
        return
    structure = np.unique(np.concatenate([start.structure for start in starts.values()]))
    own = starts["overall"].structure if "overall" in starts else np.empty(0, int)
    counted = {
        name: (name == "overall") | ~np.isin(start.structure, own) for name, start in starts.items()
    }
    counted = {name: keep for name, keep in counted.items() if keep.any()}
    places = {
        name: np.searchsorted(structure, starts[name].structure[keep])
        for name, keep in counted.items()
    }
    inspected = inspections.newest["year"].to_numpy()[structure]
    steps = model.scale.span if model.whole_numbers else None
    bands = dict[str, Band]()
    for scenario in (
        name
        for name in SCENARIOS
        if name in {"as_before", question.repair_base, *question.scenarios}
    ):
        parts = {}
        condition = np.ones(len(structure))
        tail = np.zeros(len(structure))
        likeliest = np.full(len(structure), -9.0)
        rated = inspected.copy()
        found_poor = np.full(len(structure), np.nan)
        weakest = np.zeros(len(structure), int)
        notes: dict[str, Mask] = {}
        idle = np.ones(len(structure), bool)
        for name, keep in counted.items():
            rows = places[name]
            curves = starts[name].curve(scenario)
            parts[COMPONENTS.index(name)] = (
                rows,
                curves.band if keep.all() else curves.band.of(keep),
            )
            condition[rows] = np.minimum(condition[rows], curves.start[keep])
            tail[rows] = starts[name].tail[keep]
            rated[rows] = np.minimum(rated[rows], curves.rated[keep])
            found_poor[rows] = np.fmin(found_poor[rows], curves.found_poor[keep])
            risk = (curves.at_end(curves.band.chance) - 1e-3 * curves.at_end(curves.band.mean))[
                keep
            ]
            weakest[rows[risk > likeliest[rows]]] = COMPONENTS.index(name)
            likeliest[rows] = np.maximum(likeliest[rows], risk)
            for note, where in curves.notes.items():
                notes.setdefault(note, np.zeros(len(structure), bool))[rows] |= where[keep]
            idle[rows] &= curves.notes[IDLE_REPAIR][keep] if IDLE_REPAIR in curves.notes else False
        if IDLE_REPAIR in notes:
            notes[IDLE_REPAIR] = idle
        band = lowest(parts, len(structure), model.together)
        if scatter:
            band = with_scatter(band, parts, model.together, steps, tail)
            band = band.agreeing(curves.poor, steps)
        if scenario == "do_nothing":
            band = band.no_better_than(bands["as_before"])
        elif scenario == "repair":
            after = (
                np.arange(band.mean.shape[1])
                >= (_repair_years(question, inspected) - inspected)[:, None]
            )
            band = bands[question.repair_base].lifted_by(band, after)
        bands[scenario] = band
        if scenario in question.scenarios:
            wanted = _wanted(inspected, question, band.mean.shape[1] - 1)
            yield Curves(
                "overall", scenario, structure, inspected, rated, condition, found_poor, wanted, band, curves.poor,
                notes, curves.reach, weakest,
            )  # fmt: skip


def _wanted(inspected: Ints, question: Question, years: int) -> Mask:
    ahead = np.arange(years + 1)
    return np.asarray((ahead > 0) & (ahead <= (question.until - inspected)[:, None]))


def _repair_years(question: Question, inspected: Ints) -> Ints:
    return np.asarray(np.maximum(question.repair_year or next_year(), inspected + 1))


def _falls_only(path: Floats) -> Floats:
    falls = np.minimum(np.diff(path, axis=1, prepend=path[:, :1]), 0).cumsum(axis=1)
    return np.asarray(np.maximum(path[:, :1] + falls, 0))


class _Start:
    """One component's last ratings, and what follows from them."""

    def __init__(
        self,
        model: ForecastModel,
        component: str,
        rows: pd.DataFrame,
        inspected: Ints,
        question: Question,
        years: int,
    ) -> None:
        self.model = model
        self.component = component
        self.question = question
        self.inspected = inspected
        self.part: ComponentModel = model.of(component)
        self.structure: Ints = rows["structure"].to_numpy()
        self.rated: Ints = rows["year"].to_numpy()
        self.replaced: Mask = rows["rebuilt"].to_numpy() > self.rated
        self.rows = rows.assign(foreign=self.part.is_foreign(rows["jurisdiction"]))
        if self.replaced.any():
            new = {"condition": self.part.new, "age": 0.0, "fallen": 0.0, "work": 0.0}
            new |= dict.fromkeys(("trend", "others", "weakest"), np.nan)
            self.rows.loc[self.replaced, list(new)] = list(new.values())
        self.tail = np.where(self.rows["foreign"], _FOREIGN_TAIL, TAIL)
        self.years = question.until - self.rated
        self.wanted = _wanted(inspected, question, years)
        self.ahead = np.minimum(
            np.arange(years + 1) + (inspected - self.rated)[:, None], self.years[:, None]
        )
        """The years from each rating to each column."""
        self.poor = poor_condition(
            model.scale, question.poor_on(model.scale), whole=model.whole_numbers
        )
        self._path = self.part.as_before.path(self.rows, self.years, self.part.by_rating)
        if (
            self.part.do_nothing.deterioration
        ):  # Upkeep does no harm, and wear alone is the steadier forecast.
            self._worn = self.part.do_nothing.path(self.rows, self.years)
            self._path = np.maximum(self._path, self._worn)
        self._condition = self.rows["condition"].to_numpy()
        self._as_before = self._band(self.part.as_before, self._path, self._condition, self.ahead)
        self._notes = self._doubts()
        self.curves: dict[str, Curves] = {}
        for name in (name for name in SCENARIOS if name in question.scenarios):
            self.curves[name] = self._curve(name)

    def curve(self, scenario: str) -> Curves:
        return self.curves.get(scenario) or self._curve(scenario)

    def _curve(self, scenario: str) -> Curves:
        band = self._as_before
        course = self.part.as_before
        notes = self._notes
        if scenario == "do_nothing":
            course = self.part.do_nothing
            path = self._worn if course.deterioration else course.path(self.rows, self.years)
            band = self._band(course, _falls_only(path), self._condition, self.ahead)
            band = band.no_better_than(self._as_before)
        elif scenario == "repair":
            band, idle = self._repaired()
            if idle.any():
                notes = notes | {IDLE_REPAIR: idle}
        weakest = np.full(len(self.rated), COMPONENTS.index(self.component))
        found_poor = np.where(self._condition <= self.poor, self.rated, np.nan)
        return Curves(
            self.component, scenario, self.structure, self.inspected, self.rated, self._condition, found_poor,
            self.wanted, band, self.poor, notes, course.reach, weakest,
        )  # fmt: skip

    def _repaired(self) -> tuple[Band, Mask]:
        """The question's base scenario, and one repair besides; and where the rating asked for is no gain."""
        question = self.question
        due = _repair_years(self.question, self.inspected) - self.rated
        wait = np.minimum(due, self.years)
        base = self.curve(question.repair_base).band
        alone = question.repair_base == "do_nothing"
        before = base.mean[np.arange(len(wait)), (self.ahead >= wait[:, None]).argmax(axis=1)]
        level, slope = self.part.repair
        scale = self.model.scale
        asked = (
            np.maximum(level + slope * before, question.least_repaired(self.model))
            if question.repair_to is None
            else scale.condition(question.repair_to)
        )
        after = np.clip(asked, before, 1)
        course = replace(
            self.part.as_before, change=self.part.as_before.onward or self.part.as_before.change
        )
        repaired = carried_on(self.rows, after, wait)
        left = self.years - wait
        if alone:
            course = self.part.do_nothing
            path = _falls_only(course.path(repaired, left))
        else:
            path = course.path(repaired, left, self.part.by_rating)
        band = self._band(
            course, path, after, np.maximum(self.ahead - wait[:, None], 0), least_years=1
        )
        gain = asked > before
        lifted = base.lifted_by(band, (self.ahead >= due[:, None]) & gain[:, None])
        return lifted, ~gain & (due <= self.years) & (question.repair_to is not None)

    def _band(
        self, course: Course, path: Floats, start: Floats, ahead: Ints, *, least_years: int = 0
    ) -> Band:
        mean = np.take_along_axis(path, ahead, axis=1)
        found = course.about(mean, start, np.maximum(ahead, least_years), self.tail, self.poor)
        low = found.low
        high = found.high
        steps = self.model.scale.span if self.model.whole_numbers else None
        if steps and course.ageing:
            drawn = np.rint((found.draws[found.cells] + mean[..., None]).clip(0, 1) * steps)
            low, high = (end / steps for end in whole_interval(drawn, self.tail[:, None]))
        elif steps:
            low = np.round(low * steps) / steps
            high = np.round(high * steps) / steps
        band = Band(mean, low, high, found.chance, found.draws, found.cells)
        return band.agreeing(self.poor, steps)

    def _doubts(self) -> dict[str, Mask]:
        everywhere = np.ones(len(self.rows), dtype=bool)
        notes = {
            "age-based model: no history to learn from": everywhere & self.part.age_based,
            f"too few {self.component} ratings for a model of its own": everywhere
            & (self.component not in self.model.components),
            "no history from this jurisdiction in the fit, so the interval is wider": self.rows[
                "foreign"
            ].to_numpy(),
            "not rated at the last inspection": self.rated < self.inspected,
            "replaced since the last inspection, so taken as new": self.replaced,
            **self.part.known.doubts(self.rows.rename(columns={"condition": "rating"})),
        }
        return {note: rows for note, rows in notes.items() if rows.any()}
