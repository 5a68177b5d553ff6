"""The options of a command that writes a document to sign."""

from typing import Annotated, Any

import typer

from spanwatch_host.reporting.signing import Signing


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="The report")


def signing_options(
    name: Annotated[str, _option("The name of the structure or the network, for the title.")] = "",
    issuer: Annotated[str, _option("The office that issues it.")] = "",
    engineer: Annotated[str, _option("Who is to sign it.")] = "",
    comments: Annotated[str, _option("The engineer's comments.")] = "",
) -> Signing:
    return Signing(name, issuer, engineer, comments)
