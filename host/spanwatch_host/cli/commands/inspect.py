"""`spanwatch inspect`: what was understood of a file."""

from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli import own_models
from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, print_facts, print_json, print_table, progress
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.recordings import ReadOptions, Recording, open_recordings
from spanwatch_host.recordings.contents import InspectionTableError
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError

app = typer.Typer()

_MOST_PLOTTED = 20
_MOST_DETAILED = 5
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json")
_INSPECTIONS = "Inspection files"


@app.command()
@option_groups(reading=read_options)
def inspect(
    files: Annotated[
        list[Path],
        typer.Argument(help="Recordings (files, folders or globs), inspection files, or a model."),
    ],
    reading: ReadOptions,
    report: Annotated[
        Path | None, typer.Option(help="An HTML page to write, with a recording's plots.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=HEADING",
            help="Name a column that is not recognised.",
            rich_help_panel=_INSPECTIONS,
        ),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(metavar="WORST:BEST", help="The rating scale.", rich_help_panel=_INSPECTIONS),
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="Describe every recording, and not only sum many up.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what was understood of recordings, inspection files, a bundle, a Keras model or a forecast model."""
    file = files[0]
    suffix = files[0].suffix.lower()
    if len(files) > 1 and (
        model := next((path for path in files if path.suffix.lower() in (".swm", ".swf")), None)
    ):
        raise InputError(f"{model} is a model. Inspect it by itself.")
    is_keras = len(files) == 1 and own_models.holds_keras_model(file)
    if suffix not in (".swm", ".swf") and not is_keras and not column and not scale:
        passed_over: dict[Path, str] = {}
        try:
            recordings = open_recordings(files, reading, passed_over=passed_over.__setitem__)
        except InputError as error:
            # The forecast's reader is asked only now, as it takes pandas, which would double the time for a recording.
            if not (isinstance(error, InspectionTableError) and len(files) == 1) and not all(
                map(_holds_inspections, files)
            ):
                raise
        else:
            _recordings(recordings, passed_over, report, each, as_json)
            return
    if report:
        raise InputError(f"--report plots a recording, and {file} is none. Leave it out.")
    if suffix == ".swm":
        _bundle(file, as_json)
    elif is_keras:
        own_models.describe(file, as_json)
    elif suffix == ".swf":
        _forecast_model(file, as_json)
    else:
        _inspections(files, column or [], scale, as_json)


def _holds_inspections(place: Path) -> bool:
    files = sorted(place.iterdir()) if place.is_dir() else [place]
    file = next((each for each in files if each.suffix.lower() in _TABLES and each.is_file()), None)
    if file is None:
        return False
    from spanwatch_host.forecast import is_inspection_file

    return is_inspection_file(file)


def _bundle(file: Path, as_json: bool) -> None:
    from spanwatch_host.building.summary import in_words, summarise
    from spanwatch_shared.bundle import load_bundle

    figures = summarise(load_bundle(file))
    if as_json:
        print_json({"kind": "bundle", **figures})
    else:
        print_facts(in_words(figures))


def _forecast_model(file: Path, as_json: bool) -> None:
    from spanwatch_host.forecast import load_model

    model = load_model(file)
    if as_json:
        print_json(
            {"kind": "forecast model", "scale": str(model.scale), "components": model.summary()}
        )
        return
    print(f"A forecast model for ratings {model.scale}")
    print_facts(
        (
            name,
            ", ".join(
                f"{key.replace('_', ' ')}: {value}"
                for key, value in part.items()
                if value is not None
            ),
        )
        for name, part in model.summary().items()
    )


def _inspections(files: list[Path], columns: list[str], scale: str | None, as_json: bool) -> None:
    from spanwatch_host.forecast import Scale, describe_inspections
    from spanwatch_host.reading.column_mapping import parse_mapping

    figures, lines = describe_inspections(
        files, columns=parse_mapping(columns), scale=Scale.parse(scale) if scale else None
    )
    if as_json:
        print_json({"kind": "inspections", **figures})
    else:
        print("\n".join(lines))


def _recordings(
    recordings: list[Recording],
    passed_over: dict[Path, str],
    report: Path | None,
    each: bool,
    as_json: bool,
) -> None:
    from spanwatch_host.recordings import summary

    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    for reason in passed_over.values():
        progress(f"Passed over: {reason}")
    plotted = []
    listed = []
    for number, found in enumerate(map(summary.examine, recordings)):
        listed.append(figures := summary.figures(found))
        plotted += [found] if report and number < _MOST_PLOTTED else []
        if as_json or (len(recordings) > _MOST_DETAILED and not each):
            continue
        print_facts(summary.facts(figures))
        print()
        print_table(*summary.channel_table(figures))
        print()
        print_facts(summary.sketches(found))
        if len(recordings) > 1:
            print()
    if as_json:
        unread = [{"file": str(path), "reason": reason} for path, reason in passed_over.items()]
        print_json({"kind": "recordings", "recordings": listed, "passed_over": unread})
    elif len(listed) > 1:
        lines, header, rows = summary.overview(listed)
        print_table(header, rows)
        print()
        print_facts(lines)
    if report:
        from spanwatch_host.recordings.summary.inspection_report import render_report

        write_atomically(report, render_report(plotted))
        part = ""
        if len(recordings) > len(plotted):
            part = f", with the first {len(plotted)} of {len(recordings):,} recordings"
        progress(f"Wrote {report}{part}")
