"""Does one import, fit, ranking or plan for the hub, in a process of its own."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import pandas as pd

from spanwatch_host import forecast
from spanwatch_host.forecast.inventory.fields import KEY
from spanwatch_host.forecast.inventory.reading import describe_columns
from spanwatch_host.hub.services.forecasts import preview
from spanwatch_host.hub.services.forecasts.inventory import (
    Inventory,
    funding_of,
    load_inspections,
    save_inspections,
)
from spanwatch_host.hub.services.forecasts.jobs import (
    Asked,
    Files,
    Fit,
    ForecastOverview,
    Import,
    Planning,
    Work,
)
from spanwatch_host.hub.services.jobs.processes import serve
from spanwatch_host.running.progress import Progress
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError

_KEPT_ANSWERS = 40
_SAMPLE_ROWS = 5


def do(work: Work, _progress: Progress) -> dict[str, object]:
    files = Files(Path(work.folder))
    job = work.request
    if isinstance(job, Import):
        return _import(files, job)
    if isinstance(job, Fit):
        _fit(files, job)
    else:
        answer(files, Inventory.load(files), job)
    return {}


def _joined(files: Files, imports: list[str]) -> forecast.Inspections:
    first, *later = (load_inspections(files.imported(each)) for each in imports)
    return first.joined(*later)


def _import(files: Files, job: Import) -> dict[str, object]:
    """A preview that fails still gives the columns, since choosing among them is the usual cure."""
    known = _joined(files, job.earlier) if job.earlier else None
    remembered = known.mapping if known else {}
    columns = describe_columns(job.files, {**remembered, **job.columns}) if job.preview else {}
    try:
        read = forecast.read_inspections(
            job.files,
            columns=job.columns,
            scale=forecast.Scale.parse(job.scale) if job.scale else None,
            remembered=remembered,
            usual_scale=known.scale if known else None,
        )
        preview.check_counties(read, known)
        matchable = preview.matchable(read, known)
        matched = _is_to_match(job, matchable, read.structures)
        if known and matched:
            read = read.matched_to(known)
        joined = known.joined(read) if known else read
    except InputError as error:
        if job.preview:
            return columns | {"problem": str(error)}
        raise
    effects = preview.effects(read, known, joined)
    if job.replaced:
        with suppress(InputError):  # Replacing is also the cure for imports that are damaged.
            effects += preview.losses(_joined(files, job.replaced), read)
    if not job.preview:
        save_inspections(read, files.imported(job.id))
    sample = read.table.iloc[:: 1 + len(read) // _SAMPLE_ROWS][
        [*KEY, "name", "year", *read.components, "built"]
    ]
    return columns | {
        "account": read.account(every_row=job.preview),
        "effects": msgspec.to_builtins(effects),
        "matchable": matchable,
        "matched": matched,
        "read": read.summary(),
        "sample": forecast.records(sample.loc[:, (sample.notna() & (sample != "")).any()]),
        "new_structures": joined.structures - (known.structures if known else 0),
        "structures": joined.structures,
        "inspections": len(joined),
    }


def _is_to_match(job: Import, matchable: int, structures: int) -> bool:
    """Do as asked. Where nothing was and most ids are the hub's, a preview matches and an import is refused."""
    if job.match is not None:
        return job.match
    is_likely = matchable > structures / 2
    if is_likely and not job.preview:
        raise InputError(
            f"{matchable:,} of these {structures:,} structures have no state, but the id of one on the hub, so they "
            "would count twice. Say `match=True` if they are the hub's, or `match=False` if they are others."
        )
    return is_likely


def _forget_forecast(files: Files) -> None:
    for path in (files.model, files.inspections):
        path.unlink(missing_ok=True)
    shutil.rmtree(files.answers, ignore_errors=True)


def _fit(files: Files, job: Fit) -> None:
    """All is made aside, the usual ranking too, so that the old forecast answers until the new one can."""
    if not job.imports:
        _forget_forecast(files)
        return
    for left in files.folder.glob(".fit-*"):
        shutil.rmtree(left, ignore_errors=True)
    inspections = _joined(files, job.imports)
    try:
        inventory = Inventory(inspections, forecast.fit(inspections, seed=job.seed))
    except InputError as error:
        # The old forecast rests on inspections that the hub no longer has.
        _forget_forecast(files)
        raise InputError(f"{error} The hub has no forecast until more are imported.") from error
    with tempfile.TemporaryDirectory(dir=files.folder, prefix=".fit-") as folder:
        draft = Files(Path(folder))
        save_inspections(inspections, draft.inspections)
        forecast.save_model(inventory.model, draft.model)
        answer(draft, inventory, ForecastOverview())
        files.answers.mkdir(exist_ok=True)
        for path in (*sorted(draft.answers.iterdir()), draft.inspections, draft.model):
            path.replace(files.folder / path.relative_to(folder))


def answer(files: Files, inventory: Inventory, asked: Asked) -> None:
    """Write its two tables, unless they are there."""
    until = asked.until or inventory.usual_until
    listed_file, outlook_file = files.answer(msgspec.structs.replace(asked, until=until))
    if listed_file.exists():
        return
    question = forecast.Question(until, threshold=asked.threshold)
    if isinstance(asked, Planning):
        listed, outlook = _plan(inventory, replace(question, repair_to=asked.repair_to), asked)
    else:
        one = replace(question, scenarios=[asked.scenario])
        listed = forecast.rank(inventory.model, inventory.inspections, one, left_out=True)
        outlook = forecast.outlook(inventory.model, inventory.inspections, question)
    for old in sorted(
        files.answers.glob("*-ranking.parquet"), key=lambda path: -path.stat().st_mtime
    )[_KEPT_ANSWERS:]:
        old.unlink()
        old.with_name(old.name.replace("ranking", "outlook")).unlink(missing_ok=True)
    for table, path in ((outlook, outlook_file), (listed, listed_file)):
        with atomic_path(path) as draft:
            table.to_parquet(draft)


def _plan(
    inventory: Inventory, question: forecast.Question, asked: Planning
) -> tuple[pd.DataFrame, pd.DataFrame]:
    plan = forecast.plan_repairs(
        inventory.model, inventory.inspections, question, funding_of(asked)
    )
    return plan.to_tables()


if __name__ == "__main__":
    serve(Work, do)
