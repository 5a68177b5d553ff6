"""Two tables of frequencies in, verdicts out: all that `frequencies` and `judge_frequencies` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanwatch_host.evaluation.frequencies import (
    NUMBERED_MODE,
    FrequencyTable,
    Judgement,
    TableSource,
    judge_frequencies,
    read_frequencies,
)
from spanwatch_host.evaluation.mode_pairs import Paired, pair_modes
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle.rule import Frost, Rule


@dataclass(frozen=True)
class JudgedTable:
    table: FrequencyTable
    """As it was read, with any modes that could not be judged."""
    paired: Paired
    judgement: Judgement


def judge_tables(
    source: TableSource,
    healthy_source: TableSource,
    modes: str | Sequence[str] | None,
    *,
    frost: Frost,
    day_first: bool | None,
) -> JudgedTable:
    """Read both tables, pair their modes, and judge each row. As text, `modes` is comma-separated."""
    rule = Rule().with_frost(frost)
    options = ReadOptions(day_first=day_first)
    listed = modes.split(",") if modes and isinstance(modes, str) else modes
    names = [name.strip() for name in listed] if listed else None
    healthy = read_frequencies(healthy_source, names, options)
    is_numbered = not names and all(map(NUMBERED_MODE.fullmatch, healthy.names))
    table = read_frequencies(source, None if is_numbered else healthy.names, options)
    paired = pair_modes(healthy, table, by_name=not is_numbered)
    return JudgedTable(table, paired, judge_frequencies(paired.healthy, paired.table, rule))


def write_report(judged: JudgedTable, path: Path, title: str) -> None:
    """Write the verdicts and each mode's history as one HTML file."""
    from spanwatch_host.evaluation.frequency_report import render_frequencies

    page = render_frequencies(judged.table, title, judged.judgement, judged.paired.notes)
    write_atomically(path, page)
