"""The groups of options for choosing features, training and pruning."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

from spanwatch_host.building.plan import FeatureChoice
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.networks.pruning.settings import (
    DEFAULT_SIZE,
    LAYER_TOURNAMENT,
    Evolution,
    Pruning,
    fine_tuning_for,
)
from spanwatch_host.networks.training.fit import DEFAULT_HIDDEN, Training
from spanwatch_shared.errors import InputError

_Item = TypeVar("_Item")
_USUAL_WIDTHS = "; ".join(
    f"{name} {','.join(map(str, widths))}" for name, widths in DEFAULT_HIDDEN.items()
)

Decision = Annotated[float, typer.Option(help="Seconds of signal behind each score.")]
FrostOption = Annotated[
    Literal["auto", "possible", "none"] | None,
    typer.Option(
        help="Whether the structure was frozen during its baseline; auto goes by temperatures, dates and swings.",
        show_default="auto",
    ),
]


def _panel(title: str) -> Callable[..., Any]:
    return lambda text, *names, **more: typer.Option(
        *names, help=text, rich_help_panel=title, **more
    )


_features = _panel("Features")
_training = _panel("Training")
_pruning = _panel("Pruning")
_genetics = _panel("Genetic algorithm")


def feature_options(
    features: Annotated[
        Literal["spectrum", "waveform"], _features("Spectra, or the papers' raw windows.")
    ] = "spectrum",
    band: Annotated[
        str | None, _features("LOW,HIGH in Hz; by default around the lowest modes.")
    ] = None,
    frame: Annotated[
        float | None, _features("Seconds in a frame; by default 24 cycles of the lowest mode.")
    ] = None,
    window: Annotated[int, _features("Samples in a waveform window.")] = FeatureChoice.window,
    input_scale: Annotated[
        str | None,
        _features("Your network's own scaling: what divides the samples, in m/s². One, or X,Y,Z."),
    ] = None,
    input_offset: Annotated[
        str | None, _features("What is first taken from them; by default each window's mean.")
    ] = None,
) -> FeatureChoice:
    ends = _split(band.replace("-", ","), float, "--band") if band is not None else None
    if ends and len(ends) != 2:
        raise InputError(f"--band is {band!r}. Give two frequencies, as in 2,15.")
    return FeatureChoice(
        kind=features,
        band_hz=(ends[0], ends[1]) if ends else None,
        frame_s=frame,
        window=window,
        input_scale=tuple(_split(input_scale, float, "--input-scale")) if input_scale else None,
        input_offset=tuple(_split(input_offset, float, "--input-offset")) if input_offset else None,
    )


def training_options(
    network: Annotated[
        str,
        _training(
            "dense; or, with --features waveform, conv, lstm, or your own .keras or .h5 file."
        ),
    ] = "dense",
    hidden: Annotated[
        str | None, _training("The widths of the hidden layers.", show_default=_USUAL_WIDTHS)
    ] = None,
    activation: Annotated[
        str | None, _training("As Keras names it.", show_default=Training.activation)
    ] = None,
    tuned: Annotated[Path | None, _training("A file from `tune`, in place of those two.")] = None,
    epochs: Annotated[
        int, _training("At most this many; 0 keeps your own network's weights.", min=0)
    ] = Training.epochs,
    patience: Annotated[
        int, _training("Epochs without progress before it stops.")
    ] = Training.patience,
    batch_size: Annotated[int, _training("Rows in a step.")] = Training.batch_size,
    learning_rate: Annotated[float, _training("Adam's.")] = Training.learning_rate,
) -> Training:
    widths = None if hidden is None else tuple(_split(re.sub("[-x]", ",", hidden), int, "--hidden"))
    if epochs == 0 and network in DEFAULT_HIDDEN:
        raise InputError("--epochs 0 keeps the weights of your own --network. Name its file.")
    if tuned:
        from spanwatch_host.workbench.tuning import load_tuned

        if hidden is not None or activation is not None or network != "dense":
            raise InputError(
                "--tuned sets a dense network's shape. Leave out --hidden, --activation and --network."
            )
        shape = load_tuned(tuned)
        widths = shape.hidden
        activation = shape.activation
    return Training(
        network=network,
        hidden=widths,
        activation=Training.activation if activation is None else activation,
        epochs=epochs,
        patience=patience,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )


def pruning_options(
    size: Annotated[
        float | None, _pruning("The share of parameters to keep.", show_default=str(DEFAULT_SIZE))
    ] = None,
    max_bytes: Annotated[
        int | None, _pruning("Or: the largest TFLite file to allow.", min=1)
    ] = None,
    layer: Annotated[
        Literal["encoder", "bottleneck", "decoder"] | None,
        _pruning("The paper's method: one layer."),
    ] = None,
    proportion: Annotated[
        float | None, _pruning("The share of that layer's neurons to keep.")
    ] = None,
    fine_tune: Annotated[
        int | None,
        _pruning(
            "At most this many epochs afterwards.",
            min=0,
            show_default="100, or fewer if they are slow",
        ),
    ] = None,
    population: Annotated[int, _genetics("Masks in a generation.")] = Evolution.population,
    generations: Annotated[
        int | None, _genetics("At most.", min=1, show_default="1200 with --layer, else up to 25")
    ] = None,
    tournament: Annotated[
        int | None,
        _genetics(
            "Masks in a tournament.", show_default=f"{LAYER_TOURNAMENT} with --layer, else 2"
        ),
    ] = None,
    crossover: Annotated[
        float, _genetics("The chance that two parents cross.")
    ] = Evolution.crossover,
    mutation: Annotated[
        float, _genetics("With --layer: the chance that a child mutates.")
    ] = Evolution.mutation,
    gene_mutation: Annotated[
        float | None, _genetics("With --layer: the chance that each of its genes flips.")
    ] = None,
    same_fitness: Annotated[
        float, _genetics("Stop when over this share has one fitness.")
    ] = Evolution.same_fitness,
    penalty: Annotated[
        float, _genetics("With --layer: the fitness for each neuron too many.")
    ] = Evolution.penalty,
) -> Pruning:
    evolution = Evolution(
        population=population,
        generations=generations,
        tournament=tournament,
        crossover=crossover,
        mutation=mutation,
        gene_mutation=gene_mutation,
        same_fitness=same_fitness,
        penalty=penalty,
    )
    return Pruning(
        size=size,
        max_bytes=max_bytes,
        layer=layer,
        proportion=proportion,
        evolution=evolution,
        fine_tuning=fine_tuning_for(fine_tune),
    )


BUILD_GROUPS: dict[str, Callable[..., object]] = {
    "reading": read_options,
    "choice": feature_options,
    "training": training_options,
}


def _split(text: str, convert: Callable[[str], _Item], flag: str) -> list[_Item]:
    try:
        return [convert(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(
            f"{flag} is {text!r}; it takes numbers with commas between them."
        ) from error
