"""Running a study: base models first, then every cell, each kept as it finishes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spanwatch_host.reporting.csv_files import write_records
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.runner import Failure, Runner, Workers
from spanwatch_host.workbench.ledger import Ledger, digest, stamp
from spanwatch_host.workbench.studies.design import Base, Cell, Study
from spanwatch_host.workbench.studies.experiments import run_cell, source_of, train_base
from spanwatch_host.workbench.studies.study_report import render_report
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle import MAX_BUNDLE_BYTES
from spanwatch_shared.bundle.archive import pack, unpack
from spanwatch_shared.bundle.network import KerasNetwork, Network
from spanwatch_shared.errors import InputError, SpanwatchError

_KIND = "spanwatch-network"
_VERSION = 2


@dataclass(frozen=True)
class _BaseFile:
    network: Network | KerasNetwork


@dataclass(frozen=True)
class Results:
    rows: list[dict[str, Any]]
    """As in the CSV."""
    failures: dict[str, str]
    jobs_run: int


def run_study(
    study: Study,
    data: Path,
    out: Path,
    workers: Workers,
    seed: int = 0,
    progress: Progress = silent,
) -> Results:
    """Write `results.csv` and `report.html` into `out`, doing only the work that is not already there."""
    sources = {span: source_of(study, span, data, seed) for span in study.spans}
    cells = dict.fromkeys(cell for grid in study.grids for cell in study.cells(grid))
    training = study.training, (own := study.training.file) and stamp([own])
    keys: dict[Base | Cell, str] = {
        base: digest(sources[base.span], training, base) for base in study.bases
    }
    for cell in cells:
        keys[cell] = digest(
            keys[cell.base],
            cell,
            cell.method == "ga" and study.evolution,
            cell.fine_tune and study.fine_tuning,
        )
    ledger = Ledger(out)
    tasks = {key: task for task, key in keys.items()}
    files = {base: ledger.folder / f"{keys[base]}.network" for base in study.bases}
    missing = {task for task, key in keys.items() if ledger.get(key) is None}
    missing |= {base for base, file in files.items() if not file.exists()}
    progress(f"{len(keys) - len(missing)} of {len(keys)} experiments are already done")
    failures: dict[str, Failure] = {}

    with closing(Runner(workers, len(missing))) as runner:

        def finished(jobs: Mapping[str, Callable[[], Any]]) -> Iterator[tuple[str, Any]]:
            for count, (key, result) in enumerate(runner.run(jobs), 1):
                if isinstance(result, Failure):
                    failures[_name(tasks[key])] = result
                else:
                    yield key, result
                outcome = ": failed" if isinstance(result, Failure) else ""
                progress(f"  {count}/{len(jobs)} {_name(tasks[key])}{outcome}")

        bases = [base for base in study.bases if base in missing]
        for key, (network, figures) in finished(
            {keys[base]: partial(train_base, study, sources[base.span], base) for base in bases}
        ):
            write_atomically(
                ledger.folder / f"{key}.network", pack(_BaseFile(network), _KIND, _VERSION)
            )
            ledger.put(key, figures)
        for name, failure in failures.items():
            raise (InputError if failure.bad_input else SpanwatchError)(f"{name}: {failure.reason}")
        networks = {
            base: unpack(
                file.read_bytes(), _BaseFile, _KIND, _VERSION, 2 * MAX_BUNDLE_BYTES, str(file)
            ).network
            for base, file in files.items()
        }
        for key, figures in finished(
            {
                keys[cell]: partial(
                    run_cell, study, sources[cell.base.span], cell, networks[cell.base]
                )
                for cell in sorted(cells, key=lambda cell: cell.base.span)
                if cell in missing
            }
        ):
            ledger.put(key, figures)

    done = {task: figures for task, key in keys.items() if (figures := ledger.get(key))}
    rows = list(_rows(study, done))
    reasons = {name: failure.reason for name, failure in failures.items()}
    write_records(out / "results.csv", rows)
    write_atomically(out / "report.html", render_report(study, rows, done, reasons))
    return Results(rows, reasons, len(missing))


def _rows(study: Study, done: Mapping[Base | Cell, Any]) -> Iterator[dict[str, Any]]:
    listed: list[tuple[str | None, Base | Cell]] = [(None, base) for base in study.bases]
    listed += [
        (grid.name, cell) for grid in study.grids for cell in study.cells(grid) if cell in done
    ]
    for grid, task in listed:
        base = task if isinstance(task, Base) else task.base
        choices = {
            name: getattr(task, name, None) for name in ("method", "layer", "proportion", "seed")
        }
        labels = {"grid": grid, "span": base.span, "model": base.name, **choices}
        yield from (
            {**labels, "stage": stage, **figures} for stage, figures in done[task]["stages"].items()
        )


def _name(task: Base | Cell) -> str:
    if isinstance(task, Base):
        return f"{task.name} on {task.span}"
    return (
        f"{_name(task.base)}, {task.method}, {task.layer} at {task.proportion:g}, seed {task.seed}"
    )
