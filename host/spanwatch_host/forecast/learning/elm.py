"""The extreme learning machine: a hidden layer that is drawn or searched, and output weights that are solved for."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from spanwatch_host.forecast.learning import woa
from spanwatch_shared.arrays import Floats, Ints
from spanwatch_shared.errors import InputError

ACTIVATIONS = ("sigmoid", "sine", "hardlim")
NEURONS = 20
_GAIN_REACH = 3.0
_RIDGE_PER_ROW = 5e-5
"""Stands in for the pseudo-inverse, at a fraction of its cost."""


@dataclass(frozen=True)
class Elm:
    activation: str
    hidden: Floats
    """(neurons, inputs + 1): each neuron's weights, then its threshold."""
    output: Floats

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(self.output @ activate(self.hidden @ _with_ones(inputs), self.activation))


def activate(sums: Floats, activation: str) -> Floats:
    """In place."""
    if activation == "sigmoid":
        sums *= 0.5
        np.tanh(sums, out=sums)
        sums += 1
        sums *= 0.5
    elif activation == "sine":
        np.sin(sums, out=sums)
    elif activation == "hardlim":
        sums[...] = sums >= 0
    else:
        raise InputError(
            f"there is no activation {activation!r}. Choose from {', '.join(ACTIVATIONS)}."
        )
    return sums


def fit_elm(
    inputs: Floats,
    targets: Floats,
    rng: Generator,
    *,
    activation: str = "sigmoid",
    neurons: int = NEURONS,
) -> Elm:
    """The plain machine: weights drawn from −1 to 1, and the Moore–Penrose solution."""
    hidden = rng.uniform(-1, 1, (neurons, inputs.shape[1] + 1))
    return Elm(
        activation,
        hidden,
        np.linalg.pinv(activate(hidden @ _with_ones(inputs), activation).T) @ targets,
    )


def fit_woa_elm(
    inputs: Floats,
    targets: Floats,
    rng: Generator,
    *,
    owners: Ints | None = None,
    activation: str = "sigmoid",
    neurons: int = NEURONS,
) -> tuple[Elm, Floats]:
    """The machine whose hidden layer WOA chose for the least training error, and the search's progress as RMSE.

    A whale holds every weight and threshold. Given `owners`, the factor that each input encodes, it also holds a gain
    for each factor and one for the thresholds. Weights within ±1 leave a sigmoid nearly straight over inputs of 0–1,
    and among hundreds of weights WOA cannot find those few that should be steep; among a dozen gains it can.
    """
    columns = _with_ones(inputs).astype(np.float32)
    wanted = targets.astype(np.float32)
    size = neurons * len(columns)
    gained = None if owners is None else np.append(owners, owners.max(initial=-1) + 1)
    sums = np.empty((woa.WHALES * neurons, len(inputs)), np.float32)
    penalty = _RIDGE_PER_ROW * len(inputs) * (0.01 if owners is None else 1) * np.eye(neurons)

    def layers(pod: Floats) -> Floats:
        hidden = pod[:, :size].reshape(len(pod), neurons, -1)
        return (
            hidden if gained is None else hidden * np.exp(_GAIN_REACH * pod[:, None, size + gained])
        )

    def errors(pod: Floats) -> Floats:
        np.matmul(layers(pod).reshape(len(sums), -1).astype(np.float32), columns, out=sums)
        units = activate(sums, activation).reshape(len(pod), neurons, -1)
        gram = units @ units.transpose(0, 2, 1) + penalty
        output = np.linalg.solve(gram, (units @ wanted)[..., None]).astype(np.float32)
        return np.asarray(
            np.sqrt((((output.transpose(0, 2, 1) @ units)[:, 0] - wanted) ** 2).mean(axis=1))
        )

    bound = np.ones(size if gained is None else size + gained[-1] + 1)
    found = woa.minimise(errors, -bound, bound, rng)
    hidden = layers(found.position[None])[0]
    units = activate(hidden @ columns, activation)
    return Elm(
        activation, hidden, np.linalg.solve(units @ units.T + penalty, units @ targets)
    ), found.progress


def _with_ones(inputs: Floats) -> Floats:
    return np.vstack([inputs.T, np.ones(len(inputs), inputs.dtype)])
