"""Spanwatch tells a bridge's owner when the bridge has changed.

Examples:
    >>> import spanwatch as sw
    >>> healthy = sw.read("healthy/", rate_hz=100, unit="m/s2")
    >>> model = sw.fit(healthy, seed=0)
    >>> table = model.score(sw.read("later.csv"))
    >>> model.save("bridge.swm")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanwatch._exporting import export
    from spanwatch._fitting import fit, prune
    from spanwatch._frequencies import judge_frequencies
    from spanwatch._history import history
    from spanwatch._model import Model, load
    from spanwatch._modes import Modes, identify_modes
    from spanwatch._reading import Recordings, read
    from spanwatch_host.forecast.answers.one_step import forecast_condition as forecast
    from spanwatch_shared.errors import InputError

__all__ = [
    "InputError",
    "Model",
    "Modes",
    "Recordings",
    "export",
    "fit",
    "forecast",
    "history",
    "identify_modes",
    "judge_frequencies",
    "load",
    "prune",
    "read",
]

_HOMES = {
    "InputError": "spanwatch_shared.errors:InputError",
    "Model": "spanwatch._model:Model",
    "Modes": "spanwatch._modes:Modes",
    "Recordings": "spanwatch._reading:Recordings",
    "export": "spanwatch._exporting:export",
    "fit": "spanwatch._fitting:fit",
    "forecast": "spanwatch_host.forecast.answers.one_step:forecast_condition",
    "history": "spanwatch._history:history",
    "identify_modes": "spanwatch._modes:identify_modes",
    "judge_frequencies": "spanwatch._frequencies:judge_frequencies",
    "load": "spanwatch._model:load",
    "prune": "spanwatch._fitting:prune",
    "read": "spanwatch._reading:read",
}


def __getattr__(name: str) -> Any:
    """Each name loads its libraries when it is first used."""
    if name == "__version__":
        return import_module("importlib.metadata").version("spanwatch")
    if name not in _HOMES:
        raise AttributeError(f"module 'spanwatch' has no attribute {name!r}")
    module, _, attribute = _HOMES[name].partition(":")
    return getattr(import_module(module), attribute)


def __dir__() -> list[str]:
    return __all__
