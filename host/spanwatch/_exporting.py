"""`export`."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from spanwatch._arguments import FilePath, ReadingOptions, Signal
from spanwatch._model import Model, load
from spanwatch._reading import read
from spanwatch_host.building.exporting import export_quantised
from spanwatch_host.networks.export import export_model, is_keras_file
from spanwatch_host.networks.export.integers import export_integers
from spanwatch_host.networks.export.limits import Limits
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    import keras
    from numpy.typing import NDArray


def export(
    model: "Model | keras.Model | FilePath",
    path: FilePath,
    healthy: "Signal | None" = None,
    *,
    anomalous: "NDArray[Any] | FilePath | None" = None,
    max_bytes: int | None = None,
    max_ram: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadingOptions],
) -> dict[str, Any]:
    """Write a network for another runtime. Given healthy data, it works in 8-bit integers, as with `export --qat`.

    Args:
        model: A `Model`, a Keras autoencoder, or the path of either. A Keras model may have layers of your own.
        path: Its ending chooses the format: `.tflite`, `.onnx` or `.keras`. An integer model may be a `.tflite` file,
            a C header (`.h`) or, from a `Model`, a bundle (`.swm`).
        healthy: Healthy signal or, for a Keras model, an array or `.npy` file of its inputs.
        anomalous: For a Keras model with `healthy`, 20 or more inputs that it should detect. By default some are
            made up.
        max_bytes: The largest file to write; for a header or a bundle, the TFLite model in it. Given `healthy`, a
            larger network is pruned to fit.
        max_ram: The same for TFLite Micro's arena, in bytes.
        seed: For pruning and training.
        progress: Takes a line of text at each step.
        **reading: The options of `read`, for healthy signal.

    Returns:
        The figures that `spanwatch export --json` prints.

    Warns:
        UserWarning: The file is a clearly worse detector than the model.

    Raises:
        InputError: The model has no file of this format, or none within the limits.

    Examples:
        >>> sw.export(autoencoder, "fan.h", inputs, max_bytes=30_000, max_ram=8_000)
    """
    limits = Limits(max_bytes=max_bytes, max_ram=max_ram)
    if isinstance(model, str | os.PathLike) and not is_keras_file(Path(model)):
        model = load(model)
    if reading and (healthy is None or not isinstance(model, Model)):
        raise InputError(f"`{next(iter(reading))}` is for the healthy signal of a `Model`.")
    if anomalous is not None and (healthy is None or isinstance(model, Model)):
        raise InputError(
            "`anomalous` is for a Keras model with `healthy` inputs. For a `Model`, give it to `prune` first."
        )
    if healthy is None:
        network = model.bundle if isinstance(model, Model) else model
        return {"bytes": export_model(network, path, limits=limits, progress=progress)}
    if not isinstance(model, Model):
        return export_integers(
            model, healthy, path, anomalous=anomalous, limits=limits, seed=seed, progress=progress
        )
    signal = read(healthy, **reading)
    recordings = for_model(signal, model.bundle, mapped=bool(reading.get("channels")))
    figures = export_quantised(
        model.bundle, recordings, Path(path), limits=limits, seed=seed, progress=progress
    )
    if figures["warning"]:
        warnings.warn(figures["warning"], stacklevel=2)
    return figures
