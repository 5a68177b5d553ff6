"""The kinds of layer that can be pruned. Each module holds one kind's tracing, refit and export."""

from spanwatch_host.networks.layers.base import GraphLayer
from spanwatch_host.networks.layers.concatenation import Concatenation
from spanwatch_host.networks.layers.convolution import Convolution
from spanwatch_host.networks.layers.dense import DenseLayer
from spanwatch_host.networks.layers.keras_layers import UnitwiseLayer
from spanwatch_host.networks.layers.per_unit import BatchNormalisation, LayerNormalisation, PReLU
from spanwatch_host.networks.layers.recurrent import Recurrence
from spanwatch_host.networks.layers.reshaping import Reshaping
from spanwatch_host.networks.layers.traced_call import TracedCall

KINDS: tuple[type[GraphLayer], ...] = (
    DenseLayer,
    Convolution,
    Recurrence,
    BatchNormalisation,
    LayerNormalisation,
    PReLU,
    Reshaping,
    Concatenation,
    UnitwiseLayer,
)
"""They are asked in this order, and the first that recognises a Keras layer takes it."""


def recognise(call: TracedCall) -> GraphLayer | None:
    """Return the layer that computes this call, or None if no kind can prune it."""
    if not call.has_units_on_last_axis:
        return None
    for kind in KINDS:
        if layer := kind.from_keras(call):
            return layer
    return None
