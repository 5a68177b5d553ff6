"""Which mode of a healthy table each mode of another table is. Two runs of `history` may number them differently."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from spanwatch_host.evaluation.frequencies import NUMBERED_MODE, FrequencyTable
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.detector.indicators.frequencies import median
from spanwatch_shared.errors import InputError

_REACH = 0.06
"""How far a mode may lie from its healthy self, once the change of all modes together is taken out."""
_FAR_REACH = 0.25
"""How far a mode that has changed by itself is sought, in log frequency."""
_USUAL_SHARE = 0.5
"""A mode that is found less often than this, against the one found most, may well be missing from another run."""
_COMMON_CHANGES = np.linspace(-0.2, 0.2, 81)
_RENUMBERING_COST = 0.005
"""Close modes keep their numbers where a swap fits no better, as when one has dropped past the other."""
_COMMON_COST = 0.25
"""Of two ways to pair the modes that fit equally well, the one that needs less change is taken."""


@dataclass(frozen=True)
class Paired:
    """Two tables with the same modes, in the same order, under the judged table's names."""

    healthy: FrequencyTable
    table: FrequencyTable
    notes: list[str]
    """All that differs from judging each column against its namesake."""


def pair_modes(healthy: FrequencyTable, table: FrequencyTable, *, by_name: bool) -> Paired:
    """Pair numbered modes by their frequencies, and any others, or all if `by_name`, by their names."""
    healthy_hz = median(healthy.frequencies_hz.T)
    table_hz = median(table.frequencies_hz.T)
    folded = [name.casefold() for name in table.names]
    namesakes = {
        place: folded.index(name.casefold())
        for place, name in enumerate(healthy.names)
        if name.casefold() in folded
    }
    pairs = _pair_by_frequency(healthy_hz, table_hz, namesakes)
    renumbered = {old: new for old, new in pairs.items() if namesakes.get(old) != new}

    def old_mode(place: int) -> str:
        return f"the healthy table's {_described(healthy.names[place], healthy_hz[place])}"

    def new_mode(place: int) -> str:
        return _described(table.names[place], table_hz[place])

    if by_name or not all(map(NUMBERED_MODE.fullmatch, healthy.names + table.names)):
        notes = [
            f"{new_mode(new)} looks like {old_mode(old)}, but columns are paired by name. Check them."
            for old, new in renumbered.items()
        ]
        pairs = namesakes
    else:
        notes = [
            f"{new_mode(new)} is judged against {old_mode(old)}." for old, new in renumbered.items()
        ]
        changed = _pair_the_rest(healthy, table, pairs, {} if renumbered else namesakes)
        notes += [
            f"{new_mode(new)} is judged against {old_mode(old)}, though they lie far apart. Check that they are one mode."
            for old, new in changed.items()
            if np.isfinite(healthy_hz[old] + table_hz[new])
        ]
        pairs |= changed
    if not pairs:
        raise InputError(
            f"The healthy table has {', '.join(healthy.names)}, and the other {', '.join(table.names)}: "
            "they have no mode in common."
        )
    notes += [
        f"{new_mode(place)} is not judged: the healthy table has no such mode."
        for place in range(len(table.names))
        if place not in pairs.values()
    ]
    notes += [
        f"No column holds {old_mode(place)}, so it counts as not found."
        for place in range(len(healthy.names))
        if place not in pairs
    ]
    names = [
        table.names[pairs[place]] if place in pairs else f"healthy_{name}"
        for place, name in enumerate(healthy.names)
    ]
    frequencies_hz = np.full((len(table.times), len(names)), np.nan)
    frequencies_hz[:, list(pairs)] = table.frequencies_hz[:, list(pairs.values())]
    return Paired(
        replace(healthy, names=names, others=_renamed_others(healthy, names)),
        replace(table, names=names, frequencies_hz=frequencies_hz),
        notes,
    )


def _pair_the_rest(
    healthy: FrequencyTable, table: FrequencyTable, pairs: dict[int, int], namesakes: dict[int, int]
) -> dict[int, int]:
    """Pair modes that are left over, since one may be the very mode that has changed.

    That takes two signs out of three: they are namesakes, they lie within reach, and both are usually found.
    """
    changes = np.log(median(table.frequencies_hz.T) / median(healthy.frequencies_hz.T)[:, None])
    # An empty column contradicts no frequency.
    distances = np.nan_to_num(np.abs(changes))
    signs = (distances < _FAR_REACH).astype(int)
    signs += _is_usual(healthy)[:, None] & _is_usual(table)
    signs[list(namesakes), list(namesakes.values())] += 1
    signs[list(pairs)] = 0
    signs[:, list(pairs.values())] = 0
    gains = np.where(signs >= 2, signs + 1 / (1 + distances), 0)
    old, new = linear_sum_assignment(gains, maximize=True)
    is_pair = gains[old, new] > 0
    return dict(zip(old[is_pair].tolist(), new[is_pair].tolist(), strict=True))


def _is_usual(table: FrequencyTable) -> Mask:
    counts = np.isfinite(table.frequencies_hz).sum(axis=0)
    return np.asarray(counts > _USUAL_SHARE * counts.max())


def _renamed_others(healthy: FrequencyTable, names: list[str]) -> dict[str, Floats]:
    """Let each mode's damping and MAC follow it to its new name."""
    stems = {
        old.removesuffix("_hz"): new.removesuffix("_hz")
        for old, new in zip(healthy.names, names, strict=True)
    }
    renamed = {}
    for heading, values in healthy.others.items():
        stem, joint, ending = heading.rpartition("_")
        renamed[stems.get(stem, stem) + joint + ending] = values
    return renamed


def _described(name: str, hertz: float) -> str:
    return f"{name} ({hertz:#.3g} Hz)" if np.isfinite(hertz) else f"{name} (empty)"


def _pair_by_frequency(
    healthy_hz: Floats, table_hz: Floats, namesakes: dict[int, int]
) -> dict[int, int]:
    """Give each healthy mode's place in the table, allowing for a change of all frequencies together."""
    changes = np.log(table_hz / healthy_hz[:, None])
    renumbering = np.full(changes.shape, _RENUMBERING_COST)
    renumbering[list(namesakes), list(namesakes.values())] = 0
    best: dict[int, int] = {}
    least_cost = np.inf
    for common in _COMMON_CHANGES:
        distances = np.fmin(np.abs(changes - common), _REACH)
        costs = distances + renumbering * (distances < _REACH)
        old, new = linear_sum_assignment(costs)
        cost = costs[old, new].sum() + _COMMON_COST * abs(common)
        if cost < least_cost:
            least_cost = cost
            is_near = distances[old, new] < _REACH
            best = dict(zip(old[is_near].tolist(), new[is_near].tolist(), strict=True))
    return best
