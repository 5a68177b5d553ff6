"""`spanwatch history` and `spanwatch.history`: recordings in, a row for each period out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spanwatch_host.history.archive import HistoryPlan, IdentifiedArchive, identify_archive
from spanwatch_host.history.periods import LEAST_S, Period, cut_into_periods, identify_periods
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.temperatures import read_temperatures
from spanwatch_host.reporting.csv_files import significant, utc_seconds, write_columns
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

BEGINS = rb"time,temperature_c,mode1_hz,"
"""How the table's file starts."""
_DIGITS = 6
_UNDATED_GAP_H = 7 * 24.0
"""Nothing tells how far apart undated recordings are, so modes may move as far between them as in a week."""
_TEMPERATURES_IN_A_PERIOD = 6


@dataclass(frozen=True)
class History:
    table: "pd.DataFrame"
    notes: list[str]
    """A sentence on each file that was not used in full, and on each rate or set of channels that is not the usual one."""
    reused: int
    """How many of the rows come from an earlier run's work."""


def history_of_files(
    places: Sequence[Path], plan: HistoryPlan, progress: Progress = silent
) -> History:
    """Make the history of the recordings in these files, folders and globs."""
    reading = plan.reading
    thermometer = read_temperatures(reading.temperature, reading) if reading.temperature else None
    found = identify_archive(places, plan, progress)
    history = _tabulate(found, plan.every_s)
    if thermometer:
        celsius = []
        for period in found.periods:
            edges = np.linspace(period.first_s, period.last_s, 2 * _TEMPERATURES_IN_A_PERIOD + 1)
            known = [value for time in edges[1::2] if (value := thermometer(time)) is not None]
            celsius.append(sum(known) / len(known) if known else np.nan)
        if np.isnan(celsius).all():
            raise InputError(
                f"{reading.temperature} has no temperature within three hours of any recording."
            )
        history.table["temperature_c"] = celsius
    return history


def history_of_recordings(recordings: Sequence[Recording], every_s: float) -> History:
    """Make the history of recordings that are already open. They are read in this process, and nothing is kept."""
    found = IdentifiedArchive()
    dated = sorted(
        (each for each in recordings if each.start is not None), key=lambda each: each.start or 0
    )
    undated = [each for each in recordings if each.start is None]
    with one_thread():
        if dated:
            found.notes += [f"{each.name} has no date, and is left out." for each in undated]
            found.periods += identify_periods(cut_into_periods(dated, every_s, found.notes.append))
            return _tabulate(found, every_s)
        for each in undated:
            periods = list(identify_periods(cut_into_periods([each], every_s, found.notes.append)))
            found.periods += periods
            found.recordings += [each.name] * len(periods)
    return _tabulate(found, every_s)


def write_history(table: "pd.DataFrame", path: Path) -> None:
    """Write the table as CSV, with times in UTC."""
    import pandas as pd

    seconds = (table["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    columns = [
        significant(column.to_numpy(), _DIGITS) if column.dtype.kind == "f" else column.tolist()
        for _, column in table.drop(columns="time").items()
    ]
    write_columns(path, table.columns, [[utc_seconds(seconds), *columns]])


def _tabulate(found: IdentifiedArchive, every_s: float) -> History:
    # Loaded only now that the workers have gone, these add nothing to the greatest use of memory.
    import pandas as pd

    from spanwatch_host.history.numbering import number_modes

    periods = found.periods
    if not periods:
        reason = f" {found.notes[0]}" if found.notes else ""
        raise InputError(
            f"No period holds {LEAST_S:g} s of signal, within any dates given.{reason}"
        )
    starts_s = every_s * np.array([period.number for period in periods], dtype=float)
    is_dated = not found.recordings
    with one_thread():
        modes = number_modes(periods, starts_s / 3600 if is_dated else _undated_hours(starts_s))
    if not modes.frequencies_hz.size:
        raise InputError(
            f"No mode of the structure was found again and again in these {len(periods):,} periods. "
            "Try longer periods, and look at one recording with `spanwatch modes`."
        )
    times = starts_s if is_dated else np.full(len(periods), np.nan)
    columns: dict[str, object] = {
        "time": pd.to_datetime(times, unit="s", utc=True).as_unit("us"),
        "temperature_c": np.array([period.temperature_c for period in periods], dtype=float),
    }
    for place in range(modes.frequencies_hz.shape[1]):
        columns[f"mode{place + 1}_hz"] = modes.frequencies_hz[:, place]
        columns[f"mode{place + 1}_damping"] = modes.damping[:, place]
        columns[f"mode{place + 1}_mac"] = modes.mac[:, place]
    if not is_dated:
        columns["recording"] = found.recordings
    notes = found.notes + _channel_notes(found, every_s)
    return History(pd.DataFrame(columns), notes, found.reused)


def _undated_hours(starts_s: Floats) -> Floats:
    steps_h = np.diff(starts_s, prepend=np.inf) / 3600
    return np.cumsum(np.where(steps_h > 0, steps_h, _UNDATED_GAP_H))


def _channel_notes(found: IdentifiedArchive, every_s: float) -> list[str]:
    """Tell of the periods in which other channels worked than in most."""
    rows: dict[tuple[str, ...], list[int]] = {}
    for row, period in enumerate(found.periods):
        rows.setdefault(period.channels, []).append(row)
    usual = max(filter(None, rows), key=lambda channels: len(rows[channels]))
    notes = []
    for channels, within in rows.items():
        if channels != usual:
            first = within[0]
            where = (
                found.recordings[first]
                if found.recordings
                else _start(found.periods[first], every_s)
            )
            notes.append(
                f"In {len(within):,} of the periods (first: {where}) the working channels are "
                f"{', '.join(channels) or 'none'}, and not {', '.join(usual)}."
            )
    return notes


def _start(period: Period, every_s: float) -> str:
    return f"{datetime.fromtimestamp(period.number * every_s, UTC):%Y-%m-%d %H:%M} UTC"
