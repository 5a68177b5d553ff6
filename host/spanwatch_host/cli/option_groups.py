"""Options that several commands share, declared once as a function that makes a settings object."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def option_groups(
    **makers: Callable[..., Any],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Typer sees each maker's parameters in place of the command's parameter of that name, which gets what it made."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        groups = {name: inspect.signature(maker).parameters for name, maker in makers.items()}

        @wraps(command)
        def expanded(**values: Any) -> None:
            made = {
                name: makers[name](**{key: values.pop(key) for key in keys})
                for name, keys in groups.items()
            }
            command(**values, **made)

        parameters = [
            member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for member in (groups[name].values() if name in groups else [own])
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return expanded

    return decorate
