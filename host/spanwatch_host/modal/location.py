"""Where a structure has changed. Modal flexibility, the sum of φ²/ω² at a sensor, rises most near lost stiffness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats, Mask

_CHANGED_SIGMAS = 4.5
"""A change is so many standard errors: of one sensor's rise, of one frequency, or of all differences together."""
_AHEAD_SIGMAS = 1.0
"""A place is named if its rise is so far ahead of no rise, and of the rise in every other span."""
_LEAST_RISE = 0.005
_MOST_SQUARE = 9.0
"""Of one mode's difference, in standard errors, in the sum over all modes: a shape can be spoilt by a neighbour."""


@dataclass(frozen=True)
class ModalState:
    """The same modes at the same sensors, at one time. NaN is what was not measured."""

    frequencies_hz: Floats
    amplitudes: Floats
    """Shape (modes, sensors). Neither signs nor the scale of a mode matter."""
    frequency_scatter: Floats | float
    """The standard error of each frequency against the others, as a share of it."""
    amplitude_scatter: Floats | float
    """The standard error of each amplitude against the mode's others, as a share of it."""


@dataclass(frozen=True)
class Location:
    rises: Floats
    """At each sensor, with the common shift taken out, as a share of the healthy flexibility."""
    errors: Floats
    """Their standard errors. Both are NaN at a sensor that measured nothing."""
    changed: bool = False
    """Whether the modes differ by more than their scatter, once the common shift is taken out."""
    sensor: int | None = None
    """The one nearest the likely place. It is None, as are the next two, if nothing changed or no place stands out."""
    span: str | None = None
    position_m: float | None = None

    @property
    def sigmas(self) -> Floats:
        return self.rises / (self.errors + 1e-12)

    @property
    def ranking(self) -> list[int]:
        """All sensors, the one nearest the likely place first."""
        order: list[int] = np.argsort(-self.rises, kind="stable").tolist()
        return sorted(order, key=lambda sensor: sensor != self.sensor)


def locate(
    healthy: ModalState,
    present: ModalState,
    *,
    damping: Floats | float = 0.0,
    spans: Sequence[str | None] | None = None,
    positions_m: Sequence[float | None] | None = None,
) -> Location:
    """Find whether the modes have changed, and the likely place of a loss of stiffness.

    `damping` has an entry for each mode. `spans` and `positions_m` have one for each sensor.
    """
    ratios = present.frequencies_hz / healthy.frequencies_hz
    known = (np.abs(healthy.amplitudes * present.amplitudes) > 0) & np.isfinite(ratios)[:, None]
    known &= known.sum(axis=1, keepdims=True) > 1
    nowhere = np.full(known.shape[1], np.nan)
    if not np.isfinite(ratios).any():
        return Location(nowhere, nowhere)
    shift = float(np.nanmedian(ratios[known.any(axis=1)] if known.any() else ratios))
    changed = _has_changed(healthy, present, known, shift, damping)
    if not known.any():
        return Location(nowhere, nowhere, changed)
    (before, errors_before) = _flexibility(healthy, known, 1)
    (after, errors_after) = _flexibility(present, known, shift)
    # A share of the sensor's own flexibility is fair to a stiff span, but would be mostly noise beside a support.
    scales = np.where(known.any(axis=0), np.sqrt(before * before.max()), np.nan)
    rises = (after - before) / scales
    steps = np.concatenate([errors_before, errors_after]) / scales
    errors = np.linalg.norm(steps, axis=0)
    top = int(np.nanargmax(rises))
    # Local damage shows first in the high modes, which then vouch for a faint rise. Low modes that differ plainly,
    # and yet make no plain rise, show instead that the two days differ by more than either's scatter.
    is_vouched_for = changed and _low_mode_sigmas(healthy, present, known) < _CHANGED_SIGMAS
    if not rises[top] > max(
        (_AHEAD_SIGMAS if is_vouched_for else _CHANGED_SIGMAS) * errors[top], _LEAST_RISE
    ):
        return Location(rises, errors, changed)
    span = spans[top] if spans else None
    rivals = [
        n for n in np.flatnonzero(known.any(axis=0)).tolist() if spans and span and spans[n] != span
    ]
    if any(
        rises[top] - rises[n] < _AHEAD_SIGMAS * np.linalg.norm(steps[:, top] - steps[:, n])
        for n in rivals
    ):
        return Location(rises, errors, changed=True)
    return Location(rises, errors, True, top, span, positions_m[top] if positions_m else None)


def _has_changed(
    healthy: ModalState, present: ModalState, known: Mask, shift: float, damping: Floats | float
) -> bool:
    """Judge each frequency alone, then all frequencies and shapes together. High modes show what flexibility hides."""
    changes = np.abs(np.log(present.frequencies_hz / healthy.frequencies_hz / shift))
    sigmas = changes / (np.hypot(healthy.frequency_scatter, present.frequency_scatter) + 1e-12)
    # A pole can settle anywhere in a broad peak, so a mode that decides alone must have left its half-power band.
    if np.any((sigmas > _CHANGED_SIGMAS) & (changes > 2 * damping)):
        return True
    counts = known.sum(axis=1)
    of_shapes = _shape_squares(healthy, present, known)
    # A shape errs mostly by taking in a little of its neighbours, so it has fewer ways to err than it has sensors.
    freedoms = np.concatenate([np.clip((counts - 1) / 2, 0, 4), np.isfinite(changes)])
    squares = np.minimum(np.nan_to_num(np.concatenate([of_shapes, sigmas**2])), _MOST_SQUARE)
    return bool(freedoms @ (squares - 1) > _CHANGED_SIGMAS * np.sqrt(2 * freedoms.sum()))


def _shape_squares(healthy: ModalState, present: ModalState, known: Mask) -> Floats:
    """Measure each shape's difference: its mean square over the sensors, in standard errors."""
    before, after = (np.sqrt(_shares(state, known)) for state in (healthy, present))
    errors = np.hypot(before * healthy.amplitude_scatter, after * present.amplitude_scatter)
    return np.asarray(
        np.nansum(((after - before) / (errors + 1e-12)) ** 2, axis=1)
        / np.maximum(known.sum(axis=1), 1)
    )


def _low_mode_sigmas(healthy: ModalState, present: ModalState, known: Mask) -> float:
    """Measure the shapes' difference in standard errors, with each mode weighted by its part in the flexibility."""
    weights = np.where(known.any(axis=1), healthy.frequencies_hz**-2.0, 0)
    return float(np.sqrt(np.average(_shape_squares(healthy, present, known), weights=weights)))


def _shares(state: ModalState, known: Mask) -> Floats:
    squares = np.where(known, state.amplitudes, 0) ** 2
    return np.asarray(squares / (squares.sum(axis=1, keepdims=True) + 1e-300))


def _flexibility(state: ModalState, known: Mask, shift: float) -> tuple[Floats, Floats]:
    """At each sensor, and how one standard error of each input would move it: shape (inputs, sensors)."""
    shares = _shares(state, known)
    terms = np.nan_to_num(shares * (shift / state.frequencies_hz[:, None]) ** 2)
    by_frequency = 2 * terms * np.reshape(state.frequency_scatter, (-1, 1))
    steps = 2 * terms * state.amplitude_scatter
    by_amplitude = steps[:, :, None] * (np.eye(known.shape[1]) - shares[:, None, :])
    return terms.sum(axis=0), np.nan_to_num(np.concatenate([by_frequency, *by_amplitude]))
