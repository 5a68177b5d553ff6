"""Judges measured frequencies, whether they come from a node's windows or from a table's rows."""

from collections.abc import Iterator, Sequence

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.frequency_model import FrequencyModel
from spanwatch_shared.bundle.rule import Rule
from spanwatch_shared.calendar_units import DAY_S
from spanwatch_shared.detector.days import add_to_today, day_slices
from spanwatch_shared.detector.decision import Verdict, decide
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.frequencies import Comparison, Series
from spanwatch_shared.detector.indicators.registry import DAILY_INDICATORS, FREQUENCY_INDICATORS
from spanwatch_shared.detector.memory import Memory

_BATCH_CELLS = 1_000_000
"""Rows times the square of the modes, which is what `pattern` works on at once."""


class FrequencyJudge:
    """Runs the indicators of frequency, and the decision. All that it must keep is in `memory`."""

    def __init__(self, rule: Rule, memory: Memory) -> None:
        self._rule = rule
        self._memory = memory
        self._today: float | None = None
        self._daily_readings: list[Reading | None] = []

    def judge(
        self, series: Series, compared: Comparison, others: Sequence[Reading] = ()
    ) -> Iterator[Verdict | None]:
        """Give a verdict on each measurement. `others` are readings of the signal, for a series of one."""
        memory = self._memory
        rule = self._rule
        if memory.time_s is not None and series.times_s[0] < memory.time_s:
            memory.turn_back(float(series.times_s[0]))
        columns = [
            indicator.read(series, compared, memory, rule) for indicator in FREQUENCY_INDICATORS
        ]
        readings = list(zip(*columns, strict=True))
        times_s = series.times_s.tolist()
        in_range = compared.expected.in_range.tolist()
        changes = compared.changes.tolist()
        for rows in day_slices(series.times_s):
            daily = self._read_days(series.part(rows), compared.model)
            for row in range(rows.start, rows.stop):
                now = [*readings[row], *others]
                # The days that have ended do not vouch for a window in which nothing could be measured.
                measured = now + daily if any(now) else ()
                yield decide(
                    measured,
                    times_s[row],
                    memory,
                    rule,
                    changes=changes[row],
                    in_range=in_range[row],
                )

    def _read_days(self, today: Series, model: FrequencyModel) -> list[Reading | None]:
        """Keep some measurements of one day, and read the days before it once."""
        memory = self._memory
        add_to_today(today, memory, self._rule.slow)
        if (number := today.times_s[0] // DAY_S) != self._today:
            self._today = number
            self._daily_readings = [
                indicator.read(today, memory, model, self._rule) for indicator in DAILY_INDICATORS
            ]
        return self._daily_readings


def judge_series(
    model: FrequencyModel,
    rule: Rule,
    times_s: Floats,
    ratios: Floats,
    temperatures_c: Floats,
    *,
    is_dated: bool = True,
) -> Iterator[Verdict | None]:
    """Give a verdict on each row of log ratios, shape (rows, modes), or None for a row that has no frequency.

    The rows are in time order. `is_dated` is whether `times_s` are Unix times.
    """
    series = Series(times_s, is_dated, ratios, temperatures_c, rule.quick_s)
    judge = FrequencyJudge(rule, Memory())
    size = _BATCH_CELLS // max(ratios.shape[1], 7) ** 2 + 1
    for start in range(0, len(ratios), size):
        batch = series.part(slice(start, start + size))
        yield from judge.judge(batch, batch.against(model, rule))
