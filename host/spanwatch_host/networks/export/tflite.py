"""TFLite, through TensorFlow's converter, with built-in operators only."""

import logging

from spanwatch_host.networks.export.flatbuffer import without_names
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.training.backend import keras, quietly, safe_softplus, tf
from spanwatch_host.networks.training.keras_models import as_function, to_keras
from spanwatch_shared.arrays import Floats
from spanwatch_shared.errors import InputError

# The converter asks for this argument, with which it would write a SavedModel that `as_function` is there to avoid.
logging.getLogger("absl").addFilter(lambda record: "trackable_obj" not in record.getMessage())


def convert(graph: Graph, *, int8: bool, typical: Floats | None = None) -> bytes:
    """With `int8`, only the weights are quantised: full-integer models have wrecked autoencoders' scores.

    Given `typical` inputs too, all is quantised to their ranges, in a file that takes one such input at a time.
    """
    model = to_keras(graph, for_tflite=True)
    for layer in model.layers:
        if getattr(layer, "activation", None) is keras.activations.softplus:
            layer.activation = safe_softplus
    batch_size = None if all(layer.takes_any_batch_in_tflite for layer in graph.layers) else 1
    shape = [batch_size, *graph.input_shape] if typical is None else typical[:1].shape
    with quietly():
        function = as_function(model).get_concrete_function(tf.TensorSpec(shape, name="rows"))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        if typical is not None:
            converter.representative_dataset = lambda: ([row[None]] for row in typical)
            # Older runtimes take one scale for all of a dense layer's weights.
            converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        try:
            return without_names(converter.convert())
        except Exception as error:  # The converter's own error type is not public.
            suspects = ", ".join(graph.unknown_layers) or str(error).strip().splitlines()[0][-200:]
            raise InputError(
                f"TFLite has no built-in operators for a part of this model: {suspects}."
            ) from error
