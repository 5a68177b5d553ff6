"""From a Keras model to a graph: nested models are opened, dropout is left out, and normalisation is folded in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanwatch_host.networks.graph import Graph, GraphNode
from spanwatch_host.networks.graph.layers import (
    Concatenation,
    Convolution,
    DenseLayer,
    GraphLayer,
    KerasCall,
    PerUnitLayer,
    Reshaping,
)
from spanwatch_host.networks.graph.recurrent import GATE_COUNTS, Recurrence
from spanwatch_host.networks.training.backend import keras, quietly
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.activations import ACTIVATIONS, DEFAULT_ALPHAS
from spanwatch_shared.errors import InputError

_TRAINING_ONLY = re.compile(
    r"Identity|(Alpha|Gaussian|Spatial)?Dropout(\dD)?|GaussianNoise|ActivityRegularization"
)
_KEEPS_UNITS_APART = re.compile(
    r"((Global)?(Max|Average)Pooling|UpSampling|ZeroPadding|Cropping)\dD|RepeatVector|ReLU|LeakyReLU|ELU"
    r"|Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate"
)
_CONVOLUTION_SETTINGS = ("kernel_size", "strides", "padding", "dilation_rate", "output_padding")
_RECURRENT_SETTINGS = (
    "activation",
    "recurrent_activation",
    "return_sequences",
    "go_backwards",
    "reset_after",
)


def from_keras(model: Any, row_shape: Sequence[int] | None = None) -> Graph:
    """`row_shape` is that of one input. Only a model that does not know its own needs it."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"`model` is a {type(model).__module__}.{type(model).__name__}, not a Keras 3 model. "
            "If it is from Keras 2, save it with model.save('NAME.h5') and give that path."
        )
    with quietly():
        functional = _functional(model, row_shape)
        if len(functional.inputs) != 1 or len(functional.outputs) != 1:
            raise InputError(
                f"Model {model.name!r} has {len(functional.inputs)} inputs and {len(functional.outputs)} outputs; an "
                "autoencoder has one of each. Save keras.Model(its input, its reconstruction) instead."
            )
        tracer = _Tracer()
        (output,) = tracer.follow(functional, [0], per_step=False)
        graph = Graph(
            _folded(_needed(tracer.finish(), output)),
            tuple(functional.inputs[0].shape[1:]),
            model.name,
        )
        _check_same(functional, graph, probe_rows(graph, row_shape))
    return graph


def probe_rows(graph: Graph, row_shape: Sequence[int] | None = None) -> Floats:
    own = graph.example_shape
    fits = row_shape is not None and len(row_shape) == len(own)
    shape = [
        size or given
        for size, given in zip(
            graph.input_shape, row_shape if fits and row_shape else own, strict=True
        )
    ]
    return np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)


def _functional(model: Any, row_shape: Sequence[int | None] | None) -> Any:
    if isinstance(model, keras.Function):
        return model
    if isinstance(model, keras.Sequential) and getattr(model, "_functional", None):
        return model._functional
    if row_shape is None:
        raise InputError(
            f"Model {model.name!r} does not say the shape of its input. Begin it with keras.Input."
        )
    rows = keras.Input(tuple(row_shape))
    try:
        return keras.Model(rows, model.call(rows))
    except (ValueError, TypeError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"The layers of {model.name!r} cannot be followed on inputs of shape {tuple(row_shape)}. Its call method "
            f"may use Keras layers and keras.ops, but no TensorFlow functions. Keras says: {str(error).strip()[:200]}"
        ) from error


