"""Gives each mode of a structure one number, whichever node and model follows it."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from spanwatch_host.modal.matching import match_modes

MOST_MODES = 64
"""Of one structure. A further one gets no number."""
_INSTALLED_WITHIN_S = 86400.0
"""The modes of nodes that are installed together are numbered together, from the lowest."""
_LONE_SHIFT = 0.04
"""Between nodes, a single pair of modes is no sign of a common shift that is larger than this."""


class Limits(msgspec.Struct, frozen=True):
    """A mode's frequency in Hz, at each of its model's `knots_c`."""

    baseline: tuple[float, ...]
    watch: tuple[float, ...]
    alarm: tuple[float, ...]
    """These two hold if this mode drops alone."""
    common_alarm: tuple[float, ...]
    """This one holds if all modes drop together."""


class ModelMode(msgspec.Struct, frozen=True, omit_defaults=True):
    frequency_hz: float
    shape: tuple[float, ...] | None = None
    limits: Limits | None = None


class NodeModel(msgspec.Struct, frozen=True):
    """A model as one node has run it. Without its file, the hub knows only the frequencies that it has reported."""

    node: str
    model_id: str
    first_seen: float
    """When its first report arrived."""
    first_time: float
    """When its earliest report was made."""
    modes: tuple[ModelMode | None, ...]
    """In the order of a report's `frequencies_hz`. None is one that has yet to be found."""
    channels: tuple[str, ...] = ()
    knots_c: tuple[float, ...] = ()
    """Limits are linear between these temperatures. With one knot, they do not depend on temperature."""


@dataclass(frozen=True)
class Numbering:
    models: dict[tuple[str, str], NodeModel]
    """By node and model id, oldest first."""
    numbers: dict[tuple[str, str], tuple[int | None, ...]]
    """The number of each mode of each of those."""
    frequencies_hz: dict[int, float]
    """Each number's frequency in the newest baseline that has it, from the lowest."""

    def of_node(self, node: str) -> dict[str, tuple[int | None, ...]]:
        """By model id."""
        return {
            model_id: numbers
            for (owner, model_id), numbers in self.numbers.items()
            if owner == node
        }

    def name(self, number: int) -> str:
        return f"Mode {number} ({self.frequencies_hz[number]:.3g} Hz)"


def number_modes(models: Sequence[NodeModel]) -> Numbering:
    """`models` are those of one structure. A later one changes no number: a mode that it adds gets the next."""
    models = sorted(models, key=lambda model: (model.first_seen, model.first_time, model.node))
    known_hz: list[float] = []
    seen: dict[str, dict[int, tuple[ModelMode, tuple[str, ...]]]] = {}
    found: dict[tuple[str, str], dict[int, int]] = {}
    ranks: list[tuple[int, float]] = []
    for order, model in enumerate(models):
        modes = {place: mode for place, mode in enumerate(model.modes) if mode}
        is_installation = (
            model.node not in seen and model.first_seen < models[0].first_seen + _INSTALLED_WITHIN_S
        )
        own = seen.setdefault(model.node, {})
        identities = _against_own(modes, model.channels, own)
        for place, identity in _against_others(modes, known_hz).items():
            if place not in identities and identity not in identities.values():
                identities[place] = identity
        for place, mode in modes.items():
            if place not in identities:
                if len(known_hz) == MOST_MODES:
                    continue
                identities[place] = len(known_hz)
                known_hz.append(mode.frequency_hz)
                together = is_installation and not any(rank for rank, _ in ranks)
                ranks.append((0 if together else 1 + order, mode.frequency_hz))
            known_hz[identities[place]] = mode.frequency_hz
            own[identities[place]] = mode, model.channels
        found[model.node, model.model_id] = identities
    number = {
        identity: at
        for at, identity in enumerate(sorted(range(len(ranks)), key=ranks.__getitem__), 1)
    }
    by_key = {(model.node, model.model_id): model for model in models}
    return Numbering(
        by_key,
        {
            key: tuple(number.get(found[key].get(place, -1)) for place in range(len(model.modes)))
            for key, model in by_key.items()
        },
        dict(
            sorted(
                ((number[at], hertz) for at, hertz in enumerate(known_hz)), key=lambda mode: mode[1]
            )
        ),
    )


def _against_own(
    modes: dict[int, ModelMode],
    channels: tuple[str, ...],
    own: dict[int, tuple[ModelMode, tuple[str, ...]]],
) -> dict[int, int]:
    """Identities by place, among the modes that this node has followed before."""
    before = [mode for mode, _ in own.values()]
    shapes = []
    if all(mode.shape for mode in [*before, *modes.values()]) and {
        each for _, each in own.values()
    } == {channels}:
        shapes = [np.array([mode.shape for mode in side]) for side in (before, modes.values())]
    pairs = match_modes(_hertz(before), _hertz(list(modes.values())), *shapes)
    return {
        list(modes)[at]: identity for identity, at in zip(own, pairs, strict=True) if at is not None
    }


def _against_others(modes: dict[int, ModelMode], known_hz: list[float]) -> dict[int, int]:
    found_hz = _hertz(list(modes.values()))
    near = match_modes(known_hz, found_hz, most_shift=_LONE_SHIFT)
    shifted = match_modes(known_hz, found_hz)
    pairs = shifted if len(set(shifted) - {None}) > max(1, len(set(near) - {None})) else near
    return {list(modes)[at]: identity for identity, at in enumerate(pairs) if at is not None}


def _hertz(modes: list[ModelMode]) -> list[float]:
    return [mode.frequency_hz for mode in modes]
