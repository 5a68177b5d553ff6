"""The options that describe a cable, for the commands that give its tension."""

from typing import Annotated, Any

import typer

from spanwatch_host.modal.cable_options import Cable, Ends, describe_cable


def _cable(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="A cable's tension")


def cable_options(
    cable_length: Annotated[float | None, _cable("Metres that are free to vibrate.")] = None,
    cable_mass: Annotated[float | None, _cable("In kg/m, with any sheath and filler.")] = None,
    cable_ends: Annotated[
        Ends, _cable("If unknown, the tension is midway and its error covers both.")
    ] = Ends.UNKNOWN,
) -> Cable | None:
    """Make the cable that the options describe, if they describe one."""
    return describe_cable(cable_length, cable_mass, cable_ends)
