"""Training against a plain `model.fit`: the paper's model and settings, compiling included on both sides."""

import time

import numpy as np

from spanwatch_host.training.fit import Rows, Training, fit, new_network
from spanwatch_host.training.keras_models import to_keras

EPOCHS, TRAINING_ROWS, VALIDATION_ROWS = 50, 10_000, 2_000


def main():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((TRAINING_ROWS + VALIDATION_ROWS, 512), dtype=np.float32)
    rows = Rows(*np.split(inputs, [TRAINING_ROWS]))
    settings = Training(activation="relu", epochs=EPOCHS, patience=EPOCHS)
    network = new_network(512, settings, rng)
    model = to_keras(network)
    model.compile("adam", "mse")

    start = time.perf_counter()
    loss = fit(network, rows, settings, rng).loss(rows.validation)
    middle = time.perf_counter()
    history = model.fit(rows.training, rows.training, 64, EPOCHS, 0, validation_data=(rows.validation, rows.validation))
    end = time.perf_counter()
    print(f"Spanwatch {middle - start:.1f} s, loss {loss:.4f}")
    print(
        f"model.fit {end - middle:.1f} s, loss {min(history.history['val_loss']):.4f}: "
        f"{(end - middle) / (middle - start):.1f}x"
    )


if __name__ == "__main__":
    main()
