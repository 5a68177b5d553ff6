"""Inspection files as owners have them: FHWA's, InfoBridge's, Ontario's, and any table with a row per inspection."""

import glob
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inventory.accounts import FileAccount
from spanwatch_host.forecast.inventory.fields import COMPONENTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.inventory.joining import with_common_ids
from spanwatch_host.forecast.inventory.reading import repeats
from spanwatch_host.forecast.inventory.reading.cleaning import Cleaning
from spanwatch_host.forecast.inventory.reading.columns import (
    FIELDS,
    absent_headings,
    check_fields,
    is_year,
    joined_mapping,
    lacking,
)
from spanwatch_host.forecast.inventory.reading.scale_choice import common_scale, scale_notes
from spanwatch_host.forecast.inventory.reading.sheets import read_header, read_sheet, sheet_of
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_shared.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json")

Paths: TypeAlias = Iterable[Path | str] | Path | str


def read_inspections(
    paths: Paths | pd.DataFrame,
    *,
    columns: Mapping[str, str] | None = None,
    scale: Scale | None = None,
    remembered: Mapping[str, str] | None = None,
    remembered_scale: Scale | None = None,
    usual_scale: Scale | None = None,
) -> Inspections:
    """Read files, folders, globs or a pandas table, and join them by jurisdiction and id.

    `columns` maps fields to headings that are not recognised; `remembered` does too, but its headings may be absent.
    `scale` counts before all that the files state or suggest. `remembered_scale` is a model's: it is taken unless a
    file tells another. `usual_scale` is that of the inspections which these are to join: it is taken only for
    ratings that look like it.
    """
    mapping = joined_mapping(remembered or {}, columns or {})
    check_fields(mapping)
    expected = scale or remembered_scale or usual_scale
    if isinstance(paths, pd.DataFrame):
        files = [Cleaning("the table", sheet_of(paths, "the table", mapping), expected)]
    else:
        files = [
            Cleaning(path.name, read_sheet(path, mapping), expected) for path in _expand(paths)
        ]
    absent = [set(absent_headings(file.sheet.columns, columns or {})) for file in files]
    if nowhere := set.intersection(*absent):
        raise InputError(
            f"{files[0].name} has no column {min(nowhere)!r}, which the column mapping names."
        )
    scale = common_scale(files, given=scale, remembered=remembered_scale, usual=usual_scale)
    sources = tuple(_finished(file, scale) for file in files)
    for number, file in enumerate(files):
        file.table["file"] = number
    files.sort(key=lambda file: file.table["date"].max())
    edition = np.repeat(np.arange(len(files)), [len(file.table) for file in files])
    repeats.share_states([file.table for file in files])
    rows = files.pop(0).table
    while files:
        rows = pd.concat(
            with_common_ids(rows, files[0].table, files.pop(0).name), ignore_index=True
        )
    sources = repeats.accounted_for(rows, sources)
    # Where rows repeat a structure and year the last counts: the later date, the newer file, then the worse rating.
    worst = np.fmin.reduce(scale.condition(rows[list(COMPONENTS)].to_numpy(float)), axis=1)
    inspections = Inspections.from_table(
        rows, scale, order=np.lexsort((-worst, edition, rows["date"]))
    )
    lasting = {
        field: heading
        for field, heading in mapping.items()
        if not (field == "year" and is_year(heading))
    }
    return replace(inspections, sources=sources, mapping=lasting)


def is_inspection_file(path: Path) -> bool:
    """Whether the file's header names an id, a date and a rating, or else a rating and much of a description."""
    try:
        columns = read_header(path, {})
    except InputError:
        return False
    missing = lacking(columns)
    return not missing or (
        len(missing) == 1 and "overall" not in missing and len(columns.places) >= 4
    )


def describe_inspections(
    path: Paths, *, columns: Mapping[str, str] | None = None, scale: Scale | None = None
) -> tuple[dict[str, object], list[str]]:
    """What was understood of one file: as figures for JSON, and as lines of text."""
    inspections = read_inspections(path, columns=columns, scale=scale)
    return inspections.summary(), inspections.account()


def describe_columns(paths: Paths, mapping: Mapping[str, str]) -> dict[str, object]:
    """The files' `headings`, and for each of the `fields` those that would be taken, even if the files are refused."""
    headings: dict[str, None] = {}
    fields: dict[str, list[str]] = {field: [] for field in FIELDS}
    for path in _expand(paths):
        with suppress(InputError):
            columns = read_header(path, mapping)
            headings |= dict.fromkeys(
                " ".join(heading.split()) for heading in columns.header if heading.strip()
            )
            for field in fields.keys() & columns.places.keys():
                fields[field] = list(dict.fromkeys([*fields[field], columns.heading(field)]))
    return {"headings": list(headings), "fields": fields}


def _expand(paths: Paths) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        if path.is_dir():
            found = [
                file
                for file in path.iterdir()
                if file.suffix.lower() in _SUFFIXES and file.name[0] not in ".~"
            ]
        else:
            found = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
        if not found:
            raise InputError(f"there is no inspection file at {path}.")
        files += sorted(found)
    if not files:
        raise InputError("give at least one inspection file.")
    return list(dict.fromkeys(files))


def _finished(file: Cleaning, scale: Scale) -> FileAccount:
    notes = scale_notes(file, scale)
    file.finish(scale)
    columns = file.sheet.columns
    used = {field: columns.heading(field) for field in columns.places}
    if columns.years:
        used["overall"] = f"{min(columns.years)}–{max(columns.years)}"
    if columns.fixed_year:
        used["year"] = str(columns.fixed_year)
    return FileAccount(
        file=file.name,
        format=columns.format,
        rows=file.rows,
        inspections=len(file.table),
        columns=used,
        dropped=dict(file.dropped),
        filled={reason: count for reason, count in file.filled.items() if count > 0},
        passed_over=[*columns.passed_over, *file.sheet.passed_over],
        dropped_rows=file.dropped_rows,
        doubted_rows=file.doubted_rows,
        notes=notes,
    )
