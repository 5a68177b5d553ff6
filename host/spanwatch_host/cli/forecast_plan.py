"""`spanwatch forecast plan`: which structure to repair in which year."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from spanwatch_host.cli.forecast_options import (
    Columns,
    Files,
    ModelFile,
    Report,
    ScaleOption,
    Threshold,
    check_outputs,
    read,
)
from spanwatch_host.cli.output import JsonFlag, print_json, print_table, progress
from spanwatch_host.cli.site_options import HubOption, connect
from spanwatch_shared.atomic import write_atomically


def plan(
    model_file: ModelFile,
    files: Files,
    budget: Annotated[float, typer.Option(metavar="AMOUNT", help="What each year may spend.")],
    until: Annotated[int, typer.Option(metavar="YEAR", help="The last year of the plan.")],
    out: Annotated[Path, typer.Option(metavar="PLAN.csv", help="The list of works to write.")],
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
    report: Report = None,
    column: Columns = None,
    scale: ScaleOption = None,
    json: JsonFlag = False,
) -> None:
    """Choose which structure to repair in which year for a yearly budget, and compare other budgets."""
    from spanwatch_host import forecast
    from spanwatch_host.forecast.presenting.forecast_report import budgets_table, plan_page

    check_outputs(out, report, [model_file, *files], b"id,jurisdiction,year,action,")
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
        write_atomically(report, plan_page(found, funding))
    if json:
        outlook = forecast.records(found.outlook)
        print_json(
            {"holding_budget": found.holding_budget, "summary": found.summary, "outlook": outlook}
        )
        return
    if alarmed:
        print(f"Inspect first, for an open alarm: {', '.join(sorted(alarmed))}")
    print("\n".join(found.summary), end="\n\n")
    print_table(**asdict(budgets_table(found.outlook)))
    progress(f"Wrote {out}")
