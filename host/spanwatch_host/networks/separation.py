"""How well an autoencoder's error tells anomalous inputs from healthy ones, and anomalies made from healthy inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.metrics import roc_auc_score
from sklearn.utils.extmath import randomized_svd

from spanwatch_host.networks.graph import Graph
from spanwatch_shared.arrays import Floats, Ints

FALSE_ALARM_RATE = 0.01
"""The share of healthy inputs that may lie over the threshold."""
_STRENGTHS = (0.1, 1.0)
"""The RMS of a made-up change, in standard deviations of the healthy inputs: from hard to see, to plain."""
_PATTERNS = 4
_STRETCHES = (0.02, 0.2)
_SHORTEST_STRETCHED = 32
"""Fewer values than this are more likely separate features than a series, and most stretches would move none."""


@dataclass(frozen=True)
class Separation:
    """A detector's figures. An input's score is the mean squared error of its reconstruction."""

    auc: float
    """The chance that an anomalous input scores higher than a healthy one."""
    threshold: float
    """The score that `FALSE_ALARM_RATE` of the healthy inputs exceed. No anomalous input has a say in it."""
    detection_rate: float
    """The share of the anomalous inputs over the threshold."""


def measure_separation(graph: Graph, healthy: Floats, anomalous: Floats) -> Separation:
    """Measure a network as a detector, on healthy inputs that it was not fitted to."""
    return separation_of(
        reconstruction_errors(graph, healthy), reconstruction_errors(graph, anomalous)
    )


def separation_of(healthy_scores: Floats, anomalous_scores: Floats) -> Separation:
    """Measure a detector by its scores, one for each input."""
    labels = np.repeat([False, True], [len(healthy_scores), len(anomalous_scores)])
    threshold = float(np.quantile(healthy_scores, 1 - FALSE_ALARM_RATE, method="higher"))
    return Separation(
        auc=float(roc_auc_score(labels, np.concatenate([healthy_scores, anomalous_scores]))),
        threshold=threshold,
        detection_rate=float(np.mean(anomalous_scores > threshold)),
    )


def reconstruction_errors(graph: Graph, inputs: Floats) -> Floats:
    """Return each input's mean squared error. One that overflows gets the largest float32."""
    errors = []
    with np.errstate(over="ignore", invalid="ignore"):
        for part in graph.parts(inputs):
            difference = graph.forward(part).reshape(part.shape) - graph.targets(part)
            flat = difference.reshape(len(part), -1)
            errors.append(np.einsum("ij,ij->i", flat, flat) / flat.shape[1])
    largest = float(np.finfo(np.float32).max)
    return np.asarray(np.nan_to_num(np.concatenate(errors), nan=largest, posinf=largest))


def made_up_anomalies(healthy: Floats, rng: Generator) -> Floats:
    """Change each healthy input in one general way, for inputs whose meaning is not known.

    The result has the shape of `healthy`, whose first axis counts the inputs. The kinds of change take turns, and
    their strengths vary widely, so that neither a poor detector nor a good one finds all of them or none.
    """
    series = healthy.reshape(len(healthy), _length(healthy), -1)
    deviations = series - series.mean(axis=0)
    spread = math.sqrt(np.mean(np.square(deviations), dtype=np.float64)) or 1.0
    anomalous = series.astype(np.float32)
    kinds = made_up_kinds(healthy)
    for kind, addition in enumerate(_ADDITIONS[: len(healthy)]):
        turn = kinds == kind
        added = addition(deviations[turn], rng)
        rms = np.sqrt(np.mean(np.square(added), axis=(1, 2), keepdims=True))
        strengths = made_up_strengths(rms.shape, rng)
        anomalous[turn] += added * (spread * strengths / np.where(rms > 0, rms, 1))
    if (turn := kinds == len(_ADDITIONS)).any():
        anomalous[turn] = _stretched(series[turn], rng)
    return anomalous.reshape(healthy.shape)


def made_up_kinds(inputs: Floats) -> Ints:
    """Number the kind of change that `made_up_anomalies` gives each of these inputs."""
    can_stretch = _length(inputs) >= _SHORTEST_STRETCHED
    count = len(_ADDITIONS) + 1 if can_stretch else len(_ADDITIONS)
    return np.arange(len(inputs)) % count


def made_up_strengths(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Draw the strengths of changes, from a tenth to one."""
    return _log_uniform(_STRENGTHS, shape, rng)


def _log_uniform(limits: tuple[float, float], shape: tuple[int, ...], rng: Generator) -> Floats:
    low, high = limits
    return np.exp(rng.uniform(math.log(low), math.log(high), shape))


def _length(inputs: Floats) -> int:
    return int(next((size for size in inputs.shape[1:] if size > 1), 1))


def _stretched(series: Floats, rng: Generator) -> Floats:
    """Stretch inputs along their length, which moves the frequencies of a waveform or the peaks of a spectrum.

    Values are moved and never blended, because a blend is smoother than its parts, and so easier to reconstruct.
    """
    count, length, _ = series.shape
    changes = _log_uniform(_STRETCHES, (count, 1), rng)
    ratios = 1 + changes * rng.choice([-1, 1], (count, 1))
    places = np.rint(np.arange(length) * ratios).astype(int)
    mirrored = np.minimum(places, 2 * length - 1 - places)
    return np.take_along_axis(series, mirrored[..., None], axis=1)


# Each addition takes deviations from the mean input, of shape (inputs, length, channels), and returns what to add.


def _louder(deviations: Floats, rng: Generator) -> Floats:
    """Make more of what is there, by another gain in each channel."""
    count, _, channels = deviations.shape
    return deviations * rng.random((count, 1, channels))


def _resonance(deviations: Floats, rng: Generator) -> Floats:
    """Strengthen the patterns that the inputs share, and not their noise. A network of least loss passes these on."""
    flat = deviations.reshape(len(deviations), -1).astype(np.float64)
    axes = randomized_svd(flat, min(_PATTERNS, *flat.shape), random_state=0)[2]
    gains = rng.random((len(flat), len(axes)))
    return np.asarray((flat @ axes.T * gains) @ axes).reshape(deviations.shape)


def _bump(deviations: Floats, rng: Generator) -> Floats:
    """Raise or lower one part: a knock in a waveform, a new peak in a spectrum, or one feature out of its range."""
    count, length, channels = deviations.shape
    centres = rng.integers(length, size=(count, 1, 1))
    widths = length * _log_uniform((0.01, 0.3), (count, 1, 1), rng)
    shape = np.exp(-np.square((np.arange(length)[:, None] - centres) / widths))
    return np.asarray(shape * rng.normal(size=(count, 1, channels)))


def _tone(deviations: Floats, rng: Generator) -> Floats:
    """Add a sine of any frequency."""
    count, length, channels = deviations.shape
    steps = rng.uniform(0, np.pi, (count, 1, 1))
    phases = rng.uniform(0, 2 * np.pi, (count, 1, channels))
    return np.asarray(np.sin(steps * np.arange(length)[:, None] + phases))


def _noise(deviations: Floats, rng: Generator) -> Floats:
    """Add noise to each value, in proportion to how much that value varies."""
    return np.asarray(rng.normal(size=deviations.shape) * deviations.std(axis=0))


_ADDITIONS: tuple[Callable[[Floats, Generator], Floats], ...] = (
    _louder,
    _resonance,
    _bump,
    _tone,
    _noise,
)
