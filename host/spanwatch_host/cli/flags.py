"""The library's errors name Python arguments. A command shows them as its flags."""

import logging
import re
from collections.abc import Iterator
from typing import Any

import typer

_ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")
_UNIT = re.compile(r"_(hz|s|m|c)$")


def with_flags(message: str, app: typer.Typer) -> str:
    """`rate_hz` becomes --rate, and `unit='g'` --unit g, where a command of the app has such a flag."""
    opposites = dict(_flags(typer.main.get_command(app)))
    flags = {*opposites, *opposites.values()}

    def as_flag(argument: re.Match[str]) -> str:
        name, value = argument.groups()
        if value == "False" and (opposite := opposites.get("--" + name.replace("_", "-"))):
            return opposite
        for spelling in (name, _UNIT.sub("", name), name.removesuffix("s")):
            if (flag := "--" + spelling.replace("_", "-")) in flags:
                return flag if value in (None, "True") else f"{flag} {value.strip(chr(39))}"
        return argument[0]

    return _ARGUMENT.sub(as_flag, message)


class WarningFormatter(logging.Formatter):
    """Words the library's warnings as a command shows them."""

    def __init__(self, app: typer.Typer) -> None:
        super().__init__("Warning: %(message)s")
        self._app = app

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record), self._app)


def _flags(command: Any) -> Iterator[tuple[str, str]]:
    """Each flag, with the one that turns it off if it has one."""
    for parameter in command.params:
        yield from ((flag, "".join(parameter.secondary_opts[:1])) for flag in parameter.opts)
    for inner in getattr(command, "commands", {}).values():
        yield from _flags(inner)
