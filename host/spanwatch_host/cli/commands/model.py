"""Making a model: build, train, prune, export."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import spanwatch
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.cli import model_options as groups
from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.model_options import BUILD_GROUPS, Decision
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, SeedOption, print_facts, print_json, progress
from spanwatch_host.cli.own_models import AnomalousOption
from spanwatch_host.cli.reading_options import RecordingsArgument, read_options
from spanwatch_host.cli.site_options import HubOption, connect
from spanwatch_host.networks.pruning import Pruning
from spanwatch_host.networks.pruning.settings import Aim
from spanwatch_host.networks.training.fit import Training
from spanwatch_host.recordings import ReadOptions, Recording, open_recordings
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.building.repruning import DetectorCheck
    from spanwatch_host.networks.export.limits import Limits
    from spanwatch_shared.bundle import Bundle

app = typer.Typer()

BundleOut = Annotated[Path, typer.Option(help="The bundle to write (.swm).")]
Model = Annotated[
    Path, typer.Argument(help="A bundle (.swm) or a Keras autoencoder (.keras, .h5).")
]


@app.command()
@option_groups(**BUILD_GROUPS, pruning=groups.pruning_options)
def build(
    out: BundleOut,
    reading: ReadOptions,
    choice: FeatureChoice,
    training: Training,
    pruning: Pruning | None,
    healthy: Annotated[
        list[Path] | None, typer.Argument(help="Files, folders or globs.", show_default=False)
    ] = None,
    node: Annotated[
        str | None, typer.Option(help="Build from what this node has recorded, in place of files.")
    ] = None,
    site: Annotated[Path | None, typer.Option(help="With --node: the site's folder.")] = None,
    hub: HubOption = None,
    decision: Decision = Plan.decision_s,
    frost: groups.FrostOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train, prune, fine-tune, export and calibrate a model from healthy recordings."""
    plan = Plan(
        features=choice, decision_s=decision, training=training, pruning=pruning
    ).with_frost(frost)
    if bool(healthy) == bool(node) or bool(node) != bool(site):
        raise InputError("Name the healthy recordings, or a node's with --node and --site.")
    if not (node and site):
        _build(open_recordings(healthy or [], reading), out, plan, seed, as_json)
        return

    from spanwatch_host.recordings.finding import between
    from spanwatch_host.recordings.streams import with_channels
    from spanwatch_host.site.hub_recordings import healthy_recordings
    from spanwatch_host.site.hub_time import use_zone_of, with_zone

    with connect(site, hub) as client:
        use_zone_of(client)
        recordings = healthy_recordings(client, node, progress=progress).recordings
        recordings = between(recordings, with_zone(reading.since), with_zone(reading.until))
        if reading.temperature:
            from spanwatch_host.recordings.temperatures import with_temperatures

            recordings = with_temperatures(recordings, reading.temperature, reading)
        _build(
            with_channels(recordings, reading.channels or recordings[0].channels),
            out,
            plan,
            seed,
            as_json,
        )


