"""`fit` and `prune`."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast, overload

import numpy as np
from numpy.typing import NDArray

from spanwatch._arguments import FilePath, ReadingOptions, Signal
from spanwatch._model import Model, load
from spanwatch._reading import read
from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.repruning import prune_bundle
from spanwatch_host.networks.pruning.own_models import prune_model
from spanwatch_host.networks.pruning.settings import (
    Aim,
    Pruning,
    fine_tuning_for,
)
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.bundle.rule import Frost
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    import keras


def fit(
    healthy: Signal,
    *,
    seed: int = 0,
    decision_s: float | None = None,
    band_hz: tuple[float, float] | None = None,
    features: Literal["spectrum", "waveform"] | None = None,
    network: FilePath | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    frost: Frost | None = None,
    plan: Plan | None = None,
    progress: Progress = silent,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Identify a healthy structure's modes, train and prune a network on its signal, and set the limits.

    Args:
        healthy: At least 20 minutes from one sensor, as `read` takes it and with the same options.
        seed: The same seed and signal give the same model.
        decision_s: Seconds of signal behind each score; 300 by default.
        band_hz: The lowest and the highest frequency to watch; by default around the lowest modes.
        features: What the network is shown.
        network: `dense` by default. For waveforms, also `conv`, `lstm`, or the path of your own Keras file.
        size: The share of the network's parameters to keep; 0.08 by default.
        max_bytes: In place of `size`, the largest TFLite file to allow.
        frost: `possible` or `none`: whether the structure was frozen during the baseline. By default its temperatures,
            dates and swings decide. Where it may have been, a drop that a thaw could cause is only `watch`.
        plan: A `spanwatch_host.building.plan.Plan`, with every other setting.
        progress: Called with a line of text at each step; `print` will do.
        **reading: The options of `read`, such as `rate_hz`, `unit` and `channels`.

    Returns:
        The model. Print it to see its modes, what it detects, and any warning.

    Raises:
        InputError: The recordings cannot be read, are too short or mostly faulty, overlap in time or show no mode;
            a setting is out of range; or the model would detect nothing.

    Examples:
        >>> model = sw.fit("healthy/", rate_hz=100, unit="m/s2", seed=0)
    """
    if band_hz is not None and np.shape(band_hz) != (2,):
        raise InputError(f"`band_hz` is {band_hz!r}; it must be two frequencies, as in (1.5, 12).")
    plan = (plan or Plan()).with_frost(frost)
    choice = replace(plan.features, **_given(kind=features, band_hz=band_hz))
    aim = _given(size=size, max_bytes=max_bytes)
    pruning = replace(plan.pruning or Pruning(), **aim) if aim else plan.pruning
    training = replace(plan.training, network=os.fspath(network)) if network else plan.training
    plan = replace(
        plan, features=choice, training=training, pruning=pruning, **_given(decision_s=decision_s)
    )
    return Model(build(read(healthy, **reading), plan, _generator(seed), progress))


@overload
def prune(
    model: Model,
    healthy: Signal,
    *,
    anomalous: "Signal | None" = None,
    aim: Aim | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadingOptions],
) -> Model: ...


@overload
def prune(
    model: FilePath,
    healthy: Signal,
    *,
    anomalous: "Signal | None" = None,
    aim: Aim | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadingOptions],
) -> "Model | keras.Model": ...


@overload
def prune(
    model: "keras.Model",
    healthy: NDArray[Any] | FilePath,
    *,
    anomalous: NDArray[Any] | FilePath | None = None,
    aim: Aim | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> "keras.Model": ...


def prune(
    model: "Model | keras.Model | FilePath",
    healthy: Signal,
    *,
    anomalous: "Signal | None" = None,
    aim: Aim | None = None,
    size: float | None = None,
    max_bytes: int | None = None,
    fine_tune: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadingOptions],
) -> "Model | keras.Model":
    """Make a physically smaller model of the same kind, by a genetic algorithm. The one given stays as it is.

    Args:
        model: A `Model` or a Keras autoencoder, or the path of either.
        healthy: For a `Model`, the recordings that trained it, as `read` takes them. For Keras, an array or `.npy` file
            of 20 or more inputs along its first axis, scaled as the model expects.
        anomalous: What the model should detect: recordings or, for Keras, 20 or more inputs. By default some are
            made up. A `Model` is tested on made-up ones in either case.
        aim: What the size and, for Keras, the search go by: `"separation"` of anomalous from healthy inputs, which
            is the default, or `"loss"`.
        size: The share of the parameters to keep; 0.08 by default, which is doubled until the result
            detects as well as the model that was given.
        max_bytes: In place of `size`, the largest TFLite file to allow.
        fine_tune: The most epochs of training afterwards.
        seed: The same seed and inputs give the same model.
        progress: Called with a line of text now and then; `print` will do.
        **reading: The options of `read`. A Keras model takes none.

    Returns:
        For a `Model` or a `.swm` file, a `Model` with new limits. Otherwise a Keras model, whose attribute `pruning`
        has the widths, parameters, loss, AUC and threshold before and after.

    Warns:
        UserWarning: The pruned model is a clearly worse detector, or no smaller one holds.

    Raises:
        InputError: The model cannot be opened or pruned, the data does not fit it, or the size cannot be reached.

    Examples:
        >>> small = sw.prune("autoencoder.h5", windows, size=0.25)
        >>> small.save("small.keras")
    """
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".swm":
        model = load(model)
    rng = _generator(seed)
    if not isinstance(model, Model):
        if reading:
            raise InputError(
                f"A Keras model takes its inputs as they are, so `{min(reading)}` has no use."
            )
        return prune_model(
            model,
            cast("NDArray[Any] | FilePath", healthy),
            anomalous=cast("NDArray[Any] | FilePath | None", anomalous),
            aim=aim,
            size=size,
            max_bytes=max_bytes,
            fine_tune=fine_tune,
            seed=seed,
            progress=progress,
        )
    settings = Pruning(size=size, max_bytes=max_bytes, fine_tuning=fine_tuning_for(fine_tune))
    mapped = bool(reading.get("channels"))
    recordings = for_model(read(healthy, **reading), model.bundle, mapped=mapped)
    damaged = None
    if anomalous is not None:
        # The times that select the healthy signal would leave out what was recorded after it.
        reading.pop("since", None)
        reading.pop("until", None)
        damaged = for_model(read(anomalous, **reading), model.bundle, mapped=mapped)
    smaller, check = prune_bundle(
        model.bundle, recordings, settings, rng, progress, anomalous=damaged, aim=aim
    )
    if check.warning:
        warnings.warn(check.warning, stacklevel=2)
    return Model(smaller)


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _generator(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` is {seed!r}; it must be a whole number from 0 up.")
    return np.random.default_rng(seed)
