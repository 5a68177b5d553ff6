"""Using a model: score and evaluate, and the same for a table of frequencies."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

import spanwatch
from spanwatch_host.cli import own_models
from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.model_options import FrostOption
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import (
    JsonFlag,
    SeedOption,
    print_facts,
    print_json,
    print_table,
    progress,
)
from spanwatch_host.cli.reading_options import RecordingsArgument, read_options
from spanwatch_host.evaluation.verdicts import HEADER, SHOCK_HEADER
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.streams import for_model
from spanwatch_shared.errors import InputError
from spanwatch_shared.spreadsheet import printable

app = typer.Typer()

EngineOption = Annotated[
    Literal["auto", "litert", "onnxruntime", "numpy"],
    typer.Option(help="What runs the network; auto takes the best."),
]
BundleArgument = Annotated[Path, typer.Argument(help="A bundle (.swm).")]
ReportOption = Annotated[Path | None, typer.Option(help="A self-contained HTML report to write.")]


@app.command()
@option_groups(reading=read_options)
def score(
    model: BundleArgument,
    recordings: RecordingsArgument,
    out: Annotated[
        Path, typer.Option(help="The CSV to write, with a row for each minute of signal.")
    ],
    reading: ReadOptions,
    report: ReportOption = None,
    engine: EngineOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Score recordings minute by minute, with a verdict for each day or file, and list any shocks.

    A score of 1 is the limit for watch, and 2 for alarm.
    """
    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    loaded = spanwatch.load(model)
    signals = open_recordings(recordings, reading)
    check_output(out, inputs=[model, *(signal.name for signal in signals)], begins=b"file,end_s,")
    signals = for_model(signals, loaded.bundle, mapped=bool(reading.channels))
    verdicts = loaded.write_scores(signals, out, report=report, engine=engine, progress=progress)
    progress(f"Wrote {out} and {report}" if report else f"Wrote {out}")
    states = verdicts.states
    if as_json:
        print_json(
            {
                "reports": states.total(),
                "states": states,
                "verdicts": verdicts.records,
                "shocks": list(map(vars, verdicts.shocks)),
            }
        )
    else:
        print_facts((state, f"{count:,} min") for state, count in states.most_common())
        print()
        print_table(HEADER, verdicts.rows)
        if verdicts.shocks:
            print(f"\n{verdicts.shock_summary}")
            print_table(SHOCK_HEADER, verdicts.shock_rows)


@app.command(context_settings={"allow_extra_args": True})
@option_groups(reading=read_options)
def evaluate(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A bundle (.swm), or a Keras model.")],
    reading: ReadOptions,
    inputs: Annotated[
        Path | None,
        typer.Argument(
            help="For a Keras model: the .npy that prune takes. Its last fifth is used."
        ),
    ] = None,
    healthy: Annotated[
        list[Path] | None,
        typer.Option(
            help="Healthy recordings, or a .npy of inputs, that the model never saw. Repeat it, or quote a glob."
        ),
    ] = None,
    damaged: Annotated[
        list[Path] | None, typer.Option(help="Recordings of the damaged structure, likewise.")
    ] = None,
    anomalous: own_models.AnomalousOption = None,
    pruned: Annotated[
        list[Path] | None,
        typer.Option(help="For a Keras model: a smaller one to set beside it. May be repeated."),
    ] = None,
    seed: SeedOption = 0,
    report: ReportOption = None,
    engine: EngineOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Measure how well a model tells damaged recordings, or a Keras model anomalous inputs, from healthy ones."""
    from spanwatch_host.evaluation import metrics

    loose = [*([inputs] if inputs else []), *map(Path, context.args)]
    if own_models.holds_keras_model(model):
        from spanwatch_host.evaluation.own_model import evaluate_own, open_trial

        files = own_models.name_files(model, loose or healthy or [], healthy, damaged, anomalous)
        outputs = own_models.Outputs(files, None, report, as_json)
        is_searched = bool(pruned)
        trial = open_trial(files, np.random.default_rng(seed), progress, is_searched=is_searched)
        outputs.show(evaluate_own(trial, pruned or []))
        return
    if loose:
        raise InputError(
            f"{loose[0]} follows no option. Put quotes round a glob: --healthy 'june/*.csv'."
        )
    own_models.refuse_for_recordings(anomalous=anomalous, pruned=pruned)
    if not (healthy and damaged):
        raise InputError("Name recordings to test on, with both --healthy and --damaged.")
    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    loaded = spanwatch.load(model)
    figures = loaded.evaluate(
        healthy, damaged, report=report, engine=engine, progress=progress, **vars(reading)
    ).attrs
    if report:
        progress(f"Wrote {report}")
    if as_json:
        print_json(figures)
    else:
        print_facts(metrics.headlines(figures))
        print()
        print_table(*metrics.threshold_table(figures))


@app.command()
def frequencies(
    table: Annotated[
        Path,
        typer.Argument(help="A table of natural frequencies and temperature, a row for each time."),
    ],
    healthy: Annotated[
        Path, typer.Option(help="The same kind of table, from while the structure was healthy.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write.")],
    modes: Annotated[
        str | None, typer.Option(help="The columns of frequencies, comma-separated.")
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None,
    frost: FrostOption = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a table of natural frequencies as a node judges its modes.

    A score of 1 is the limit for watch, and 2 for alarm.
    """
    from spanwatch_host.evaluation.frequencies import write_judgement
    from spanwatch_host.evaluation.judged_tables import judge_tables, write_report

    check_output(out, inputs=[table, healthy], begins=b"row,time,score,")
    if report:
        check_output(report, [".html", ".htm"], begins=HTML)
    judged = judge_tables(table, healthy, modes, frost=frost or "auto", day_first=day_first)
    for note in judged.paired.notes:
        progress(printable(note))
    write_judgement(judged.paired.table, judged.judgement, out)
    progress(f"Wrote {out}, for {', '.join(judged.paired.table.names)}")
    if report:
        write_report(judged, report, f"Natural frequencies in {table.name}")
        progress(f"Wrote {report}")
    states = Counter(filter(None, judged.judgement.states))
    print_json(states) if as_json else print_facts(
        (state, f"{count:,} rows") for state, count in states.most_common()
    )
