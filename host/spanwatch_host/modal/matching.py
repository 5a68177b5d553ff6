"""Which mode is which, between models, days and nodes: by frequency and, where it is known, by shape."""

from collections.abc import Sequence

import numpy as np

from spanwatch_shared.arrays import Complexes, Floats

_REACH = 0.04
_REACH_BY_SHAPE = 0.2
"""How far a mode may move against the others and keep its identity: little, unless its shape vouches for it."""
_LEAST_MAC = 0.7
_SHAPED_CHANNELS = 3
"""On fewer channels, different modes are too often alike for a shape to vouch for one."""
_SHIFT_COST = 0.75
"""Of the largest common shift, in matches. It is under 1, so that a lone mode can be followed."""
_MOST_SHIFT = 0.15
_REACH_ALONE = 0.12
"""The same sensors hear the same modes, so one may move this far against the rest with no shape to vouch for it."""
_FURTHEST_SHIFT = 0.75
"""As a log ratio: all frequencies halved, as when a cable goes slack."""
_PATTERN_MODES = 3
"""So many modes must keep their pattern to vouch for a shift past `_MOST_SHIFT`."""
_RIVAL_FACTOR = 2.5
"""Another partner is ruled out if it is so many times further off, in frequency or in 1 - MAC."""
_RIVAL_MARGIN = 0.03
"""Shapes that differ by less than this in MAC rule out nothing."""


def match_modes(
    known_hz: Sequence[float] | Floats,
    found_hz: Sequence[float] | Floats,
    known_shapes: Floats | None = None,
    found_shapes: Floats | None = None,
    *,
    most_shift: float = _MOST_SHIFT,
    reach: float = _REACH,
) -> list[int | None]:
    """For each known mode, its place among the found ones, or None. No found mode is given twice.

    Shapes are (modes, channels), on the same channels. All frequencies may have moved together by `most_shift`, as
    temperature moves them, and each by `reach` against the rest. A frequency that is NaN matches nothing.
    """
    gaps = np.log(np.asarray(found_hz, dtype=float) / np.asarray(known_hz, dtype=float)[:, None])
    unlike = np.zeros(gaps.shape)
    if known_shapes is not None and found_shapes is not None and gaps.size:
        unlike = (1 - mac(known_shapes, found_shapes)) / (1 - _LEAST_MAC)
        reach = _REACH_BY_SHAPE if known_shapes.shape[1] >= _SHAPED_CHANNELS else reach
    best_fit = 0.0
    best = dict[int, int]()
    for shift in [0.0, *gaps[(np.abs(gaps) < most_shift) & (unlike < 1)].tolist()]:
        costs = np.hypot((gaps - shift) / reach, unlike)
        pairs = _cheapest_pairs(costs)
        fit = sum(1 - costs[pair] for pair in pairs.items()) - (
            shift and _SHIFT_COST * abs(shift) / most_shift
        )
        if fit > best_fit:
            best_fit = fit
            best = pairs
    return [best.get(known) for known in range(len(gaps))]


def match_surely(
    known_hz: Floats, found_hz: Floats, known_shapes: Floats, found_shapes: Floats
) -> dict[int, int]:
    """Pair the modes that the same sensors heard at two times, and leave out each pair that is in doubt.

    Modes may have moved far, together or alone. Returns the place of each found mode, by that of its known one.
    """
    pairs: dict[int, int] = {}
    for most_shift in (_FURTHEST_SHIFT, _MOST_SHIFT):
        matches = match_modes(
            known_hz,
            found_hz,
            known_shapes,
            found_shapes,
            most_shift=most_shift,
            reach=_REACH_ALONE,
        )
        pairs = {known: found for known, found in enumerate(matches) if found is not None}
        if len(pairs) >= _PATTERN_MODES:
            break
    if not pairs:
        return pairs
    gaps = np.log(found_hz / known_hz[:, None])
    moves = np.abs(gaps - np.median([gaps[pair] for pair in pairs.items()]))
    unlike = 1 - mac(known_shapes, found_shapes)
    return {
        known: found
        for known, found in pairs.items()
        if not _has_rival(known, found, moves, unlike)
    }


def _has_rival(known: int, found: int, moves: Floats, unlike: Floats) -> bool:
    """Tell whether either mode of a pair has another partner that neither frequency nor shape rules out."""
    near = moves < _RIVAL_FACTOR * moves[known, found]
    alike = unlike < _RIVAL_FACTOR * unlike[known, found] + _RIVAL_MARGIN
    rivals = near & alike
    rivals[known, found] = False
    return bool(rivals[known].any() or rivals[:, found].any())


def mac(first: Complexes | Floats, second: Complexes | Floats) -> Floats:
    """The modal assurance criterion of each shape in `first` with each in `second`, both (shapes, channels)."""
    lengths = np.outer(np.sum(np.abs(first) ** 2, axis=1), np.sum(np.abs(second) ** 2, axis=1))
    return np.asarray(np.abs(first.conj() @ second.T) ** 2 / lengths)


def _cheapest_pairs(costs: Floats) -> dict[int, int]:
    pairs: dict[int, int] = {}
    for known, found in sorted(
        np.argwhere(costs < 1).tolist(), key=lambda pair: costs[pair[0], pair[1]]
    ):
        if known not in pairs and found not in pairs.values():
            pairs[known] = found
    return pairs
