"""`spanwatch prune` on each kind of Keras model, of some 300,000 parameters: its time, and the latency that it saves.

The 10,000 windows are simulated: three lightly damped modes under white noise.
"""

import argparse
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from scipy.signal import iirpeak, lfilter

from benchmarks.timing import of_command
from spanwatch_host.networks.export import export_model, load_model
from spanwatch_host.networks.training.backend import keras
from spanwatch_shared.bundle.engines import litert_engine, onnx_engine

L = keras.layers
WINDOWS, SAMPLES = 10_000, 512


def dense():
    return (SAMPLES,), [*(L.Dense(width, "relu") for width in (240, 120, 240)), L.Dense(SAMPLES)]


def conv1d():
    down = [L.Conv1D(width, 7, 2, "same", activation="relu") for width in (64, 128, 64, 16)]
    up = [L.Conv1DTranspose(width, 7, 2, "same", activation="relu") for width in (96, 128, 64)]
    return (SAMPLES, 1), [*down, *up, L.Conv1DTranspose(1, 7, 2, "same")]


def conv2d():
    down = [L.Conv2D(width, 3, 2, "same", activation="relu") for width in (64, 128, 32)]
    up = [L.Conv2DTranspose(width, 3, 2, "same", activation="relu") for width in (128, 128)]
    return (32, 16, 1), [*down, *up, L.Conv2DTranspose(1, 3, 2, "same")]


def recurrent(kind, wide, narrow):
    decoder = [
        L.RepeatVector(64),
        kind(narrow, return_sequences=True),
        kind(wide, return_sequences=True),
    ]
    return (64, 8), [
        kind(wide, return_sequences=True),
        kind(narrow),
        *decoder,
        L.TimeDistributed(L.Dense(8)),
    ]


KINDS = {
    "dense": dense,
    "conv1d": conv1d,
    "conv2d": conv2d,
    "lstm": lambda: recurrent(L.LSTM, 136, 68),
    "gru": lambda: recurrent(L.GRU, 156, 78),
}


def simulated_windows():
    noise = np.random.default_rng(0).normal(size=(3, WINDOWS * SAMPLES))
    modes = (
        lfilter(*iirpeak(hertz, 25, fs=100), each)
        for hertz, each in zip((3.9, 5.0, 10.3), noise, strict=True)
    )
    signal = sum(modes)
    return (signal / signal.std()).astype(np.float32)


def latency_us(model_path, suffix, inputs):
    """For each window, in the engine's usual batch, on one thread."""
    export_model(model_path, exported := model_path.with_suffix(suffix))
    engine = (litert_engine if suffix == ".tflite" else onnx_engine)(exported.read_bytes())
    return 1e6 * min(timeit.repeat(lambda: engine.run(inputs), number=1, repeat=15)) / len(inputs)


def measure(name, base, inputs, size, folder):
    small = folder / "small.keras"
    np.save(folder / "inputs.npy", inputs)
    words = ("prune", base, folder / "inputs.npy", "--out", small, "--size", size)
    cost = of_command(sys.executable, "-m", "spanwatch_host.cli", *words)
    graphs = [load_model(each) for each in (base, small)]
    cells = [" to ".join(f"{each.parameter_count:,}" for each in graphs), cost]
    cells.append(
        " to ".join(f"{each.loss(inputs[-min(500, len(inputs) // 5) :]):.3g}" for each in graphs)
    )
    for suffix in (".tflite", ".onnx"):
        before, after = (latency_us(each, suffix, inputs[:32]) for each in (base, small))
        cells.append(f"{before:.3g} to {after:.3g} µs ({before / after:.1f}×)")
    print("|", " | ".join(map(str, [name, *cells])), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=f"some of {', '.join(KINDS)}")
    parser.add_argument(
        "--own", nargs=2, type=Path, metavar=("MODEL", "INPUTS.npy"), help="in place of those"
    )
    parser.add_argument("--size", type=float, default=0.1)
    options = parser.parse_args()
    print(
        "| Kind | Parameters | Prune and fine-tune | Loss | LiteRT | onnxruntime |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.own:
            model, inputs = options.own
            (base := folder / model.name).write_bytes(model.read_bytes())
            measure(model.name, base, np.load(inputs), options.size, folder)
            return
        for kind in options.kinds:
            keras.utils.set_random_seed(0)
            shape, layers = KINDS[kind]()
            model, inputs = (
                keras.Sequential([keras.Input(shape), *layers]),
                simulated_windows().reshape(-1, *shape),
            )
            model.compile("adam", "mse")
            model.fit(inputs[:4000], inputs[:4000], verbose=0)
            model.save(folder / "base.keras")
            measure(kind, folder / "base.keras", inputs, options.size, folder)


if __name__ == "__main__":
    main()
