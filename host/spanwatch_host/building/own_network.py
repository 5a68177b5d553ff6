"""Fitting a node's waveforms to a user's own Keras network: its shape, its scaling and its weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.networks.export import load_model
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.training.fit import Rows, Training
from spanwatch_host.running.progress import Progress
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.schema import Normaliser
from spanwatch_shared.errors import InputError

_MOST_SENSOR_AXES = 6
"""An axis of a network's input that is no longer than this stands for channels, and never for a run of samples."""


def with_own_window(plan: Plan, channels: Sequence[str], progress: Progress) -> Plan:
    """Set the waveforms' length, and whether their channels go together, from a user's own network."""
    file = plan.training.file
    if file is None:
        return plan
    network = load_model(file)
    assert isinstance(network, Graph)
    shape = network.input_shape
    choice = choose_window(file, shape, plan.features, channels)
    if choice.joins_channels:
        shown = f"{', '.join(channels)} together, in that order"
    else:
        shown = f"one channel at a time, in the shape {shape}"
    progress(f"{file.name} is shown {choice.window} samples of {shown}")
    return replace(plan, features=choice)


def choose_window(
    file: Path, shape: Sequence[int | None], choice: FeatureChoice, channels: Sequence[str]
) -> FeatureChoice:
    """Choose the window that fills an input of this shape, in which None is an axis of any length."""
    axes = [size for size in shape if size != 1]
    fixed = [size for size in axes if size]
    joins_channels = len(axes) == 2 and axes[1] == len(channels)
    if not joins_channels and len(axes) > 1 and min(fixed, default=math.inf) <= _MOST_SENSOR_AXES:
        raise InputError(
            f"{file} takes inputs of shape {tuple(shape)}, and the recordings give (samples, {len(channels)}): "
            f"{', '.join(channels)}. Choose the network's channels, in its order, with `channels`. "
            "Its last axis must be the channels."
        )
    along_time = axes[:1] if joins_channels else axes
    length = math.prod(size for size in along_time if size)
    if None in along_time:
        return replace(choice, joins_channels=joins_channels)
    is_chosen = choice.window != FeatureChoice.window
    if len(along_time) > 1 and choice.window != length:
        raise InputError(
            f"{file} takes inputs of shape {tuple(shape)}, and the recordings have {len(channels)} channels. If its "
            f"last axis is channels, choose them with `channels`. If it reads one channel in blocks, give `window={length}`."
        )
    if is_chosen and choice.window != length:
        raise InputError(
            f"{file} takes windows of {length} samples, in the shape {tuple(shape)}, and `window` is "
            f"{choice.window}. Leave out `window`."
        )
    return replace(choice, window=length, joins_channels=joins_channels)


def given_normaliser(choice: FeatureChoice, channels: Sequence[str]) -> Normaliser | None:
    """Return the scaling that the user gave, if any."""
    if not choice.input_scale:
        return None

    def per_channel(values: tuple[float, ...], name: str) -> Floats:
        if len(values) not in (1, len(channels)):
            raise InputError(
                f"`{name}` has {len(values)} numbers. Give one, or one for each of {', '.join(channels)}."
            )
        return np.full(len(channels), values, dtype=np.float32)[:, None]

    return Normaliser(
        mean=per_channel(choice.input_offset or (0.0,), "input_offset"),
        scale=per_channel(choice.input_scale, "input_scale"),
    )


def require_useful_weights(network: Graph, rows: Rows, training: Training) -> None:
    """Refuse to keep weights that cannot reconstruct these rows, as happens when they were scaled in another way."""
    if training.file is None or training.epochs > 0:
        return
    loss = network.loss(rows.validation)
    variance = float(rows.validation.var())
    if not loss < variance:
        raise InputError(
            f"{training.file} reconstructs these recordings no better than a constant would: its loss is {loss:.3g}, "
            f"and their variance {variance:.3g}. Scale them as for its training with `input_scale` and "
            "`input_offset`, or let it train by leaving out `epochs`."
        )
