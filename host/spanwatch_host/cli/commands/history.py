"""`spanwatch history`: each mode of a structure, period by period, over an archive."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_host.cli.cable_options import cable_options
from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import print_table, progress
from spanwatch_host.cli.reading_options import RecordingsArgument, read_options
from spanwatch_host.modal.cable_options import Cable
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.spreadsheet import printable

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


@app.command()
@option_groups(reading=read_options, cable=cable_options)
def history(
    recordings: RecordingsArgument,
    reading: ReadOptions,
    cable: Cable | None,
    out: Annotated[Path, typer.Option(help="The CSV table to write.", show_default=False)],
    every: Annotated[
        float, typer.Option(metavar="MINUTES", help="The length of a period, which gives one row.")
    ] = 60,
    report: Annotated[
        Path | None, typer.Option(help="A self-contained HTML report to write.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Local processes. By default, one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A Dask scheduler whose workers see the same paths."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(help="The folder in which finished work is kept. By default, that of --out."),
    ] = None,
) -> None:
    """Follow each mode's frequency, damping and shape through an archive. A second run does only the new files."""
    from spanwatch_host.history.archive import HistoryPlan
    from spanwatch_host.history.table import BEGINS, history_of_files, write_history
    from spanwatch_host.history.tension import with_tension
    from spanwatch_host.running.runner import Workers

    check_output(out, [".csv"], begins=BEGINS)
    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    plan = HistoryPlan(
        every_minutes=every,
        reading=reading,
        workers=Workers(count=workers, scheduler=scheduler),
        cache=(cache or out.parent) / f".{out.name}.cache",
        leave_out=(out, report) if report else (out,),
    )
    made = with_tension(history_of_files(recordings, plan, progress), cable)
    for note in made.notes:
        progress(printable(note))
    write_history(made.table, out)
    count = len(made.table)
    progress(f"Wrote {out}: {count:,} periods, of which {count - made.reused:,} are new.")
    if report:
        from spanwatch_host.evaluation.frequency_report import write_history_report

        write_history_report(made.table, report, f"The modes in {out.name}")
        progress(f"Wrote {report}")
    _print_modes(made.table)
    if cable and (known := made.table.dropna(subset="tension_kn")).size:
        kn = known["tension_kn"]
        latest = f"{kn.iloc[-1]:,.5g} ± {known['tension_std_kn'].iloc[-1]:,.3g} kN"
        print(f"\nTension: {kn.min():,.5g} to {kn.max():,.5g} kN, and last {latest}.")


def _print_modes(table: "pd.DataFrame") -> None:
    rows = []
    for name in table.filter(regex=r"^mode\d+_hz$"):
        mode = str(name).removesuffix("_hz")
        hertz = table[name]
        rows.append(
            [
                mode.removeprefix("mode"),
                f"{hertz.median():.4g}",
                f"{hertz.min():.4g} to {hertz.max():.4g}",
                f"{table[f'{mode}_damping'].median():.1%}",
                f"{hertz.notna().mean():.0%}",
            ]
        )
    print_table(["Mode", "Median (Hz)", "Range (Hz)", "Damping", "Periods"], rows)