class _Tracer:
    def __init__(self) -> None:
        self._calls: list[tuple[GraphNode, KerasCall]] = []
        self._names: dict[int, str] = {}
        self._tensor_count = 1

    def follow(self, functional: Any, inputs: Sequence[int], per_step: bool) -> list[int]:
        numbers = dict(zip(map(id, functional.inputs), inputs, strict=True))
        # Keras has no public way to list a model's calls.
        for _, calls in sorted(functional._nodes_by_depth.items(), reverse=True):
            for call in calls:
                if (
                    call.operation is not None
                    and not call.is_input
                    and id(call.outputs[0]) not in numbers
                ):
                    read = [numbers[id(tensor)] for tensor in call.input_tensors]
                    numbers.update(
                        zip(map(id, call.outputs), self._add(call, read, per_step), strict=True)
                    )
        return [numbers[id(tensor)] for tensor in functional.outputs]

    def finish(self) -> list[GraphNode]:
        """A layer that is called twice would need two refits of the same weights, so it stays as it is."""
        uses = Counter(id(as_is.original) for _, as_is in self._calls if as_is.weights)
        return [
            replace(node, layer=as_is) if uses[id(as_is.original)] > 1 else node
            for node, as_is in self._calls
        ]

    def _add(self, call: Any, inputs: list[int], per_step: bool) -> list[int]:
        part = call.operation
        shapes = [tuple(tensor.shape) for tensor in call.input_tensors]
        output_shape = tuple(call.outputs[0].shape)
        name = self._name(part)
        if _kind(part) == "TimeDistributed" and not per_step and len(inputs) == 1:
            part = part.layer
            per_step = True
            shapes = [shapes[0][1:]]
            output_shape = output_shape[1:]
        if _kind(part) == "Masking":
            raise InputError(
                f"Layer {name!r} (Masking) makes later layers skip steps, which pruning and export cannot follow. "
                "Build the model without it, copy the weights with set_weights, and use inputs without padding."
            )
        if _TRAINING_ONLY.fullmatch(_kind(part)):
            return inputs[:1]
        if isinstance(part, keras.Model) and (inner := _opened(part, shapes)):
            return self.follow(inner, inputs, per_step)

        as_is = KerasCall(
            kind=type(part).__name__,
            weights=_arrays(getattr(part, "weights", ())),
            original=part,
            apply=_caller(call, as_written=part is call.operation),
            is_known=False,
        )
        layer = _known(part, as_is, shapes, output_shape) if len(call.outputs) == 1 else None
        if isinstance(layer, DenseLayer) and _activation(part) is None and as_is.weights:
            # An activation that mixes units, such as softmax, needs them all.
            layer = None
        outputs = list(range(self._tensor_count, self._tensor_count + len(call.outputs)))
        self._tensor_count += len(outputs)
        # A dense layer works on the last axis anyway, and much faster without the wrapper.
        wrapped = per_step and type(layer) is not DenseLayer
        self._calls.append(
            (GraphNode(name, layer or as_is, tuple(inputs), tuple(outputs), wrapped), as_is)
        )
        return outputs

    def _name(self, part: Any) -> str:
        """Two nested models may each have a layer of one name."""
        if id(part) not in self._names:
            taken = set(self._names.values())
            name = part.name
            while name in taken:
                name += "_again"
            self._names[id(part)] = name
        return self._names[id(part)]


def _opened(model: Any, shapes: list[tuple[int | None, ...]]) -> Any:
    try:
        inner = _functional(model, shapes[0][1:])
    except InputError:
        return None
    return inner if len(inner.inputs) == len(shapes) else None


def _caller(call: Any, as_written: bool) -> Any:
    if not as_written:
        return lambda layer, inputs: layer(inputs[0])
    keywords = {name: value for name, value in call.arguments.kwargs.items() if name != "training"}
    keywords = {
        name: value
        for name, value in keywords.items()
        if name != "mask" or any(map(_is_tensor, keras.tree.flatten(value)))
    }
    places = {id(tensor): place for place, tensor in enumerate(call.input_tensors)}

    def apply(layer: Any, inputs: Sequence[Any]) -> Any:
        arguments, named = keras.tree.map_structure(
            lambda value: inputs[places[id(value)]] if _is_tensor(value) else value,
            (call.arguments.args, keywords),
        )
        return layer(*arguments, **named)

    return apply


def _is_tensor(value: object) -> bool:
    return isinstance(value, keras.KerasTensor)


def _kind(part: Any) -> str:
    """The name of one of Keras's own classes. A user's class may compute anything, whatever it is called."""
    return type(part).__name__ if type(part).__module__.startswith("keras.") else ""


