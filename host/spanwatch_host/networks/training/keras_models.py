"""A graph as a Keras model, made of Keras's own layers."""

from typing import Any

from spanwatch_host.networks.graph import Graph, GraphNode
from spanwatch_host.networks.training.backend import apply_statistics, keras, quietly, tf


def to_keras(graph: Graph, *, for_tflite: bool = False) -> Any:
    """Make a Keras model with the graph's weights: a Sequential one, where that will do."""
    made = dict[str, Any]()
    stack = []
    is_chain = not graph.unknown_layers

    def call(node: GraphNode, inputs: list[Any]) -> list[Any]:
        nonlocal is_chain
        if node.name not in made:
            made[node.name] = _keras_layer(node, for_tflite)
        layer = made[node.name]
        is_chain &= len(inputs) == 1 and isinstance(layer, keras.Layer)
        stack.append(layer)
        outputs = node.layer.call_keras(layer, inputs)
        for following in node.layer.keras_layers_after(node.name):
            stack.append(following)
            outputs = [following(outputs[0])]
        return outputs

    with quietly():
        rows = keras.Input(
            graph.input_shape, name="rows" if all(n.name != "rows" for n in graph.nodes) else None
        )
        outputs = graph.walk(rows, call)
        model = (
            keras.Sequential([rows, *stack], name=graph.name)
            if is_chain
            else keras.Model(rows, outputs, name=graph.name)
        )
    for node in graph.weighted_nodes:
        if made[node.name].weights:
            made[node.name].set_weights(node.layer.weights)
    apply_statistics(model)
    return model


def variables_of(model: Any, graph: Graph) -> list[Any]:
    """List the variables of a model from `to_keras`, in the order of the graph's arrays."""
    layers = [model.get_layer(_keras_name(node)) for node in graph.weighted_nodes]
    return [variable for layer in layers for variable in layer.weights]


def _keras_layer(node: GraphNode, for_tflite: bool) -> Any:
    make = node.layer.to_keras_for_tflite if for_tflite else node.layer.to_keras
    layer = make(node.name)
    return keras.layers.TimeDistributed(layer, name=_keras_name(node)) if node.per_step else layer


def _keras_name(node: GraphNode) -> str:
    return f"{node.name}_steps" if node.per_step else node.name


def as_function(model: Any) -> Any:
    """With the weights as constants there is no SavedModel to write, which would take most of a converter's time."""
    trained, others = (
        [each.numpy() for each in kind]
        for kind in (model.trainable_variables, model.non_trainable_variables)
    )
    return tf.function(lambda rows: model.stateless_call(trained, others, rows)[0], autograph=False)
