"""Hands forecast work to its process, a fit and one other at a time, and keeps what has been loaded and answered."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from spanwatch_host.hub.services.forecasts.imports import (
    READER,
    ImportRecord,
    ImportRequest,
    ImportStore,
)
from spanwatch_host.hub.services.forecasts.jobs import (
    Asked,
    Files,
    Fit,
    ForecastOverview,
    Import,
    Planning,
    Request,
    Work,
)
from spanwatch_host.hub.services.jobs.records import JobKind
from spanwatch_host.hub.services.jobs.runner import Jobs
from spanwatch_host.running.progress import Progress
from spanwatch_shared.errors import InputError, SpanwatchError

if TYPE_CHECKING:
    import pandas as pd

    from spanwatch_host.hub.services.forecasts.inventory import Inventory

_PATIENCE_S = 20
_MOST_RANKED_HERE = 20_000
"""So many structures are ranked in less time than another process takes to start."""

log = logging.getLogger(__name__)


class ForecastService:
    def __init__(self, folder: Path, jobs: Jobs) -> None:
        self.files = Files(folder)
        self.imports = ImportStore(self.files)
        self._jobs = jobs
        self._changing = threading.Lock()
        self._busy = threading.Lock()
        self._loading = threading.Lock()
        self._loaded: tuple[str, Inventory] | None = None
        self._fit_kind = JobKind("forecast fit", Fit, self._fit, has_own_page=True)
        jobs.register(self._fit_kind)

    @property
    def ready(self) -> bool:
        return self.files.model.exists() and self.files.inspections.exists()

    def status(self) -> dict[str, Any]:
        fit = self._jobs.latest(self._fit_kind.name)
        return {
            "imported": self.imports.changed(),
            "fitted": self.files.model.stat().st_mtime if self.ready else None,
            "fitting": fit is not None and not fit.has_ended,
            "error": fit.error if fit else "",
        }

    def take_import(self, request: ImportRequest) -> dict[str, Any]:
        """Says what was read. Unless it is a preview, a fit follows."""
        with self._turn():
            records = self.imports.records()
            others = [record for record in records if record.id != request.id]
            earlier = [] if request.replace else others
            removed = others if request.replace else []
            if not request.preview:
                if records[:-1] == earlier and records and _repeats(request, records[-1]):
                    self.imports.discard(request.uploads)
                    account = [*records[-1].account, "These files were already imported."]
                    return {"id": request.id, "account": account}
                if request.confirms not in (None, request.confirmation(records)):
                    raise InputError(
                        "This is not the import that was previewed, or the hub's imports have changed since. "
                        "Nothing was imported. Preview it again."
                    )
            paths = self.imports.uploaded(request.uploads)
            reading = Import(
                id=request.id,
                files=list(map(str, paths)),
                columns=request.columns or {},
                scale=request.scale,
                earlier=[record.id for record in earlier],
                preview=request.preview,
                match=request.match,
                replaced=[record.id for record in removed],
            )
            found = self._in_own_process(reading)
            found |= {"id": request.id, "removes": list(map(str, removed))}
            if request.preview:
                matching = replace(request, match=found.get("matched"))
                return found | {"confirms": matching.confirmation(records)}
            names = [path.name for path in paths]
            record = ImportRecord(
                request.id, time.time(), names, found["account"], found["matched"], READER
            )
            self._change_imports([*earlier, record], request.seed)
            self.imports.discard(request.uploads)
            return found

    def remove_import(self, import_id: str) -> None:
        with self._turn():
            records = self.imports.records()
            if import_id not in (record.id for record in records):
                raise InputError(
                    f"The hub has no import {import_id!r}. `spanwatch inspections list` shows them."
                )
            self._change_imports([record for record in records if record.id != import_id], 0)

    def start_fit(self, seed: int) -> None:
        """The old forecast answers until the new one is there. A fit that is running ends first."""
        with self._turn():
            if not (records := self.imports.records()):
                raise InputError("The hub has no inspections to fit on. Import some first.")
            self._change_imports(records, seed)

    def start(self) -> None:
        """Take over a fit that an earlier release left unfinished, and load what the first visitor will need."""
        if self.files.due_fit.exists():
            due = msgspec.json.decode(self.files.due_fit.read_bytes())
            self._change_imports(self.imports.records(), due["seed"])
            self.files.due_fit.unlink()
        if not self.status()["fitting"]:
            threading.Thread(target=self._warm_up, daemon=True).start()

    def inventory(self) -> "Inventory":
        if not self.ready:
            raise InputError(self._why_not_ready())
        from spanwatch_host.hub.services.forecasts import views
        from spanwatch_host.hub.services.forecasts.inventory import Inventory

        with self._loading:
            edition = self.files.edition()
            if self._loaded is None or self._loaded[0] != edition:
                views.bridge.cache_clear()
                self._loaded = (edition, Inventory.load(self.files))
            return self._loaded[1]

    def tables(self, question: Asked) -> "tuple[pd.DataFrame, pd.DataFrame]":
        """The ranked list or a plan's works, and the outlook."""
        ranking, outlook = self._answered(question)
        return _table(ranking), _table(outlook)

    def outlook_json(self, question: ForecastOverview) -> str:
        """The outlook as a Plotly figure."""
        return _outlook_json(self._answered(question)[1])

    def _why_not_ready(self) -> str:
        status = self.status()
        if status["fitting"]:
            return "The hub is fitting its forecast. Ask again when that has ended."
        if status["error"]:
            return f"The last fit failed: {status['error']}"
        return "The hub has no forecast yet. Run `spanwatch inspections import FILE --site SITE`."

    def _warm_up(self) -> None:
        """So that the first visitor does not wait for pandas and Plotly to load."""
        if self.ready:
            from spanwatch_host.forecast import Question
            from spanwatch_host.hub.services.forecasts import views

            try:
                (ranking, _) = self.tables(ForecastOverview())
                inventory = self.inventory()
                self.outlook_json(ForecastOverview())
                first = ranking.iloc[0]
                worst = views.bridge(
                    inventory, first["id"], first["jurisdiction"], Question(inventory.usual_until)
                )
                worst.figure_json(worst.components[0])
            except SpanwatchError as error:
                log.warning("Forecasts are not ready: %s", error)

    def _dated(self, question: Asked) -> Asked:
        return msgspec.structs.replace(
            question, until=question.until or self.inventory().usual_until
        )

    def _answered(self, question: Asked) -> tuple[Path, Path]:
        self.inventory()
        while not (paths := self.files.answer(self._dated(question)))[0].exists():
            with self._turn():
                if (
                    isinstance(question, Planning)
                    or self.inventory().inspections.structures > _MOST_RANKED_HERE
                ):
                    self._in_own_process(question)
                else:
                    from spanwatch_host.hub.services.forecasts import worker

                    worker.answer(self.files, self.inventory(), question)
        return paths

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._busy.acquire(timeout=_PATIENCE_S):
            raise SpanwatchError(
                "The hub is busy with another import, ranking or plan. Try again when that has ended."
            )
        try:
            yield
        finally:
            self._busy.release()

    def _change_imports(self, records: list[ImportRecord], seed: int) -> None:
        with self._changing:
            # The job is stored first, so that no crash leaves imports that were never fitted.
            self._jobs.submit(self._fit_kind, "", Fit([record.id for record in records], seed))
            if records != self.imports.records():
                self.imports.keep(records)

    def _fit(self, asked: Fit, _progress: Progress) -> None:
        with self._changing:
            kept = [record.id for record in self.imports.records()]
        self._in_own_process(Fit(kept, asked.seed))
        self._warm_up()

    def _in_own_process(self, request: Request) -> dict[str, Any]:
        answer: dict[str, Any] = self._jobs.processes.run(
            f"{__package__}.worker", Work(str(self.files.folder), request)
        )
        return answer


def _repeats(request: ImportRequest, record: ImportRecord) -> bool:
    """Tell whether the request would only store again what the record stands for."""
    is_read_alike = record.reader == READER and request.match in (None, record.matched)
    return record.id == request.id and is_read_alike


@lru_cache(maxsize=8)
def _table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_parquet(path)


@lru_cache(maxsize=8)
def _outlook_json(path: Path) -> str:
    from spanwatch_host.forecast.presenting.plots import outlook_figure
    from spanwatch_host.hub.services.forecasts.views import as_json, dashed

    return as_json(dashed(outlook_figure(_table(path))))