def _arrays(variables: Sequence[Any]) -> tuple[Floats, ...]:
    return tuple(np.array(variable) for variable in variables)


def _floats(*variables: Any) -> tuple[Floats, ...]:
    return tuple(np.array(variable, dtype=np.float32) for variable in variables)


def _known(
    part: Any, as_is: KerasCall, shapes: list[tuple[Any, ...]], output: tuple[Any, ...]
) -> GraphLayer | None:
    kind = _kind(part)
    config = (
        part.get_config() if kind and kind != "Lambda" and isinstance(part, keras.Layer) else {}
    )
    if (
        config.get("data_format") == "channels_first"
        or not output
        or None in [each[-1] for each in (*shapes, output)]
    ):
        return None
    on_last_axis = np.ravel(config.get("axis", -1)).tolist() in ([-1], [len(output) - 1])
    if kind == "Concatenate" and on_last_axis and config:
        return Concatenation()
    if _KEEPS_UNITS_APART.fullmatch(kind) or (kind == "Activation" and _activation(part)):
        is_plain = config or (kind != "Concatenate" and len(shapes) == 2)
        return (
            replace(as_is, is_known=True)
            if is_plain and all(each[-1] == output[-1] for each in shapes)
            else None
        )
    if len(shapes) > 1 or not config:
        return None
    if kind == "Dense" or (
        re.fullmatch(r"Conv\dD(Transpose)?", kind) and config.get("groups", 1) == 1
    ):
        activation, alpha = _activation(part) or ("linear", 0.0)
        weights = _floats(part.kernel, part.bias if part.use_bias else np.zeros(output[-1]))
        settings = {name: config[name] for name in _CONVOLUTION_SETTINGS if name in config}
        form = DenseLayer if kind == "Dense" else Convolution
        return form(kind=kind, config=settings, weights=weights, activation=activation, alpha=alpha)
    if kind in GATE_COUNTS:
        return _recurrence([part], None)
    if kind == "Bidirectional":
        return _recurrence([part.forward_layer, part.backward_layer], part.merge_mode)
    if kind in ("BatchNormalization", "LayerNormalization") and on_last_axis:
        if config.get("rms_scaling") or config.get("renorm"):
            return None
        settings = {
            name: config[name]
            for name in ("epsilon", "center", "scale", "momentum")
            if name in config
        }
        return PerUnitLayer(kind=kind, config=settings, weights=_floats(*part.weights))
    if kind == "PReLU" and part.alpha.shape[-1] == output[-1]:
        return PerUnitLayer(
            kind=kind, config={"shared_axes": config["shared_axes"]}, weights=_floats(part.alpha)
        )
    if kind in ("Flatten", "Reshape") and output[1:].count(None) < 2:
        return Reshaping(kind=kind, shape=tuple(size or -1 for size in output[1:]))
    return None


def _recurrence(directions: list[Any], merge_mode: str | None) -> Recurrence | None:
    kind = _kind(directions[0])
    configs = [part.get_config() for part in directions]
    settings = [
        {name: each[name] for name in _RECURRENT_SETTINGS if name in each} for each in configs
    ]
    if (
        kind not in GATE_COUNTS
        or configs[0]["stateful"]
        or (merge_mode and configs[0]["go_backwards"])
    ):
        return None
    activations = [
        settings[0].get(name, "linear") for name in ("activation", "recurrent_activation")
    ]
    if not all(isinstance(name, str) and name in ACTIVATIONS for name in activations):
        return None
    if merge_mode and (
        settings[1] != settings[0] | {"go_backwards": True} or _kind(directions[1]) != kind
    ):
        return None
    weights: list[Floats] = []
    for cell in (part.cell for part in directions):
        no_bias = np.zeros((2,) * settings[0].get("reset_after", False) + (cell.kernel.shape[1],))
        weights += _floats(
            cell.kernel, cell.recurrent_kernel, cell.bias if cell.use_bias else no_bias
        )
    return Recurrence(kind=kind, config=settings[0], weights=tuple(weights), merge_mode=merge_mode)


