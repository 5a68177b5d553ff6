"""TensorFlow and Keras, loaded without their start-up chatter. Import this module late: it takes seconds."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

__all__ = ["apply_statistics", "keras", "quietly", "safe_softplus", "tf"]


@contextmanager
def quietly() -> Iterator[None]:
    """Hide what TensorFlow's C++ prints, which no setting turns off. Errors still arrive as exceptions."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile("w") as sink, redirect_stdout(sink):
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["KERAS_BACKEND"] = "tensorflow"
with quietly():
    import keras
    import tensorflow as tf


def apply_statistics(model: Any) -> None:
    """A Normalization layer computes with a copy of its weights, which setting those leaves at 0 and 1.

    Keras renews that copy when it loads HDF5, but not inside a nested model or a wrapper.
    """
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def safe_softplus(x: Any) -> Any:
    """Compute softplus for TFLite, whose converter would write log(1 + exp(x)), which overflows above 88."""
    return tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))
