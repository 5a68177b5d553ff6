"""What the forecast's commands share: their options, and reading the inspections that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.output import progress
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.forecast import ForecastModel, Inspections

Files = Annotated[
    list[Path],
    typer.Argument(metavar="INSPECTIONS...", help="CSV or Excel files, folders or globs."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="F.swf", help="A model from `forecast fit`.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="FIELD=HEADING", help="Name a column that is not recognised."),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        metavar="WORST:BEST", help="The rating scale, such as 0:9, 5:1, D:A or poor:fair:good."
    ),
]
Until = Annotated[int, typer.Option(metavar="YEAR", help="The last year to forecast.")]
Components = Annotated[
    list[str] | None,
    typer.Option("--component", help="overall, deck, superstructure, substructure or culvert."),
]
Scenarios = Annotated[
    list[str] | None, typer.Option("--scenario", help="as_before, do_nothing or repair.")
]
Threshold = Annotated[
    float | None,
    typer.Option(
        help="This rating or worse is poor: by default 4 of 9, 60 of 100. The best grade is 1."
    ),
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")
]


def read(
    files: list[Path],
    columns: list[str] | None,
    scale: str | None,
    model: "ForecastModel | None" = None,
) -> "Inspections":
    from spanwatch_host.forecast import Scale, read_inspections
    from spanwatch_host.reading.column_mapping import parse_mapping

    inspections = read_inspections(
        files,
        columns=parse_mapping(columns or []),
        scale=Scale.parse(scale) if scale else None,
        remembered_scale=model.scale if model else None,
        remembered=model.columns if model else None,
    )
    progress("\n".join(inspections.account()))
    return inspections


def check_outputs(out: Path, report: Path | None, inputs: list[Path], begins: bytes) -> None:
    check_output(out, inputs=inputs, begins=begins)
    if report:
        check_output(report, inputs=inputs, begins=HTML)
        if report.resolve() == out.resolve():
            raise InputError(f"--out and --report are both {out}. Give each its own file.")
