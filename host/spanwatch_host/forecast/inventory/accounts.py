"""What was read from an inspection file, and which of its rows were dropped, merged or doubted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from spanwatch_host.reporting.wording import counted

_ROWS_NAMED = 10


@dataclass(frozen=True)
class FileAccount:
    """What was read from one file. `dropped` and `filled` count by reason."""

    file: str
    format: str
    rows: int
    inspections: int
    columns: dict[str, str]
    dropped: dict[str, int]
    filled: dict[str, int]
    passed_over: list[str]
    """The headings of the columns that were not used."""
    dropped_rows: dict[str, list[int]]
    """By reason, the rows' numbers, as a spreadsheet shows them."""
    merged_rows: dict[str, list[int]] = field(default_factory=dict)
    """Likewise, the rows that became one inspection with another row."""
    doubted_rows: dict[str, list[int]] = field(default_factory=dict)
    """Likewise, the rows that were kept, but should be checked."""
    notes: list[str] = field(default_factory=list)
    """Where an option was followed against what the file suggests."""

    @property
    def remarks(self) -> list[str]:
        """What every caller is told: the columns that were passed over, and the notes."""
        unused = [f"passed over {', '.join(self.passed_over)}"] if self.passed_over else []
        return [*unused, *self.notes]

    def lines(self, *, every_row: bool = False) -> list[str]:
        """Put it into words, naming the first few rows for each reason or else `every_row`."""
        used = ", ".join(f"{name} ← {heading}" for name, heading in self.columns.items())
        lines = [
            f"{self.file}: {self.format}; {counted(self.rows, 'row')} gave {counted(self.inspections, 'inspection')}",
            f"  used {used}",
        ]
        lines += [f"  {remark}" for remark in self.remarks]
        for reason, count in self.dropped.items():
            named = _named(self.dropped_rows.get(reason, []), every_row)
            lines.append(f"  dropped {count:,} {reason}{named}")
        for verb, by_reason in (("merged", self.merged_rows), ("doubted", self.doubted_rows)):
            for reason, rows in by_reason.items():
                lines.append(f"  {verb} {len(rows):,} {reason}{_named(rows, every_row)}")
        return lines + [f"  filled {count:,} {reason}" for reason, count in self.filled.items()]


def _named(rows: Sequence[int], every_row: bool) -> str:
    if not rows:
        return ""
    if len(rows) <= _ROWS_NAMED:
        return f": row {', '.join(map(str, rows))}"
    if not every_row:
        return f": row {', '.join(map(str, rows[:_ROWS_NAMED]))}, …"
    runs = []
    for _, pairs in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
        run = [row for _, row in pairs]
        runs.append(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]))
    return f": row {', '.join(runs)}"
