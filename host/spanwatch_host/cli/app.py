"""Gathers the commands: each module of `commands` holds a Typer `app`, and imports its libraries late."""

import pkgutil
from importlib import import_module

import typer

from spanwatch_host.cli import commands

app = typer.Typer(
    name="spanwatch",
    help="Tells a bridge's owner when the bridge has changed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{_module.name}").app)
