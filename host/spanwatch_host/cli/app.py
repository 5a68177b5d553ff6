"""Gathers the commands. Each module of `commands` holds a Typer `app`, and imports its libraries late."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

COMMANDS = {
    "demo": ["demo"],
    "recordings": ["simulate", "convert"],
    "inspect": ["inspect"],
    "modes": ["modes"],
    "history": ["history"],
    "model": ["build", "train", "prune", "export"],
    "scoring": ["score", "evaluate", "frequencies"],
    "hub": ["hub", "sign-in", "report", "backup", "restore"],
    "report_mail": ["report-mail"],
    "fleet": ["enroll", "revoke", "nodes", "flash", "site"],
    "follow": ["follow"],
    "alerts": ["alerts"],
    "accounts": ["account"],
    "orders": ["record", "maintenance"],
    "structures": ["structure", "limit"],
    "download": ["download"],
    "archive": ["load"],
    "baseline": ["baseline"],
    "notify": ["notify"],
    "forecast": ["forecast"],
    "inspections": ["link", "inspections"],
    "workbench": ["study", "tune", "compare", "front", "fleet"],
}
"""By module, in the order of the help."""
TASKS = {
    "demo": "Try it, and look at recordings",
    "model": "Make a model, and use it",
    "hub": "Run a hub",
    "fleet": "Look after nodes",
    "forecast": "Forecast and plan",
    "workbench": "Research",
}
"""Each heading of the help, by its first module."""


class _RootGroup(TyperGroup):
    """The group that holds every command. Its help shows no type beside a switch, which takes no value."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _hide_types_of_switches(self)


def _hide_types_of_switches(command: Any) -> None:
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_types_of_switches(inner)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("spanwatch"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def make_app(command: str = "") -> typer.Typer:
    """With only the module that holds `command`, if one does: loading the rest would double a short job's time."""
    app = typer.Typer(
        name="spanwatch",
        cls=_RootGroup,
        help="Tells a bridge's owner when the bridge has changed.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    task = ""
    for module in [module for module, names in COMMANDS.items() if command in names] or COMMANDS:
        task = TASKS.get(module, task)
        commands = import_module(f"spanwatch_host.cli.commands.{module}").app
        for each in (*commands.registered_commands, *commands.registered_groups):
            each.rich_help_panel = task
        app.add_typer(commands)
    return app
