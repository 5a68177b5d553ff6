"""The workbench: study, tune, compare, front and fleet build."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.cli import model_options as groups
from spanwatch_host.cli import own_models
from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.model_options import BUILD_GROUPS, Decision
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, SeedOption, print_json, print_table, progress
from spanwatch_host.cli.reading_options import RecordingsArgument, read_options
from spanwatch_host.cli.site_options import HubOption, site_at
from spanwatch_host.networks.pruning import Evolution, Pruning
from spanwatch_host.networks.training.fit import Training
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.reporting.csv_files import write_records
from spanwatch_host.running.runner import Workers
from spanwatch_host.workbench.ledger import shape_name, shown
from spanwatch_shared.errors import InputError, SpanwatchError

app = typer.Typer()
fleet_commands = typer.Typer(help="Work on all of a fleet's models at once.", no_args_is_help=True)
app.add_typer(fleet_commands, name="fleet")


def worker_options(
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes; by default one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(help="A Dask scheduler, whose workers see the recordings at the same paths."),
    ] = None,
) -> Workers:
    return Workers(count=workers, scheduler=scheduler)


@app.command()
@option_groups(workers=worker_options)
def study(
    workers: Workers,
    design: Annotated[
        str | None, typer.Argument(help="A TOML file or a shipped study; leave out to list.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The folder that the study's files are under.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for results.csv and report.html.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Run a grid of experiments. Run it again to go on after an interruption."""
    from spanwatch_host.workbench.studies.design import find_study, load_study, shipped_names

    if design is None:
        listed = [
            {"study": name, "title": load_study(name).title, "file": find_study(name)}
            for name in shipped_names()
        ]
        _print(listed, as_json)
        return
    loaded = load_study(design)
    if out is None:
        raise InputError("Name a folder for the results with --out.")
    from spanwatch_host.workbench.studies.running import run_study

    results = run_study(loaded, data or Path(design).parent, out, workers, seed, progress)
    progress(f"Wrote {out / 'results.csv'} and {out / 'report.html'}")
    columns = ("model", "span", "loss", "mebibytes", "f1", "auc")
    bases = [
        {name: row[name] for name in columns} for row in results.rows if row["stage"] == "base"
    ]
    _print(results.rows if as_json else bases, as_json)
    for name, reason in results.failures.items():
        raise SpanwatchError(
            f"{len(results.failures)} experiments failed; the report lists them. {name}: {reason}"
        )


