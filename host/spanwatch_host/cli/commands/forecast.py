"""`spanwatch forecast`: condition forecasts from inspection records."""

from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.forecast_options import (
    Columns,
    Components,
    Files,
    ModelFile,
    Report,
    ScaleOption,
    Scenarios,
    Threshold,
    Until,
    check_outputs,
    read,
)
from spanwatch_host.cli.forecast_plan import plan
from spanwatch_host.cli.output import JsonFlag, SeedOption, print_json, print_table, progress
from spanwatch_host.reporting.wording import counted
from spanwatch_shared.atomic import write_atomically

if TYPE_CHECKING:
    from spanwatch_host.forecast import Inspections

app = typer.Typer()
group = typer.Typer(
    help="Forecast condition ratings from inspection records.", no_args_is_help=True
)
app.add_typer(group, name="forecast")


@group.command()
def fit(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="F.swf", help="The model to write.")],
    column: Columns = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    json: JsonFlag = False,
) -> None:
    """Fit a forecast model for each rated component."""
    from spanwatch_host import forecast

    check_output(out, inputs=files, begins=b'{"format":"spanwatch-forecast"')
    inspections = read(files, column, scale)
    model = forecast.fit(inspections, seed=seed)
    forecast.save_model(model, out)
    if age_based := [name for name, part in model.components.items() if part.age_based]:
        progress(
            f"Too few structures have two inspections of {', '.join(age_based)}: falling back on the paper's age-based "
            "model. Add earlier years for a forecast that learns from each bridge's history."
        )
    if json:
        print_json({"inspections": inspections.summary(), "components": model.summary()})
        return
    print_table(
        ["Component", "Method", "Ratings", "Pairs", "Years of history", "Validation RMSE"],
        (
            [name, *("–" if cell is None else cell for cell in part.values())]
            for name, part in model.summary().items()
        ),
    )
    progress(f"Wrote {out}")


@group.command()
def predict(
    model_file: ModelFile,
    files: Files,
    until: Until,
    out: Annotated[Path, typer.Option(metavar="FORECAST.csv", help="The forecast to write.")],
    scenario: Scenarios = None,
    component: Components = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="Only this structure.")] = None,
    threshold: Threshold = None,
    repair_year: Annotated[int | None, typer.Option(help="By default next year.")] = None,
    repair_to: Annotated[
        float | None, typer.Option(help="By default what past repairs achieved.")
    ] = None,
    repair_base: Annotated[
        str, typer.Option(help="Add the repair to as_before or do_nothing.")
    ] = "as_before",
    report: Report = None,
    column: Columns = None,
    scale: ScaleOption = None,
    json: JsonFlag = False,
) -> None:
    """Forecast every year after each structure's last inspection, with an 80% interval, in every scenario."""
    from spanwatch_host import forecast

    check_outputs(out, report, [model_file, *files], b"id,component,scenario,")
    model = forecast.load_model(model_file)
    inspections = read(files, column, scale, model)
    inspections = inspections.select(ids) if ids else inspections
    scenarios = _listed(scenario) or forecast.SCENARIOS
    question = forecast.Question(
        until, scenarios, _listed(component), threshold, repair_year, repair_to, repair_base
    )
    written = forecast.write_forecast(model, inspections, question, out)
    if report:
        from spanwatch_host.forecast.presenting.forecast_report import forecast_page

        write_atomically(report, forecast_page(model, inspections, question))
    if json:
        print_json(asdict(written))
        return
    print(f"Wrote {written.rows:,} rows to {out}")
    for note, rows in written.notes.items():
        print(f"  {rows:,} with the note: {note}")


@group.command()
def rank(
    model_file: ModelFile,
    files: Files,
    until: Until,
    top: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    scenario: Annotated[str, typer.Option(help="as_before, do_nothing or repair.")] = "as_before",
    only: Annotated[
        Literal["not_poor", "poor", "left_out"] | None,
        typer.Option(
            "--group", help="Only those not yet poor, already poor, or without a recent inspection."
        ),
    ] = None,
    component: Components = None,
    threshold: Threshold = None,
    column: Columns = None,
    scale: ScaleOption = None,
    json: JsonFlag = False,
) -> None:
    """List the structures that are likeliest to be poor in a year, and apart from them those that already are."""
    from spanwatch_host import forecast
    from spanwatch_host.forecast.presenting.bridge_phrases import group_title
    from spanwatch_host.forecast.presenting.forecast_report import ranking_table

    model = forecast.load_model(model_file)
    question = forecast.Question(until, [scenario], _listed(component), threshold)
    inspections = _in_service(read(files, column, scale, model))
    ranked = forecast.rank(model, inspections, question, left_out=only == "left_out")
    ranked = ranked[ranked["group"] == only] if only else ranked
    if json:
        print_json(forecast.records(ranked.head(top)))
        return
    for name, rows in ranked.groupby("group", observed=True):
        print(f"\n{group_title(str(name), until)}: {min(top, len(rows))} of {len(rows):,}")
        print_table(**asdict(ranking_table(rows.head(top), until)))


