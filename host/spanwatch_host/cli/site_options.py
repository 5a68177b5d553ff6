"""The options that name a site, its hub and its nodes."""

import getpass
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.site.client import HubClient
    from spanwatch_host.site.folder import Site

SiteOption = Annotated[Path, typer.Option(help="The site's folder.")]
HubOption = Annotated[
    str | None, typer.Option(help="The hub's URL; by default, where it last listened.")
]
NodeArgument = Annotated[str, typer.Argument(help="The node's id.")]
NodeOption = Annotated[str, typer.Option(help="The node's id.")]
PersonOption = Annotated[
    str,
    typer.Option(
        "--by", default_factory=getpass.getuser, show_default="your login", help="For the record."
    ),
]
PositionOption = Annotated[
    float | None, typer.Option(help="The node's place along the structure, in metres.")
]
SpanOption = Annotated[str | None, typer.Option(help="The span that the node is on, such as 2.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for the record.")]


def site_at(folder: Path) -> "Site":
    from spanwatch_host.site.folder import Site

    return Site(folder)


def connect(folder: Path, url: str | None) -> "closing[HubClient]":
    from spanwatch_host.site.client import HubClient

    return closing(HubClient(site_at(folder), url))


def ask_secret(what: str, *, twice: bool = False) -> str:
    """Typed unseen, or piped in. As an argument, other users could read it."""
    is_typed = sys.stdin.isatty()
    text = getpass.getpass(f"{what}: ") if is_typed else sys.stdin.read().strip().lstrip("\ufeff")
    if not text.strip():
        raise InputError(f"No {what} was given. Type it, or pipe it in.")
    if twice and is_typed and getpass.getpass("Again: ") != text:
        raise InputError("The two differ. Nothing was changed.")
    return text if twice else text.strip()
