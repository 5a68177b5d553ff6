"""Every setting of pruning."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from spanwatch_host.networks.training.fit import Training
from spanwatch_shared.errors import InputError

Method: TypeAlias = Literal["none", "ga", "paper-ga", "greedy", "principal-components"]
Aim: TypeAlias = Literal["separation", "loss"]

DEFAULT_SIZE = 0.08
PAPER_GENERATIONS = 1200
ALL_LAYER_GENERATIONS = 25
FINE_TUNING_WORK = 6e11
"""Some twenty seconds on two cores."""
LAYER_TOURNAMENT = 20
"""No mask is in a population twice, so hard selection costs no variety, and it measured best."""


@dataclass(frozen=True, kw_only=True)
class Evolution:
    """The defaults are the paper's, where it gives them."""

    population: int = 20
    generations: int | None = None
    """By default the paper's 1,200 for one layer, and up to 25 for all layers, which start from greedy solutions."""
    tournament: int | None = None
    """By default `LAYER_TOURNAMENT` for one layer, and 2 for all layers, whose short search needs its variety."""
    crossover: float = 0.9
    mutation: float = 0.05
    """The chance that an individual mutates."""
    gene_mutation: float | None = None
    """The chance that each gene of such an individual flips; by default, two genes on average."""
    same_fitness: float = 0.95
    """The search stops once more than this share of the population has one fitness."""
    penalty: float = 1e6
    """The fitness of a mask that keeps more than the proportion, for each neuron too many."""

    def __post_init__(self) -> None:
        chances = (self.crossover, self.mutation, self.gene_mutation or 0, self.same_fitness)
        if not all(0 <= chance <= 1 for chance in chances):
            raise InputError(
                "`crossover`, `mutation`, `gene_mutation` and `same_fitness` must lie from 0 to 1."
            )
        entrants = 2 if self.tournament is None else self.tournament
        if not (
            2 <= self.population <= 2000 and 1 <= entrants <= self.population and self.penalty > 0
        ):
            raise InputError(
                "`population` must be from 2 to 2000, `tournament` from 1 to that, and `penalty` above 0."
            )


@dataclass(frozen=True, kw_only=True)
class Pruning:
    size: float | None = None
    """The share of the parameters to keep, when all layers are searched."""
    max_bytes: int | None = None
    """In place of a size: the best network on the front of size against loss whose TFLite file is no larger."""
    layer: Literal["encoder", "bottleneck", "decoder"] | None = None
    proportion: float | None = None
    """With `layer`, the paper's method: the share of that layer's neurons to keep."""
    evolution: Evolution = field(default_factory=Evolution)
    fine_tuning: Training = field(
        default_factory=lambda: Training(
            epochs=100, patience=10, learning_rate=2e-3, averaging=0.8, most_work=FINE_TUNING_WORK
        )
    )

    @property
    def is_size_free(self) -> bool:
        """Tell whether nothing was asked for that sets the size."""
        return self.size is None and self.max_bytes is None and self.layer is None

    def __post_init__(self) -> None:
        aims = sum(aim is not None for aim in (self.size, self.max_bytes, self.layer))
        if (self.layer is None) != (self.proportion is None) or aims > 1:
            raise InputError(
                "Give either `size`, or `max_bytes`, or `layer` together with `proportion`."
            )
        if self.max_bytes is not None and self.max_bytes < 1:
            raise InputError(f"`max_bytes` must be 1 or more; it is {self.max_bytes}.")
        for name, share in (("`size`", self.size), ("`proportion`", self.proportion)):
            if share is not None and not 0 < share <= 1:
                raise InputError(
                    f"{name} is the share to keep, above 0 and at most 1; it is {share:g}."
                )


def fine_tuning_for(epochs: int | None) -> Training:
    """The default, or up to this many epochs however long they take."""
    if epochs is not None and epochs < 0:
        raise InputError(f"`fine_tune` is a number of epochs, from 0 up; it is {epochs}.")
    default = Pruning().fine_tuning
    return default if epochs is None else replace(default, epochs=epochs, most_work=None)


def require_aim(aim: Aim | None, settings: Pruning) -> None:
    """Refuse an aim that is unknown, or that does not go with these settings."""
    if aim not in (None, "separation", "loss"):
        raise InputError(f"`aim` is {aim!r}. Use separation or loss.")
    if aim == "separation" and settings.layer is not None:
        raise InputError("The paper's method aims at loss. Leave out `layer` or `aim`.")