@app.command()
@option_groups(**BUILD_GROUPS)
def tune(
    healthy: RecordingsArgument,
    out: Annotated[
        Path, typer.Option(help="The TOML file to write, for --tuned in train and build.")
    ],
    reading: ReadOptions,
    choice: FeatureChoice,
    training: Training,
    trials: Annotated[
        int, typer.Option(min=1, max=10_000, help="Shapes to try; --hidden is the first.")
    ] = 20,
    decision: Decision = Plan.decision_s,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Search for the network's depth, widths and latent size, on healthy recordings alone."""
    from spanwatch_host.building.preparation import prepare
    from spanwatch_host.workbench import tuning

    check_output(out, [".toml"])
    plan = Plan(features=choice, decision_s=decision)
    rng = np.random.default_rng(seed)
    tried = tuning.tune(
        prepare(open_recordings(healthy, reading), plan, rng, progress).rows,
        training,
        trials,
        rng,
        progress,
    )
    tuning.save_tuned(tuning.Tuned(hidden=tried[0].hidden, activation=training.activation), out)
    progress(f"Chose {shape_name(tried[0].hidden)}. Use it with: spanwatch build --tuned {out}")
    _print(
        [
            {**vars(each), "hidden": shape_name(each.hidden), "chosen": each is tried[0]}
            for each in tried
        ],
        as_json,
    )


@app.command()
@option_groups(**BUILD_GROUPS, pruning=groups.pruning_options)
def compare(
    baseline: Annotated[
        list[Path],
        typer.Argument(
            help="Healthy recordings to train on; or a Keras model, then a .npy of its inputs.",
            show_default=False,
        ),
    ],
    reading: ReadOptions,
    choice: FeatureChoice,
    training: Training,
    pruning: Pruning,
    healthy: Annotated[
        list[Path] | None,
        typer.Option(help="Other healthy recordings, to test on. May be repeated."),
    ] = None,
    damaged: Annotated[
        list[Path] | None,
        typer.Option(help="Recordings of the damaged structure. May be repeated."),
    ] = None,
    anomalous: own_models.AnomalousOption = None,
    report: own_models.ReportOption = None,
    out: Annotated[Path | None, typer.Option(help="A CSV to write.")] = None,
    methods: Annotated[
        str | None, typer.Option(help="Comma-separated, such as ga,l1,pca; by default all.")
    ] = None,
    paper_generations: Annotated[
        int, typer.Option(min=1, help="For each layer, in the paper's search.")
    ] = 1200,
    decision: Decision = Plan.decision_s,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Set the ways of pruning side by side at one --size, with PCA and Mahalanobis detectors as controls."""
    from spanwatch_host.workbench import comparison
    from spanwatch_host.workbench.methods import verdicts

    if pruning.layer or pruning.max_bytes:
        raise InputError(
            "compare cuts every method to one --size. Leave out --layer and --max-bytes."
        )
    names = [name.strip() for name in methods.split(",")] if methods else None
    rng = np.random.default_rng(seed)
    if own_models.holds_keras_model(baseline[0]):
        from spanwatch_host.evaluation.own_model import open_trial
        from spanwatch_host.workbench.own_models import compare_own

        if (choice, training) != (FeatureChoice(), Training()):
            raise InputError(
                f"{baseline[0]} is compared as it is. Leave out the options for features and training."
            )
        files = own_models.name_files(baseline[0], baseline[1:], healthy, damaged, anomalous)
        outputs = own_models.Outputs(files, out, report, as_json)
        trial = open_trial(files, rng, progress)
        outputs.show(compare_own(trial, pruning, rng, names, paper_generations, progress))
        return
    own_models.refuse_for_recordings(anomalous=anomalous, report=report)
    if not (healthy and damaged):
        raise InputError("Name recordings to test on, with both --healthy and --damaged.")
    sets = [open_recordings(places, reading) for places in (baseline, healthy, damaged)]
    if out:
        check_output(
            out,
            [".csv"],
            [recording.name for each in sets for recording in each],
            begins=b"method,",
        )
    rows = comparison.compare(
        sets[0],
        sets[1],
        sets[2],
        Plan(features=choice, decision_s=decision, training=training, pruning=pruning),
        rng,
        methods=names,
        paper_generations=paper_generations,
        progress=progress,
    )
    if out:
        write_records(out, rows)
    if as_json:
        print_json({"methods": rows, "verdicts": verdicts(rows)})
    else:
        _print(rows, as_json=False)
        print("", *verdicts(rows), sep="\n")


@app.command()
@option_groups(reading=read_options)
def front(
    model: Annotated[
        Path, typer.Argument(help="A bundle (.swm), as train writes one, or a Keras model.")
    ],
    healthy: Annotated[
        list[Path],
        typer.Argument(help="Healthy recordings or, for a Keras model, a .npy of its inputs."),
    ],
    reading: ReadOptions,
    anomalous: own_models.AnomalousOption = None,
    report: own_models.ReportOption = None,
    out: Annotated[Path | None, typer.Option(help="A CSV to write.")] = None,
    generations: Annotated[
        int | None, typer.Option(min=1, help="Of NSGA-II.", show_default="25")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show what pruning reaches at each size, before fine-tuning: the loss and, for a Keras model, the AUC."""
    from spanwatch_host.building.preparation import prepare_like
    from spanwatch_host.networks.export import to_tflite
    from spanwatch_host.networks.pruning.front import find_front
    from spanwatch_host.networks.stored import from_stored
    from spanwatch_host.recordings.streams import for_model
    from spanwatch_shared.bundle import load_bundle

    rng = np.random.default_rng(seed)
    evolution = Evolution(generations=generations)
    if own_models.holds_keras_model(model):
        from spanwatch_host.evaluation.own_model import open_trial
        from spanwatch_host.workbench.own_models import front_of_own

        files = own_models.name_files(model, healthy, anomalous=anomalous)
        outputs = own_models.Outputs(files, out, report, as_json)
        outputs.show(front_of_own(open_trial(files, rng, progress), evolution, rng, progress))
        return
    own_models.refuse_for_recordings(anomalous=anomalous, report=report)
    bundle = load_bundle(model)
    recordings = for_model(open_recordings(healthy, reading), bundle, mapped=bool(reading.channels))
    if out:
        check_output(out, [".csv"], [recording.name for recording in recordings], begins=b"widths,")
    inputs = prepare_like(recordings, bundle, rng, progress).rows
    rows = [
        {
            "widths": shape_name(point.network.widths[1:-1]),
            "parameters": point.network.parameter_count,
            "size": point.network.parameter_count / bundle.network.parameter_count,
            "tflite_bytes": len(to_tflite(point.network, int8=True)),
            "loss": point.loss,
            "method": point.method,
        }
        for point in find_front(from_stored(bundle.network), inputs, evolution, rng, progress)
    ]
    if out:
        write_records(out, rows)
    _print(rows, as_json)


@fleet_commands.command("build")
@option_groups(**BUILD_GROUPS, pruning=groups.pruning_options, workers=worker_options)
def build_fleet(
    out: Annotated[Path, typer.Option(help="A folder for NODE.swm and fleet.csv.")],
    reading: ReadOptions,
    choice: FeatureChoice,
    training: Training,
    pruning: Pruning,
    workers: Workers,
    folder: Annotated[
        Path | None, typer.Argument(help="Holds a folder of recordings for each node, by name.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(help="Or: a site's folder, to use what its hub holds.")
    ] = None,
    hub: HubOption = None,
    node: Annotated[
        list[str] | None, typer.Option(help="Only these nodes. May be repeated.")
    ] = None,
    decision: Decision = Plan.decision_s,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Build a model for each node. A rerun builds only those that are missing or out of date."""
    from spanwatch_host.workbench import fleet
    from spanwatch_host.workbench.sources import at_hub, in_folders

    if site and not folder:
        sources = at_hub(site_at(site), hub)
    elif folder and not (site or hub):
        sources = in_folders(folder, out)
    else:
        raise InputError("Give either a folder that holds one for each node, or --site.")
    if wanted := {name.strip() for group in node or () for name in group.split(",")}:
        if unknown := wanted - {source.node for source in sources}:
            raise InputError(f"There are no recordings of a node {min(unknown)!r}.")
        sources = [source for source in sources if source.node in wanted]
    plan = Plan(features=choice, decision_s=decision, training=training, pruning=pruning)
    rows = fleet.build_fleet(sources, out, reading, plan, workers, seed, progress)
    columns = ("node", "status", "model_id", "minutes", "tflite_bytes", "note")
    _print(rows if as_json else [{name: row[name] for name in columns} for row in rows], as_json)
    if failed := sum(row["status"] == "failed" for row in rows):
        raise SpanwatchError(
            f"{failed} of {len(rows)} nodes failed; {out / 'fleet.csv'} says why. The rest are done."
        )


def _print(rows: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        print_table(
            [name.replace("_", " ") for name in rows[0]],
            [list(map(shown, row.values())) for row in rows],
        )
