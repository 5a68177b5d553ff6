"""Inspection files as owners have them: FHWA's, InfoBridge's, Ontario's, and any table with a row per inspection."""

import glob
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from spanwatch_host.forecast.inspections import COMPONENTS, Inspections, Source
from spanwatch_host.forecast.reading.cleaning import STATED_SCALES, Cleaning
from spanwatch_host.forecast.reading.columns import ONTARIO, absent_headings, check_fields
from spanwatch_host.forecast.reading.sheets import has_inspection_header, read_sheet
from spanwatch_host.forecast.scale import Scale, guess_scale
from spanwatch_shared.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


def read_inspections(
    paths: Iterable[Path | str] | Path | str,
    *,
    columns: Mapping[str, str] | None = None,
    scale: Scale | None = None,
    remembered: Mapping[str, str] | None = None,
) -> Inspections:
    """Read files, folders or globs, and join them by jurisdiction and id.

    `columns` maps fields to headings that are not recognised; `remembered` does too, but its headings may be absent.
    `scale` is needed where neither the format nor the ratings tell it.
    """
    mapping = {**(remembered or {}), **(columns or {})}
    check_fields(mapping)
    files = [Cleaning(path.name, read_sheet(path, mapping)) for path in _expand(paths)]
    absent = [set(absent_headings(file.sheet.columns, columns or {})) for file in files]
    if nowhere := set.intersection(*absent):
        raise InputError(f"{files[0].name} has no column {min(nowhere)!r}, which the column mapping names.")
    scale = _common_scale(files, scale)
    tables = sorted((file.finish(scale) for file in files), key=lambda table: table["date"].max())
    _refuse_two_editions(files)
    sources = tuple(map(_source, files))
    edition = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    rows = pd.concat(tables, ignore_index=True)
    del files, tables
    # Where rows repeat a structure and year the last counts: the later date, the newer file, then the worse rating.
    worst = np.fmin.reduce(scale.merit(rows[list(COMPONENTS)].to_numpy(float)), axis=1)
    inspections = Inspections.from_table(rows, scale, order=np.lexsort((-worst, edition, rows["date"])))
    return replace(inspections, sources=sources, mapping=mapping)


def is_inspection_file(path: Path) -> bool:
    """Whether the file's header names an id, a date and a rating. It reads only the head."""
    try:
        return has_inspection_header(path)
    except InputError:
        return False


def describe_inspections(
    path: Path, *, columns: Mapping[str, str] | None = None, scale: Scale | None = None
) -> tuple[dict[str, object], list[str]]:
    """What was understood of one file: as figures for JSON, and as lines of text."""
    inspections = read_inspections(path, columns=columns, scale=scale)
    used = [f"  {field} ← {heading}" for field, heading in inspections.sources[0].columns.items()]
    return inspections.summary(), [*inspections.account(), "Columns:", *used]


def _expand(paths: Iterable[Path | str] | Path | str) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        if path.is_dir():
            found = [file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] not in ".~"]
        else:
            found = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
        if not found:
            raise InputError(f"there is no inspection file at {path}.")
        files += sorted(found)
    if not files:
        raise InputError("give at least one inspection file.")
    return list(dict.fromkeys(files))


def _common_scale(files: list[Cleaning], given: Scale | None) -> Scale:
    scales: dict[Scale, str] = {given: "the scale in use"} if given else {}
    for file in files:
        ratings = file.ratings[np.isfinite(file.ratings)]
        if not ratings.size:
            reasons = "".join(f"; {count:,} {reason}" for reason, count in file.dropped.items() if count)
            raise InputError(f"{file.name} holds no rating that is a number{reasons}.")
        guess = guess_scale(ratings)
        if found := STATED_SCALES.get(file.sheet.columns.format):
            scales.setdefault(found, file.name)
        elif guess and (not given or guess.span * 5 < given.span):
            scales.setdefault(guess, file.name)
    if len(scales) > 1:
        raise InputError(
            f"the rating scales differ: {' and '.join(f'{name} is {scale}' for scale, name in scales.items())}. "
            "Fit a model for each scale, or give the one that all share with --scale WORST:BEST."
        )
    if not scales:
        raise InputError(
            f"{files[0].name} has ratings from {np.nanmin(files[0].ratings):g} to {np.nanmax(files[0].ratings):g}, "
            "which tell neither the scale nor its best end. Give it with --scale WORST:BEST, such as 0:9, 1:7 or 5:1."
        )
    return next(iter(scales))


def _refuse_two_editions(files: list[Cleaning]) -> None:
    """Each of Ontario's editions lists the whole inventory, so one whose ids match no other's would count it twice."""
    for first, second in combinations([file for file in files if file.sheet.columns.format == ONTARIO], 2):
        ids = set(first.table["id"]), set(second.table["id"])
        same_edition = first.sheet.columns.years.keys() == second.sheet.columns.years.keys()
        if not same_edition and len(ids[0] & ids[1]) < min(map(len, ids)) / 2:
            raise InputError(
                f"{first.name} and {second.name} are editions of one inventory that spell its ids differently, so its "
                "structures would count twice. Give the newer one alone."
            )


def _source(file: Cleaning) -> Source:
    columns = file.sheet.columns
    used = {field: columns.heading(field) for field in columns.places}
    if columns.years:
        used["overall"] = f"{min(columns.years)}–{max(columns.years)}"
    return Source(file.name, columns.format, file.rows, len(file.table), used, dict(+file.dropped), dict(+file.filled))
