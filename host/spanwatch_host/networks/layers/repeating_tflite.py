"""Upsampling and repeating as a resize of an image. Importing this loads TensorFlow.

Keras's own layers convert to the operator TILE, which TFLite Micro does not have.
"""

from typing import Any

from spanwatch_host.networks.layers.traced_call import keras_kind
from spanwatch_host.networks.training.backend import keras, tf


def as_resize(layer: Any, name: str) -> Any:
    """Make a Keras layer that computes the same as this one, or return None if it does not repeat values."""
    kind = keras_kind(layer)
    if kind == "UpSampling2D" and layer.interpolation == "nearest":
        factors = layer.size
        new_axes = []
    elif kind == "UpSampling1D":
        factors = (1, layer.size)
        new_axes = [1]
    elif kind == "RepeatVector":
        factors = (1, layer.n)
        new_axes = [1, 1]
    else:
        return None

    def resize(values: Any) -> Any:
        for axis in new_axes:
            values = tf.expand_dims(values, axis)
        size = [
            factor * (values.shape[axis] or tf.shape(values)[axis])
            for axis, factor in enumerate(factors, start=1)
        ]
        resized = tf.image.resize(values, size, method="nearest")
        return tf.squeeze(resized, 1) if new_axes else resized

    return keras.layers.Lambda(resize, layer.compute_output_shape, name=name)