@app.command()
@option_groups(**BUILD_GROUPS)
def train(
    healthy: RecordingsArgument,
    out: BundleOut,
    reading: ReadOptions,
    choice: FeatureChoice,
    training: Training,
    decision: Decision = Plan.decision_s,
    frost: groups.FrostOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train and calibrate a model, without pruning it."""
    plan = Plan(features=choice, decision_s=decision, training=training, pruning=None).with_frost(
        frost
    )
    _build(open_recordings(healthy, reading), out, plan, seed, as_json)


@app.command()
@option_groups(reading=read_options, pruning=groups.pruning_options)
def prune(
    model: Model,
    healthy: Annotated[
        list[Path],
        typer.Argument(help="Healthy recordings or, for a Keras model, a .npy of its inputs."),
    ],
    out: Annotated[Path, typer.Option(help="The smaller model, of the same kind.")],
    reading: ReadOptions,
    pruning: Pruning,
    anomalous: Annotated[
        list[Path] | None,
        typer.Option(
            help="Recordings that it should detect; may be repeated. For a Keras model, one .npy.",
            show_default="made up from the healthy ones",
        ),
    ] = None,
    aim: Annotated[
        Aim | None,
        typer.Option(
            help="What the size and, for a Keras model, the search go by.",
            show_default="separation; loss with --layer",
        ),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Make a model physically smaller with a genetic algorithm, then fine-tune it."""
    from spanwatch_host.networks.export import is_keras_file, save_keras

    rng = np.random.default_rng(seed)
    if is_keras_file(model):
        from spanwatch_host.networks.pruning.own_models import prune_keras

        check_output(out, [".keras"], [model])
        inputs = _only_inputs(healthy)
        faults = _only_inputs(anomalous) if anomalous else None
        smaller = prune_keras(model, inputs, pruning, rng, progress, anomalous=faults, aim=aim)
        save_keras(smaller, out)
        figures = asdict(smaller.pruning)
        _print_figures(figures, as_json)
        return

    from spanwatch_host.building.repruning import prune_bundle
    from spanwatch_host.recordings.streams import for_model
    from spanwatch_shared.bundle import load_bundle

    check_output(out, [".swm"], [model])
    bundle = load_bundle(model)
    recordings = for_model(open_recordings(healthy, reading), bundle, mapped=bool(reading.channels))
    damaged = None
    if anomalous:
        # The times that select the healthy signal would leave out what was recorded after it.
        found = open_recordings(anomalous, replace(reading, since=None, until=None))
        damaged = for_model(found, bundle, mapped=bool(reading.channels))
    result, check = prune_bundle(
        bundle, recordings, pruning, rng, progress, anomalous=damaged, aim=aim
    )
    _save(result, out, as_json, check)


@app.command()
@option_groups(reading=read_options)
def export(
    model: Model,
    out: Annotated[
        Path, typer.Option(help="A .tflite, .onnx or .keras file; with --qat, .tflite, .h or .swm.")
    ],
    reading: ReadOptions,
    healthy: Annotated[
        list[Path] | None,
        typer.Argument(
            help="With --qat: healthy recordings or, for a Keras model, a .npy of inputs."
        ),
    ] = None,
    qat: Annotated[
        bool, typer.Option("--qat", help="8-bit integers throughout, as for TFLite Micro.")
    ] = False,
    max_bytes: Annotated[
        int | None,
        typer.Option(
            help="The largest file, or model inside a .h or .swm. With --qat, it is pruned to fit."
        ),
    ] = None,
    max_ram: Annotated[
        int | None, typer.Option(help="The same for TFLite Micro's arena, in bytes.")
    ] = None,
    anomalous: AnomalousOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write a model's network as TFLite, ONNX, Keras or a C header, with float32 in and out."""
    from spanwatch_host.networks.export import SUFFIXES, export_model, is_keras_file
    from spanwatch_host.networks.export.header import FIRST_WORDS, HEADER_SUFFIX
    from spanwatch_host.networks.export.limits import Limits

    limits = Limits(max_bytes=max_bytes, max_ram=max_ram)
    is_header = out.suffix.lower() == HEADER_SUFFIX
    # A bundle that already works in integers needs no signal for its header.
    if qat != bool(healthy) and (healthy or not is_header):
        raise InputError(
            "--qat and healthy signal go together: export M.swm HEALTHY... --qat --out Q.swm"
        )
    if anomalous and not (healthy and is_keras_file(model)):
        raise InputError(
            "Here --anomalous is for a Keras model with --qat. For a bundle, give it to prune first."
        )
    suffixes = list(SUFFIXES)
    if qat:
        suffixes = [".tflite", HEADER_SUFFIX]
        if not is_keras_file(model):
            suffixes.append(".swm")
    check_output(out, suffixes, [model], begins=FIRST_WORDS if is_header else b"")
    if healthy and is_keras_file(model):
        from spanwatch_host.networks.export.integers import export_integers

        inputs = _only_inputs(healthy)
        figures = export_integers(
            model,
            inputs,
            out,
            anomalous=anomalous,
            limits=limits,
            seed=seed,
            progress=progress,
            warn=progress,
        )
        _print_figures(figures, as_json)
    elif healthy:
        _export_quantised(model, healthy, out, reading, limits, seed, as_json)
    else:
        size = export_model(model, out, limits=limits, progress=progress)
        if as_json:
            print_json({"bytes": size})
    written = f"Wrote {out}, {out.stat().st_size / 1000:.1f} KB"
    if is_header:
        written += " of C source; the model in it, which goes into flash, is smaller"
    progress(written)


def _only_inputs(paths: list[Path]) -> Path:
    if len(paths) != 1:
        raise InputError(
            f"A Keras model takes one .npy file of its inputs, not {len(paths)} files."
        )
    return paths[0]


def _print_figures(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(figures)
        return
    print_facts(
        ("model bytes" if name == "bytes" else name.replace("_", " "), _shown(value))
        for name, value in figures.items()
        if value not in ([], None)
    )


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _export_quantised(
    model: Path,
    healthy: list[Path],
    out: Path,
    reading: ReadOptions,
    limits: "Limits",
    seed: int,
    as_json: bool,
) -> None:
    from spanwatch_host.building.exporting import export_quantised, in_words
    from spanwatch_host.recordings.streams import for_model
    from spanwatch_shared.bundle import load_bundle

    bundle = load_bundle(model)
    recordings = for_model(open_recordings(healthy, reading), bundle, mapped=bool(reading.channels))
    figures = export_quantised(bundle, recordings, out, limits=limits, seed=seed, progress=progress)
    print_json(figures) if as_json else print_facts(in_words(figures))


def _build(recordings: list[Recording], out: Path, plan: Plan, seed: int, as_json: bool) -> None:
    check_output(out, [".swm"])
    _save(spanwatch.fit(recordings, plan=plan, seed=seed, progress=progress).bundle, out, as_json)


def _save(bundle: "Bundle", out: Path, as_json: bool, check: "DetectorCheck | None" = None) -> None:
    from spanwatch_host.building.summary import in_words, summarise
    from spanwatch_shared.bundle import save_bundle

    save_bundle(bundle, out)
    progress(f"Wrote {out}")
    figures = summarise(bundle)
    if as_json:
        print_json(figures | (asdict(check) if check else {}))
    else:
        print_facts([*in_words(figures), *(check.in_words() if check else [])])
