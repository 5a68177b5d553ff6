"""A graph or a plain network as a Keras model, made of Keras's own layers."""

from collections.abc import Callable
from typing import Any

from spanwatch_host.networks.graph import Autoencoder, GraphNode, as_graph
from spanwatch_host.networks.graph.layers import DenseLayer, GraphLayer, KerasCall, Reshaping
from spanwatch_host.networks.graph.recurrent import Recurrence
from spanwatch_host.networks.training.backend import apply_statistics, keras, quietly, tf
from spanwatch_shared.bundle.activations import DEFAULT_ALPHAS
from spanwatch_shared.errors import InputError


def to_keras(network: Autoencoder, recur: Callable[[Recurrence, Any], Any] | None = None) -> Any:
    """A Sequential model where that will do. `recur` computes recurrent layers in place of Keras's own."""
    graph = as_graph(network)
    made = dict[str, Any]()
    stack = []
    is_chain = not graph.unknown_layers

    def call(node: GraphNode, inputs: list[Any]) -> list[Any]:
        nonlocal is_chain
        parts = [
            made.get(node.name) or _new_layer(node.layer, node.name, recur),
            *_activation_layers(node),
        ]
        if node.per_step and node.name not in made:
            parts[0] = keras.layers.TimeDistributed(parts[0], name=f"{node.name}_steps")
        made[node.name] = parts[0]
        stack.extend(parts)
        is_chain &= len(inputs) == 1 and isinstance(parts[0], keras.Layer)
        if isinstance(node.layer, KerasCall):
            return list(keras.tree.flatten(node.layer.apply(parts[0], inputs)))
        values = inputs if len(inputs) > 1 else inputs[0]
        for part in parts:
            values = part(values)
        return [values]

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


def variables_of(model: Any, network: Autoencoder) -> list[Any]:
    """The variables of a model from `to_keras`, in the order of the graph's arrays."""
    names = (
        f"{node.name}_steps" if node.per_step else node.name
        for node in as_graph(network).weighted_nodes
    )
    return [variable for name in names for variable in model.get_layer(name).weights]


def _new_layer(layer: GraphLayer, name: str, recur: Callable[[Recurrence, Any], Any] | None) -> Any:
    if isinstance(layer, KerasCall):
        return _copy(layer.original, name)
    kind = getattr(keras.layers, layer.kind)
    if isinstance(layer, DenseLayer):
        activation = layer.activation if _has_usual_alpha(layer) else None
        return kind(
            layer.width,
            **layer.config,
            activation=activation,
            kernel_initializer="zeros",
            name=name,
        )
    if isinstance(layer, Recurrence):
        if recur:
            steps = layer.config["return_sequences"]
            return keras.layers.Lambda(
                lambda inputs: recur(layer, inputs),
                lambda shape: (*shape[: 1 + steps], layer.width),
                name=name,
            )
        settings = layer.config | {"kernel_initializer": "zeros", "recurrent_initializer": "zeros"}
        if layer.merge_mode:
            return keras.layers.Bidirectional(
                kind(layer.units, **settings), layer.merge_mode, name=name
            )
        return kind(layer.units, **settings, name=name)
    if isinstance(layer, Reshaping) and layer.kind == "Reshape":
        return kind(layer.shape, name=name)
    return kind(**layer.config, name=name)


def _copy(original: Any, name: str) -> Any:
    if isinstance(original, keras.layers.Lambda):
        return keras.layers.Lambda(
            original.function, original._output_shape, arguments=original.arguments, name=name
        )
    try:
        copy = type(original).from_config(original.get_config() | {"name": name})
    except (NotImplementedError, TypeError, ValueError) as error:
        raise InputError(
            f"Layer {original.name!r} ({type(original).__name__}) cannot be copied. "
            "Give its class a get_config method that returns its arguments."
        ) from error
    copy.name = name  # An operation, such as a sum with `+`, takes no name from its settings.
    return copy


def _has_usual_alpha(layer: DenseLayer) -> bool:
    return layer.alpha == DEFAULT_ALPHAS.get(layer.activation, layer.alpha)


def _activation_layers(node: GraphNode) -> list[Any]:
    if not isinstance(node.layer, DenseLayer) or _has_usual_alpha(node.layer):
        return []
    kind = keras.layers.ELU if node.layer.activation == "elu" else keras.layers.LeakyReLU
    return [kind(node.layer.alpha, name=f"{node.name}_{node.layer.activation}")]


def as_function(model: Any) -> Any:
    """With the weights as constants there is no SavedModel to write, which would take most of a converter's time."""
    trained, others = (
        [each.numpy() for each in kind]
        for kind in (model.trainable_variables, model.non_trainable_variables)
    )
    return tf.function(lambda rows: model.stateless_call(trained, others, rows)[0], autograph=False)
