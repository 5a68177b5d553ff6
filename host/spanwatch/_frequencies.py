"""`judge_frequencies`: a table of natural frequencies against a healthy one."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from spanwatch._arguments import FilePath
from spanwatch_host.evaluation.frequencies import FrequencyTable
from spanwatch_host.evaluation.judged_tables import judge_tables, write_report
from spanwatch_shared.bundle.rule import Frost
from spanwatch_shared.errors import InputError


def judge_frequencies(
    table: pd.DataFrame | FilePath,
    *,
    healthy: pd.DataFrame | FilePath,
    modes: str | Sequence[str] | None = None,
    frost: Frost = "auto",
    day_first: bool | None = None,
    report: FilePath | None = None,
) -> pd.DataFrame:
    """Judge a table of natural frequencies as a node judges its modes, allowing for temperature.

    Args:
        table: A row for each time, with a column in Hz for each mode, as `history` gives. It may have a temperature,
            and times in a column or as its index. A blank, 0 or -1 is a mode that was not found.
        healthy: The same kind of table, from while the structure was healthy.
        modes: The columns of frequencies, which are then paired by name. By default they are found, and those of
            `history` are paired by frequency. A warning tells of each that is renumbered or has no partner.
        frost: Whether the healthy structure may have been frozen throughout: `possible`, `none` or `auto`.
        day_first: Whether 01/02/2024 is in February, where the dates do not show it.
        report: An HTML file to write, with the verdicts and each mode's history.

    Returns:
        The table's rows, in their order and with their index, and the columns `score`, `state` and `reason`. A score of
        1 is the limit for `watch`, and 2 for `alarm`. A row with no frequency has no score and an empty state. Of a
        file, the times and the columns of numbers are kept. `attrs["notes"]` repeats the warnings.

    Raises:
        InputError: A table cannot be read, they share no mode, only one has a temperature, or `report` is no
            HTML file.

    Examples:
        >>> judged = sw.judge_frequencies(this_year, healthy=last_year)
        >>> judged[judged.state == "alarm"]
    """
    if report and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} should end in .html or .htm.")
    source = table if isinstance(table, pd.DataFrame) else Path(table)
    baseline = healthy if isinstance(healthy, pd.DataFrame) else Path(healthy)
    judged = judge_tables(source, baseline, modes, frost=frost, day_first=day_first)
    for note in judged.paired.notes:
        warnings.warn(note, stacklevel=2)
    if report:
        write_report(judged, Path(report), "Natural frequencies")
    rows = source if isinstance(source, pd.DataFrame) else _as_frame(judged.table)
    rows = rows.assign(
        score=judged.judgement.scores,
        state=list(map(str, judged.judgement.states)),
        reason=judged.judgement.reasons,
    )
    rows.attrs["notes"] = judged.paired.notes
    return rows


def _as_frame(table: FrequencyTable) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "time": pd.to_datetime(table.times.round(3), unit="s", utc=True),
            "temperature_c": table.temperatures_c,
            **dict(zip(table.names, table.frequencies_hz.T, strict=True)),
            **table.others,
        }
    )
