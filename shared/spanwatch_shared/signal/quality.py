"""Which frames of signal cannot be trusted. No check depends on gain or offset."""

from enum import IntEnum

import numpy as np

from spanwatch_shared.arrays import Floats, Ints, Mask

ABSURD = 1e9
"""No accelerometer reads this many m/s²; loggers write such values for a missing one."""
_FLAT_PARTS = 4
_SPIKE_SHARE = 0.2
_SPIKE_REACH = 12
_SPIKE_OVER_NEIGHBOURS = 60
_RINGING = 4
_CLIPPED_SHARE = 0.01
_FINE_STEPS = 32


class Fault(IntEnum):
    NONE = 0
    SPIKING = 1
    CLIPPED = 2
    FLAT = 3
    MISSING = 4


def find_faults(frames: Floats) -> Ints:
    """A `Fault` for each frame, from frames of shape (..., samples)."""
    length = frames.shape[-1]
    steps = np.diff(frames, axis=-1)
    steps *= steps
    part = (length - 1) // _FLAT_PARTS
    parts = (
        steps[..., : part * _FLAT_PARTS].reshape(*frames.shape[:-1], _FLAT_PARTS, part).sum(axis=-1)
    )

    faults = np.zeros(frames.shape[:-1], dtype=np.int8)
    # In a short frame one ordinary step holds a large share, so the limit is never under five standard deviations.
    spiking = steps.max(axis=-1) > max(_SPIKE_SHARE, 25 / length) * parts.sum(axis=-1)
    if spiking.any():
        spiking[spiking] = _are_spikes(steps[spiking])
        faults[spiking] = Fault.SPIKING

    top = frames.max(axis=-1, keepdims=True)
    bottom = frames.min(axis=-1, keepdims=True)
    on_rails = ((frames == top) | (frames == bottom)).sum(axis=-1) > max(6, _CLIPPED_SHARE * length)
    if on_rails.any():
        # A coarse converter also repeats its extremes when all is quiet, but then they are few steps apart.
        smallest = np.where(steps[on_rails] > 0, steps[on_rails], np.inf).min(axis=-1)
        on_rails[on_rails] = (top - bottom)[on_rails][:, 0] > _FINE_STEPS * np.sqrt(smallest)
        faults[on_rails] = Fault.CLIPPED

    faults[(parts == 0).any(axis=-1)] = Fault.FLAT
    faults[~np.isfinite(top - bottom)[..., 0]] = Fault.MISSING
    return faults


def _are_spikes(squared_steps: Floats) -> Mask:
    """A vehicle can hold as much of a quiet frame, but it shakes the samples around it. A hit leaves them ringing."""
    places = np.arange(squared_steps.shape[-1]) - squared_steps.argmax(axis=-1)[:, None]

    def level(first: int, last: int) -> Floats:
        near = (places >= first) & (places <= last)
        return np.asarray(squared_steps.sum(axis=-1, where=near) / np.maximum(near.sum(axis=-1), 1))

    around = (level(-_SPIKE_REACH, -3) + level(3, _SPIKE_REACH)) / 2
    ringing = level(3, 3 * _SPIKE_REACH) > _RINGING * level(-3 * _SPIKE_REACH, -3)
    # At a frame's end there is nothing to tell them apart by, and the taper leaves nothing of either.
    inside = places[:, -1] > _SPIKE_REACH
    return np.asarray(
        (squared_steps.max(axis=-1) > _SPIKE_OVER_NEIGHBOURS * around) & ~ringing & inside
    )