@group.command()
def outlook(
    model_file: ModelFile,
    files: Files,
    until: Until,
    scenario: Scenarios = None,
    component: Components = None,
    threshold: Threshold = None,
    column: Columns = None,
    scale: ScaleOption = None,
    json: JsonFlag = False,
) -> None:
    """Show the network's expected share of poor deck area, year by year."""
    from spanwatch_host import forecast

    model = forecast.load_model(model_file)
    question = forecast.Question(
        until, _listed(scenario) or forecast.SCENARIOS[:2], _listed(component), threshold
    )
    table = forecast.outlook(model, _in_service(read(files, column, scale, model)), question)
    if json:
        print_json(forecast.records(table))
        return
    shares = table.pivot(index="year", columns="scenario", values="poor_share")
    print_table(
        ["Year", *shares],
        ([year, *(f"{share:.1%}" for share in row)] for year, row in shares.iterrows()),
    )


group.command()(plan)


@group.command()
def backtest(
    files: Files,
    origin: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The year to forecast from.")
    ] = None,
    horizon: Annotated[
        list[int] | None, typer.Option(min=1, help="Years ahead: by default 2, 5 and 10.")
    ] = None,
    window: Annotated[
        int | None, typer.Option(min=1, help="The inspection cycle, in years.")
    ] = None,
    column: Columns = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    json: JsonFlag = False,
) -> None:
    """Forecast from a past year, and score that beside "same as last time", a Markov chain and gradient boosting."""
    from spanwatch_host.forecast.validation import backtest as trial

    inspections = read(files, column, scale)
    found = trial.backtest(
        inspections, origin=origin, horizons=horizon or trial.HORIZONS, window=window, seed=seed
    )
    if json:
        print_json(found.summary())
        return
    print(
        f"RMSE of forecasts made in {found.origin}, from inspections of the {found.window} years up to it"
    )
    print_table(
        ["Component", "Years", "Cases", *trial.METHODS, "In 80% interval"],
        (
            [score.component, f"+{score.horizon}", score.cases]
            + [f"{score.rmse[name]:.3f}" if name in score.rmse else "–" for name in trial.METHODS]
            + [f"{score.coverage:.0%}"]
            for score in found.scores
        ),
    )
    print("\n".join(found.verdict()))


@group.command()
def compare(
    files: Files,
    component: Components = None,
    rows: Annotated[
        int, typer.Option(min=50, max=20_000, help="Ratings to sample; the paper had 539.")
    ] = 539,
    activation: Annotated[str, typer.Option(help="sigmoid, sine or hardlim.")] = "sigmoid",
    neurons: Annotated[int, typer.Option(min=1, max=200, help="Hidden neurons.")] = 20,
    report: Report = None,
    column: Columns = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    json: JsonFlag = False,
) -> None:
    """Run the paper's experiment: WOA-ELM beside ELM, a back-propagation net, a decision tree and an SVM."""
    from spanwatch_host.forecast.presenting.compare_report import comparison_page, metrics_table
    from spanwatch_host.forecast.validation import compare as experiment

    if report:
        check_output(report, inputs=files, begins=HTML)
    inspections = read(files, column, scale)
    found = []
    for name in _listed(component) or experiment.comparable(inspections):
        progress(f"Comparing on {name}")
        found.append(
            experiment.compare(
                inspections, name, rows=rows, activation=activation, neurons=neurons, seed=seed
            )
        )
    if report:
        write_atomically(report, comparison_page(found))
    if json:
        print_json({each.component: each.figures() for each in found})
        return
    for each in found:
        print(
            f"\n{each.component}: {each.rows:,} ratings, mean ± standard deviation over ten splits by bridge"
        )
        print_table(**asdict(metrics_table(each)))
        best = each.sweep.sort_values("rmse").iloc[0]
        print(
            f"Factors kept: {', '.join(factor.factor for factor in each.screening if factor.kept)}"
        )
        print(f"Best plain ELM of the sweep: {best['activation']}, {best['neurons']} neurons")


@group.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The inventory to write.")],
    bridges: Annotated[int, typer.Option(help="How many.")] = 500,
    years: Annotated[int, typer.Option(help="Years of inspections, every other year.")] = 20,
    last_year: Annotated[
        int | None, typer.Option(min=2000, max=date.today().year, help="By default last year.")
    ] = None,
    scale: Annotated[str, typer.Option(metavar="WORST:BEST", help="The rating scale.")] = "0:9",
    seed: SeedOption = 0,
) -> None:
    """Write a simulated inventory of inspections, to try forecasts on."""
    from spanwatch_host import forecast

    check_output(out, begins=rb"id,year,[^\n]*\nSIM-")
    inspections = forecast.simulate_inspections(
        bridges, years=years, last_year=last_year, scale=forecast.Scale.parse(scale), seed=seed
    )
    forecast.write_inspections(inspections, out)
    print(
        f"Wrote {counted(len(inspections), 'simulated inspection')} of {counted(inspections.structures, 'bridge')} to {out}"
    )


def _in_service(inspections: "Inspections") -> "Inspections":
    if gone := inspections.overdue.sum():
        progress(
            f"Left out {counted(gone, 'structure')} whose inspections stopped long before the others'. "
            "`forecast rank --group left_out` lists them."
        )
    return inspections


def _listed(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or [] for name in option.split(",")]
