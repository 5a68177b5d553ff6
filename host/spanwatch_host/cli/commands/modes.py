"""`spanwatch modes`: a structure's modes, and how they have changed."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from spanwatch_host.cli.cable_options import cable_options
from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, print_facts, print_json, print_table, progress
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.cli.signing_options import signing_options
from spanwatch_host.modal.cable_options import Cable
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.reporting.signing import Signing
from spanwatch_shared.spreadsheet import printable

app = typer.Typer()


class _ManyAgainst(TyperCommand):
    """Click gives an option one value, so the rest of `--against june/*.csv` would be taken for today's recordings."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            follows = words[-2:-1] == ["--against"] or "".join(words[-1:]).startswith("--against=")
            words += ["--against", word] if follows and not word.startswith("-") else [word]
        return super().parse_args(ctx, words)


@app.command(cls=_ManyAgainst)
@option_groups(reading=read_options, cable=cable_options, signing=signing_options)
def modes(
    recordings: Annotated[
        list[Path], typer.Argument(help="Files, folders or globs, with the same sensors.")
    ],
    reading: ReadOptions,
    cable: Cable | None,
    signing: Signing,
    against: Annotated[
        list[Path] | None,
        typer.Option(metavar="HEALTHY...", help="Recordings of the healthy structure."),
    ] = None,
    positions: Annotated[
        str | None,
        typer.Option(
            help="Metres along the structure for each channel, as in 5,10,15, or a table."
        ),
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(help="A .csv, .uff or .unv file to write. Repeat it for more."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="An HTML report to write, to print and sign.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Identify frequencies, damping, shapes and a cable's tension. With --against, also the changes and the likely place."""
    from spanwatch_host.modal import export, sentences
    from spanwatch_host.modal.analysis import analyse_modes

    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    present = open_recordings(recordings, reading)
    healthy = open_recordings(against, replace(reading, since=None, until=None)) if against else []
    for path in out or ():
        check_output(
            path, export.TABLES, [each.name for each in (*present, *healthy)], begins=export.BEGINS
        )
    analysis = analyse_modes(present, healthy, _metres(positions) if positions else None, cable)
    for path in filter(None, [*(out or ()), report]):
        export.write_modes(analysis, path, signing)
        progress(f"Wrote {path}")
    if as_json:
        print_json(analysis.figures)
        return
    print_table(*sentences.mode_table(analysis))
    print()
    if len(analysis.channels) > 1:
        print_table(*sentences.shape_table(analysis))
        print()
    print_facts((name, printable(text)) for name, text in sentences.findings(analysis))


def _metres(text: str) -> list[float] | Path:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        return Path(text)
