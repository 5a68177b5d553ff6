"""Made-up days, and the changes of `changes`, applied straight to the network's inputs: quick enough to train on."""

import numpy as np
from numpy.random import Generator

from spanwatch_host.building.changes import PEAK_POWER, SHAPE_POWER, draw_drops
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle.schema import Normaliser
from spanwatch_shared.signal.features import SpectrumFeatures

_MODE_REACH = 0.08
"""A mode rules the spectrum within about this share of its frequency."""
_PEAK_REACH = 0.025
"""Its damping decides the height within about this share."""
_LOAD_TERMS = 6
"""Traffic's spectrum is smooth: it has no more turns than this across the band."""

# Standard deviations. Those of power are in its natural logarithm.
_DAY_LOAD = 0.3
_DAY_MODE_POWER = 0.4
_SHAPE_COHERENCE = 0.15


class RowChanges:
    """Varies normalised inputs of shape (rows, inputs), each row in a way of its own."""

    def __init__(
        self, features: SpectrumFeatures, normaliser: Normaliser, modes_hz: Floats
    ) -> None:
        self._bins_hz = features.bins_hz
        self._channels = features.channel_count
        self._mean = normaliser.mean.reshape(-1, len(self._bins_hz))
        self._scale = normaliser.scale.reshape(self._mean.shape)
        distances = np.log(self._bins_hz / modes_hz[:, None])
        near = np.exp(-((distances / _MODE_REACH) ** 2) / 2)
        self._near = near / np.maximum(near.sum(axis=0), 1)
        self._peaks = 1 / (1 + (distances / _PEAK_REACH) ** 2)
        turns = np.arange(1, _LOAD_TERMS + 1)[:, None]
        self._loads = np.cos(np.pi * turns * np.linspace(0, 1, len(self._bins_hz))) / np.sqrt(turns)

    def on_another_day(self, inputs: Floats, rng: Generator) -> Floats:
        """Give the same structure other traffic: another load spectrum, and each mode driven more or less hard."""
        count = len(inputs)
        added = np.zeros((count, *self._mean.shape))
        power = added[:, : self._channels]
        power += _mixed(self._loads, _DAY_LOAD, (count, self._channels), rng)
        power += _mixed(self._near, _DAY_MODE_POWER, (count, 1), rng)
        return self._with_added(inputs, added)

    def changed(self, inputs: Floats, rng: Generator) -> Floats:
        """Give the same traffic another structure: half the modes lower, and each with another damping and shape."""
        count = len(inputs)
        inputs = self.lowered(inputs, draw_drops((count, len(self._near)), rng))

        added = np.zeros((count, *self._mean.shape))
        power = added[:, : self._channels]
        coherence = added[:, self._channels :]
        power += _mixed(self._peaks, PEAK_POWER, (count, 1), rng)
        power += _mixed(self._near, SHAPE_POWER, power.shape[:2], rng)
        coherence += _mixed(self._near, _SHAPE_COHERENCE, coherence.shape[:2], rng)
        return self._with_added(inputs, added)

    def lowered(self, inputs: Floats, drops: Floats) -> Floats:
        """Move each mode's part of the curves down. `drops` has shape (rows, modes), and 0.02 is 2%."""
        curves = inputs.reshape(-1, *self._mean.shape) * self._scale + self._mean
        bins = np.arange(len(self._bins_hz))
        places = np.interp(self._bins_hz / (1 - drops @ self._near), self._bins_hz, bins)[:, None]
        below = np.minimum(places.astype(int), len(bins) - 2)
        low = np.take_along_axis(curves, below, axis=2)
        high = np.take_along_axis(curves, below + 1, axis=2)
        return self._with_added(inputs, low + (places - below) * (high - low) - curves)

    def _with_added(self, inputs: Floats, added: Floats) -> Floats:
        """Add to the curves. Each channel is divided by its own level, so its mean logarithm stays."""
        power = added[:, : self._channels]
        power -= power.mean(axis=-1, keepdims=True)
        return np.asarray(inputs + (added / self._scale).reshape(inputs.shape), dtype=np.float32)


def _mixed(curves: Floats, spread: float, shape: tuple[int, ...], rng: Generator) -> Floats:
    """Draw sums of these curves with normal weights, of shape (*shape, bins)."""
    return np.asarray(rng.normal(scale=spread, size=(*shape, len(curves))) @ curves)
