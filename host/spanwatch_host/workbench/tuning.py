"""Optuna's search for a network's depth, widths and latent size, on healthy data alone."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from spanwatch_host.networks.training.fit import Rows, Training, train
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.workbench.ledger import shape_name
from spanwatch_host.workbench.settings_files import FORMAT_VERSION, as_settings, read_toml
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.bundle.network import parameter_count
from spanwatch_shared.errors import InputError, SpanwatchError

_DEEPEST = 3
_WIDEST = 512
_NARROWEST = 4
_AS_GOOD = 1.02


@dataclass(frozen=True)
class Trial:
    hidden: tuple[int, ...]
    parameters: int
    loss: float


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What `tune` writes and `--tuned` reads."""

    hidden: tuple[int, ...]
    activation: str


def tune(
    rows: Rows, settings: Training, trials: int, rng: Generator, progress: Progress = silent
) -> list[Trial]:
    """Every shape tried, the choice first: the smallest whose held-out loss is within 2% of the lowest.

    Loss alone would favour a network that copies its input, damaged or not, so the latent size stays under a
    third of the input's.
    """
    if settings.network != "dense":
        raise InputError("Tuning searches the shapes of dense networks. Leave out `network`.")
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    width = rows.training.shape[1]
    seed = int(rng.integers(2**31))
    most_latent = min(_WIDEST, max(_NARROWEST, width // 3))
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(3, trials // 3))
    )
    *outer, latent = settings.widths[: len(settings.widths) // 2 + 1]
    if len(outer) <= _DEEPEST and all(_NARROWEST <= each <= _WIDEST for each in (*outer, latent)):
        widths = {f"width{place}": each for place, each in enumerate(outer)}
        study.enqueue_trial({"depth": len(outer), "latent": min(latent, most_latent), **widths})
    tried: dict[tuple[int, ...], Trial] = {}
    for number in range(1, trials + 1):
        trial = study.ask()
        latent = trial.suggest_int("latent", _NARROWEST, most_latent, log=True)
        depth = trial.suggest_int("depth", 0, _DEEPEST)
        drawn = (
            trial.suggest_int(f"width{place}", _NARROWEST, _WIDEST, log=True)
            for place in range(depth)
        )
        outer = sorted((max(latent, each) for each in drawn), reverse=True)
        hidden = (*outer, latent, *outer[::-1])
        if hidden not in tried:
            tried[hidden] = _try_shape(
                rows, replace(settings, hidden=hidden), np.random.default_rng(seed)
            )
        # Optuna learns nothing from a failed trial and would keep drawing its like, so that has an infinite loss.
        study.tell(trial, loss := tried[hidden].loss)
        progress(
            f"  {number}/{trials} {shape_name(hidden)}: {f'loss {loss:.4g}' if loss < math.inf else 'diverged'}"
        )
    ranked = sorted(
        (each for each in tried.values() if each.loss < math.inf), key=lambda each: each.loss
    )
    if not ranked:
        raise SpanwatchError(
            "Every shape diverged. Lower `learning_rate`, or choose another `activation`."
        )
    choice = min(
        (each for each in ranked if each.loss <= _AS_GOOD * ranked[0].loss),
        key=lambda each: each.parameters,
    )
    return [choice, *(each for each in ranked if each is not choice)]


def _try_shape(rows: Rows, settings: Training, rng: Generator) -> Trial:
    width = rows.training.shape[1]
    try:
        loss = train(rows, settings, rng).loss(rows.validation)
    except SpanwatchError:
        loss = math.inf
    return Trial(settings.widths, parameter_count((width, *settings.widths, width)), loss)


def save_tuned(tuned: Tuned, path: Path) -> None:
    write_atomically(
        path,
        f'format = {FORMAT_VERSION}\nhidden = {list(tuned.hidden)}\nactivation = "{tuned.activation}"\n',
    )


def load_tuned(path: Path) -> Tuned:
    tuned = as_settings(Tuned, read_toml(path), path)
    if not tuned.hidden:
        raise InputError(f"{path} has no hidden layer.")
    return tuned
