"""Training against a plain `model.fit`: the paper's model and settings, compiling included on both sides."""

import time

import numpy as np

from spanwatch_host.networks.training.fit import Rows, Training, fit, new_network
from spanwatch_host.networks.training.keras_models import to_keras

EPOCHS, TRAINING_ROWS, VALIDATION_ROWS = 50, 10_000, 2_000


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def main():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((TRAINING_ROWS + VALIDATION_ROWS, 512), dtype=np.float32)
    rows = Rows(*np.split(inputs, [TRAINING_ROWS]))
    settings = Training(activation="relu", epochs=EPOCHS, patience=EPOCHS)
    network = new_network(512, settings, rng)
    model = to_keras(network)
    model.compile("adam", "mse")

    start = clocks()
    loss = fit(network, rows, settings, rng).loss(rows.validation)
    middle = clocks()
    history = model.fit(
        rows.training,
        rows.training,
        64,
        EPOCHS,
        0,
        validation_data=(rows.validation, rows.validation),
    )
    for name, ours, plain in zip(("Wall", "CPU"), middle - start, clocks() - middle, strict=True):
        print(f"{name} time: Spanwatch {ours:.1f} s, model.fit {plain:.1f} s: {plain / ours:.1f}x")
    print(f"Loss: Spanwatch {loss:.4f}, model.fit {min(history.history['val_loss']):.4f}")


if __name__ == "__main__":
    main()
