"""`spanwatch forecast plan`: which structure to repair in which year."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.forecast_options import (
    Columns,
    Files,
    ModelFile,
    ScaleOption,
    Threshold,
    check_outputs,
    read,
)
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, print_json, print_table, progress
from spanwatch_host.cli.signing_options import signing_options
from spanwatch_host.cli.site_options import HubOption, connect
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError


@option_groups(signing=signing_options)
def plan(
    model_file: ModelFile,
    files: Files,
    budget: Annotated[float, typer.Option(metavar="AMOUNT", help="What each year may spend.")],
    until: Annotated[int, typer.Option(metavar="YEAR", help="The last year of the plan.")],
    out: Annotated[Path, typer.Option(metavar="PLAN.csv", help="The list of works to write.")],
    signing: Signing,
    objective: Annotated[
        Literal["area", "traffic"],
        typer.Option(help="The least poor deck area, or traffic on poor structures."),
    ] = "area",
    cost_poor: Annotated[
        float | None, typer.Option(help="To repair 1 m² that is poor: by default 2000.")
    ] = None,
    cost_fair: Annotated[
        float | None, typer.Option(help="The same before it is poor: by default 1000.")
    ] = None,
    start: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The first year: by default next year.")
    ] = None,
    repair_to: Annotated[
        float | None, typer.Option(help="By default what past repairs achieved.")
    ] = None,
    threshold: Threshold = None,
    alarm: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A structure to inspect first.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(help="Take the open alarms from this site's hub.")
    ] = None,
    hub: HubOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a document to sign.")
    ] = None,
    workbook: Annotated[
        Path | None, typer.Option(metavar="FILE.xlsx", help="Also write an Excel workbook.")
    ] = None,
    column: Columns = None,
    scale: ScaleOption = None,
    json: JsonFlag = False,
) -> None:
    """Choose which structure to repair in which year for a yearly budget, and compare other budgets."""
    from spanwatch_host import forecast
    from spanwatch_host.forecast.presenting.plan_document import budgets_table, plan_document
    from spanwatch_host.forecast.presenting.plan_workbook import plan_workbook

    check_outputs(out, report, [model_file, *files], b"id,jurisdiction,year,action,")
    if workbook:
        _check_workbook(workbook, [model_file, *files], [out, report])
    costs = {
        name: cost
        for name, cost in (("cost_poor", cost_poor), ("cost_fair", cost_fair))
        if cost is not None
    }
    funding = forecast.Funding(budget, objective=objective, start=start, **costs)
    alarmed = set(alarm or [])
    if site:
        with connect(site, hub) as client:
            alarmed |= set(client.get("/api/forecast")["alarmed"])
    model = forecast.load_model(model_file)
    question = forecast.Question(until, threshold=threshold, repair_to=repair_to)
    found = forecast.plan_repairs(
        model, read(files, column, scale, model), question, funding, alarmed
    )
    forecast.write_plan(found, out)
    if report:
        write_atomically(report, plan_document(found, signing))
    if workbook:
        write_atomically(workbook, plan_workbook(found, signing))
    if json:
        print_json(
            {
                "holding_budget": found.holding_budget,
                "summary": found.summary,
                "outlook": forecast.records(found.outlook),
                "yearly": forecast.records(found.yearly()),
            }
        )
        return
    if alarmed:
        print(f"Inspect first, for an open alarm: {', '.join(sorted(alarmed))}")
    print("\n".join(found.summary), end="\n\n")
    print_table(**asdict(budgets_table(found.outlook)))
    progress(f"Wrote {', '.join(str(path) for path in (out, report, workbook) if path)}")


def _check_workbook(workbook: Path, inputs: list[Path], outputs: list[Path | None]) -> None:
    """Refuse to replace any workbook but an earlier plan: owners keep their inspections in workbooks too."""
    from spanwatch_host.reporting.workbooks import is_own_workbook

    if not is_own_workbook(workbook):
        check_output(workbook, [".xlsx"], inputs, begins=b"(?!)")
    if workbook.resolve() in [path.resolve() for path in outputs if path]:
        raise InputError(f"{workbook} is named for two outputs. Give each its own file.")
