"""What a study file says, and the cells of its grids."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any, Literal

from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.networks.pruning.settings import Evolution
from spanwatch_host.networks.training.fit import KERAS_SUFFIXES, Training
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.workbench.ledger import shape_name
from spanwatch_host.workbench.settings_files import as_settings, read_toml
from spanwatch_shared.errors import InputError

SHIPPED = Path(__file__).with_name("shipped")
MAX_CELLS = 100_000
_MERGED = ("recordings", "features", "training", "fine_tuning", "evolution")
_MOST_PARENTS = 8


@dataclass(frozen=True, kw_only=True)
class Selection:
    files: tuple[str, ...]
    """Files, folders and globs under the data folder."""
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Grid:
    name: str
    methods: tuple[Literal["ga", "l1", "l2", "random"], ...] = ("ga",)
    layers: tuple[Literal["encoder", "bottleneck", "decoder"], ...] = ("decoder",)
    proportions: tuple[float, ...]
    seeds: int = 1
    fine_tune: bool = True
    spans: tuple[str, ...] | None = None
    models: tuple[tuple[int, ...], ...] | None = None
    """This and `spans` narrow the study's own."""

    def __post_init__(self) -> None:
        if not (self.methods and self.layers and self.proportions and self.seeds >= 1):
            raise InputError(
                f"grid {self.name!r} is empty. Give it a method, a layer, a proportion and a seed."
            )
        if not all(0 < proportion <= 1 for proportion in self.proportions):
            raise InputError(
                f"grid {self.name!r}: a proportion is the share to keep, above 0 and at most 1."
            )


@dataclass(frozen=True)
class Base:
    span: str
    hidden: tuple[int, ...]
    """Empty for a user's own network."""

    @property
    def name(self) -> str:
        return shape_name(self.hidden) or "own"


@dataclass(frozen=True)
class Cell:
    base: Base
    method: Literal["ga", "l1", "l2", "random"]
    layer: str
    proportion: float
    seed: int
    fine_tune: bool


@dataclass(frozen=True, kw_only=True)
class Study:
    title: str
    note: str = ""
    models: tuple[tuple[int, ...], ...] = ()
    """Hidden widths; by default, the usual ones for the kind of network."""
    spans: dict[str, Selection]
    """Healthy recordings to train on. Each model is trained on each span."""
    validation: Selection | None = None
    """Without it, part of each span is held out, as in `build`."""
    healthy: Selection
    damaged: Selection
    recordings: ReadOptions = field(default_factory=ReadOptions)
    features: FeatureChoice = field(default_factory=FeatureChoice)
    training: Training = field(default_factory=Training)
    fine_tuning: Training = field(default_factory=lambda: Training(epochs=10))
    evolution: Evolution = field(default_factory=Evolution)
    grids: tuple[Grid, ...] = ()

    def __post_init__(self) -> None:
        if not (self.spans and all(self.models)):
            raise InputError("a study needs a model and a span to train it on.")
        if self.recordings.since or self.recordings.until:
            raise InputError(
                "since and until belong beside each set's files, not under [recordings]."
            )
        if (
            self.training.hidden
            or self.fine_tuning.hidden
            or self.fine_tuning.network != Training.network
        ):
            raise InputError(
                "give the hidden layers' widths as `models`, and the network under [training]."
            )
        if self.training.file and self.models:
            raise InputError(f"{self.training.file.name} has widths of its own. Set models = [].")
        Plan(features=self.features, training=self.training)
        for hidden in self.models:
            replace(self.training, hidden=hidden)
        for grid in self.grids:
            if unknown := {*(grid.spans or ()), *(grid.models or ())} - {*self.spans, *self.models}:
                raise InputError(
                    f"grid {grid.name!r} names {unknown.pop()}, which is no span or model of the study."
                )
        if len({grid.name for grid in self.grids}) < len(self.grids):
            raise InputError("two grids have one name.")
        if sum(math.prod(map(len, self._axes(grid))) for grid in self.grids) > MAX_CELLS:
            raise InputError(f"the grids have more cells than the limit of {MAX_CELLS:,}.")

    @property
    def bases(self) -> list[Base]:
        return [Base(span, hidden) for span in self.spans for hidden in dict.fromkeys(self._shapes)]

    def cells(self, grid: Grid) -> list[Cell]:
        return [
            Cell(Base(span, hidden), method, layer, float(proportion), seed, grid.fine_tune)
            for span, hidden, method, layer, proportion, seed in product(
                *map(dict.fromkeys, self._axes(grid))
            )
        ]

    @property
    def _shapes(self) -> tuple[tuple[int, ...], ...]:
        return self.models or (self.training.widths,)

    def _axes(self, grid: Grid) -> tuple[Any, ...]:
        spans = grid.spans or tuple(self.spans)
        models = grid.models or self._shapes
        return spans, models, grid.methods, grid.layers, grid.proportions, range(grid.seeds)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def find_study(name: str | Path, folder: Path = Path()) -> Path:
    """A file, or the shipped study of this name."""
    if (folder / name).is_file():
        return folder / name
    if str(name) in shipped_names():
        return SHIPPED / f"{name}.toml"
    raise InputError(
        f"There is no study {name}. Name a TOML file, or one of {', '.join(shipped_names())}."
    )


def load_study(name: str | Path) -> Study:
    path = find_study(name)
    table = _with_parents(path, _MOST_PARENTS)
    if table.get("validation") is False:  # TOML has no null.
        del table["validation"]
    return as_settings(Study, table, path)


def _with_parents(path: Path, most: int) -> dict[str, Any]:
    table = read_toml(path)
    training = table.get("training")
    if isinstance(training, dict) and str(training.get("network")).lower().endswith(KERAS_SUFFIXES):
        training["network"] = str(path.parent / training["network"])
    if "extends" not in table:
        return table
    if not most:
        raise InputError(f"{path} extends itself, or more than {_MOST_PARENTS} other studies.")
    parent = _with_parents(find_study(str(table.pop("extends")), path.parent), most - 1)
    shared = [
        name
        for name in _MERGED
        if all(isinstance(each.get(name), dict) for each in (parent, table))
    ]
    return parent | table | {name: parent[name] | table[name] for name in shared}
