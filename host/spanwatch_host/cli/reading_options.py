"""The options of every command that reads recordings."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from spanwatch_host.reading.times import parse_moment
from spanwatch_host.recordings.options import ReadOptions, channel_names, sensitivities

RecordingsArgument = Annotated[
    list[Path], typer.Argument(help="Files, folders or globs.", show_default=False)
]


def _reading(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Recordings", **more)


def _layout(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Recordings that read two ways", **more)


def read_options(
    rate: Annotated[
        float | None, _reading("Sample rate in Hz, where the file does not say.")
    ] = None,
    unit: Annotated[
        str | None, _reading("g, m/s2, mg, ... or counts, where the file does not say.")
    ] = None,
    channels: Annotated[
        str | None, _reading("Comma-separated: selects named channels, or names unnamed ones.")
    ] = None,
    since: Annotated[
        datetime | None,
        _reading(
            "From this time (UTC for files, the site's for a hub).",
            parser=parse_moment,
            metavar="DATE",
        ),
    ] = None,
    until: Annotated[
        datetime | None,
        _reading("Up to this time, which is left out.", parser=parse_moment, metavar="DATE"),
    ] = None,
    day_first: Annotated[
        bool | None, _reading("How to read 01/02/2024.", "--day-first/--month-first")
    ] = None,
    temperature: Annotated[Path | None, _reading("A table of times and temperatures.")] = None,
    sensitivity: Annotated[
        str | None,
        _reading(
            "Counts or volts per --unit: one number, or one for each channel.", metavar="NUMBER"
        ),
    ] = None,
    stations: Annotated[
        Path | None, _reading("StationXML with the sensitivity of seismic channels.")
    ] = None,
    time_column: Annotated[str | None, _layout("The column that times the samples.")] = None,
    label_column: Annotated[
        str | None, _layout("The column that says which channel a row is of.")
    ] = None,
    header_row: Annotated[
        int | None, _layout("The line that names the columns; 0 if none does.")
    ] = None,
    decimal: Annotated[
        str | None, _layout("The decimal mark: a point or a comma.", metavar="MARK")
    ] = None,
    wrapped: Annotated[
        bool | None, _layout("One series, several numbers to a line.", "--wrapped/--not-wrapped")
    ] = None,
    separate: Annotated[
        bool, _layout("Files that overlap in time are not one recording.", "--separate")
    ] = False,
) -> ReadOptions:
    return ReadOptions(
        rate_hz=rate,
        unit=unit,
        channels=None if channels is None else channel_names(channels),
        since=since,
        until=until,
        day_first=day_first,
        temperature=temperature,
        sensitivity=None if sensitivity is None else sensitivities(sensitivity),
        stations=stations,
        time_column=time_column,
        label_column=label_column,
        header_row=header_row,
        decimal=decimal,
        wrapped=wrapped,
        separate=separate,
    )
