"""Two tables of frequencies in, verdicts out: all that `frequencies` and `judge_frequencies` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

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
from spanwatch_shared.arrays import Floats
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

    record = _whole_record(judged.paired.healthy, judged.table)
    notes = list(judged.paired.notes)
    if added := len(record.times) - len(judged.table.times):
        notes.append(
            f"The steps and plots that follow include {added:,} rows of the healthy table."
        )
        if any(heading.endswith("_mac") for heading in judged.paired.healthy.others):
            notes.append(
                "Each run of `history` takes its MAC against its own first periods, "
                "so a change of shape between two runs does not show."
            )
    write_atomically(path, render_frequencies(record, title, judged.judgement, notes))


def _whole_record(healthy: FrequencyTable, table: FrequencyTable) -> FrequencyTable:
    """Put the healthy rows first, if both are dated. They show what is usual, and a step may lie between the two."""
    if np.isnan(table.times).all():
        return table
    added = np.isfinite(healthy.times) & ~np.isin(healthy.times, table.times)
    columns = dict(zip(healthy.names, healthy.frequencies_hz.T, strict=True)) | dict(healthy.others)

    def joined(name: str, values: Floats) -> Floats:
        earlier = columns.get(name, np.full(len(added), np.nan))
        return np.concatenate([earlier[added], values])

    modes = zip(table.names, table.frequencies_hz.T, strict=True)
    return FrequencyTable(
        table.names,
        np.column_stack([joined(name, hertz) for name, hertz in modes]),
        np.concatenate([healthy.temperatures_c[added], table.temperatures_c]),
        np.concatenate([healthy.times[added], table.times]),
        {name: joined(name, values) for name, values in table.others.items()},
    )
