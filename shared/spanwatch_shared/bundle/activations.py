"""Keras's element-wise activations in NumPy, under Keras's names."""

from collections.abc import Callable

import numpy as np

from spanwatch_shared.arrays import Floats

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772


def _elu(x: Floats, alpha: float) -> Floats:
    result: Floats = np.maximum(x, 0) + alpha * (np.exp(np.minimum(x, 0)) - 1)
    return result


def _sigmoid(x: Floats) -> Floats:
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * x)
    return result


def _gelu(x: Floats) -> Floats:
    # NumPy has no error function; this is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
    t = 1 / (1 + 0.3275911 * np.abs(x) / 2**0.5)
    series = t * (
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
    )
    result: Floats = 0.5 * (x + np.abs(x) * (1 - series * np.exp(-0.5 * x * x)))
    return result


ACTIVATIONS: dict[str, Callable[[Floats, float], Floats]] = {
    "linear": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "relu6": lambda x, _: np.clip(x, 0, 6),
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "elu": _elu,
    "celu": lambda x, _: _elu(x, 1.0),
    "selu": lambda x, _: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "gelu": lambda x, _: _gelu(x),
    "tanh": lambda x, _: np.tanh(x),
    "hard_tanh": lambda x, _: np.clip(x, -1, 1),
    "sigmoid": lambda x, _: _sigmoid(x),
    "hard_sigmoid": lambda x, _: np.clip(x / 6 + 0.5, 0, 1),
    "silu": lambda x, _: x * _sigmoid(x),
    "hard_silu": lambda x, _: x * np.clip(x / 6 + 0.5, 0, 1),
    "softplus": lambda x, _: np.logaddexp(x, 0),
    "softsign": lambda x, _: x / (1 + np.abs(x)),
    "mish": lambda x, _: x * np.tanh(np.logaddexp(x, 0)),
    "exponential": lambda x, _: np.exp(x),
}
"""Each takes the values and `alpha`, which only those in `DEFAULT_ALPHAS` use."""

DEFAULT_ALPHAS = {"leaky_relu": 0.2, "elu": 1.0}