def _activation(part: Any) -> tuple[str, float] | None:
    """The name and alpha of a layer's activation, if it is one of ours."""
    kind = _kind(part)
    config = part.get_config()
    if kind == "ELU":
        return "elu", float(config["alpha"])
    if kind in ("ReLU", "LeakyReLU"):
        slope = float(config["negative_slope"])
        limits = (config.get("max_value"), config.get("threshold", 0))
        if limits == (None, 0):
            return ("leaky_relu", slope) if slope else ("relu", 0.0)
        return ("relu6", 0.0) if limits == (6, 0) and not slope else None
    function = getattr(part, "activation", None)
    if isinstance(function, keras.Layer):
        return _activation(function) if _kind(function) else None
    name = next((name for name in ACTIVATIONS if function is keras.activations.get(name)), None)
    return (name, DEFAULT_ALPHAS.get(name, 0.0)) if name else None


def _needed(nodes: list[GraphNode], output: int) -> list[GraphNode]:
    """Without what only feeds a nested model's unused outputs."""
    wanted = {output}
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    if not kept or kept[0].outputs[0] != output:
        raise InputError("The model's output is not that of a layer, so it is not an autoencoder.")
    return kept[::-1]


def _folded(nodes: list[GraphNode]) -> tuple[GraphNode, ...]:
    readers = Counter(tensor for node in nodes for tensor in node.inputs)
    done = dict[int, GraphNode]()
    for node in nodes:
        before = (
            done.get(node.inputs[0]) if len(node.inputs) == readers[node.inputs[0]] == 1 else None
        )
        if before and (both := _as_one(before.layer, node.layer)):
            main = before if isinstance(before.layer, DenseLayer) else node
            del done[node.inputs[0]]
            node = replace(main, layer=both, inputs=before.inputs, outputs=node.outputs)
        done[node.outputs[0]] = node
    return tuple(done.values())


def _as_one(first: GraphLayer, second: GraphLayer) -> DenseLayer | None:
    if isinstance(first, DenseLayer) and first.activation == "linear":
        if isinstance(second, PerUnitLayer) and second.kind == "BatchNormalization":
            (scale, shift) = second.scale_and_shift()
            (old,) = first.linear_maps()
            return first.with_linear_maps(
                [replace(old, matrix=old.matrix * scale, bias=old.bias * scale + shift)]
            )
        if (
            isinstance(second, KerasCall)
            and second.is_known
            and (found := _activation(second.original))
        ):
            return replace(first, activation=found[0], alpha=found[1])
    if (
        isinstance(first, PerUnitLayer)
        and first.kind == "BatchNormalization"
        and type(second) is DenseLayer
    ):
        (scale, shift) = first.scale_and_shift()
        (kernel, bias) = second.weights
        return replace(second, weights=(scale[:, None] * kernel, bias + shift @ kernel))
    return None


def _check_same(model: Any, graph: Graph, probe: Floats) -> None:
    try:
        expected = np.asarray(
            keras.tree.flatten(model(keras.tree.pack_sequence_as(model._inputs_struct, [probe])))[
                0
            ],
            np.float32,
        )
        found = graph.forward(probe)
    except (
        Exception
    ) as error:  # TensorFlow has error types of its own, and a user's layer may raise anything.
        raise InputError(
            f"Model {graph.name!r} cannot run on inputs of shape {probe.shape[1:]}: {str(error).strip()[:300]}"
        ) from error
    if expected[0].size != probe[0].size:
        raise InputError(
            f"Model {graph.name!r} is not an autoencoder: it takes {probe.shape[1:]} and gives {expected.shape[1:]}."
        )
    # Models in half precision set the tolerance.
    if not np.linalg.norm(found - expected) <= 0.02 * np.linalg.norm(expected) + 1e-6:
        raise InputError(
            f"Model {graph.name!r} does not give the same output layer by layer as it does whole. It may keep a state, "
            "hold weights that are not finite, or draw random numbers. Of a variational autoencoder, decode the mean."
        )
