"""`spanwatch account`: who can sign in to the dashboard."""

from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli.output import JsonFlag, print_json, print_table
from spanwatch_host.cli.site_options import HubOption, SiteOption, ask_secret, connect
from spanwatch_host.hub.domain.roles import Role
from spanwatch_shared.errors import InputError

app = typer.Typer()
group = typer.Typer(
    help="Give people accounts on the dashboard. The hub must be running.", no_args_is_help=True
)
app.add_typer(group, name="account")

NameArgument = Annotated[str, typer.Argument(help="The person's name, as the log is to show it.")]
_ROLES = "A viewer looks, an engineer acts, and an administrator also sets the site up."


@group.command()
def add(
    name: NameArgument,
    site: SiteOption,
    role: Annotated[Role, typer.Option(help=_ROLES)],
    hub: HubOption = None,
) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    _tell(site, hub, "accounts", name=name, role=role, password=ask_secret("Password", twice=True))


@group.command("list")
def list_accounts(site: SiteOption, hub: HubOption = None, json: JsonFlag = False) -> None:
    """List the accounts, and how many browsers each is signed in on."""
    with connect(site, hub) as client:
        found = client.get("/api/accounts")
    rows = (
        [each["name"], "disabled" if each["disabled"] else each["role"], each["sessions"]]
        for each in found
    )
    print_json(found) if json else print_table(["name", "role", "sessions"], rows)


@group.command()
def change(
    name: NameArgument,
    site: SiteOption,
    role: Annotated[Role | None, typer.Option(help=_ROLES)] = None,
    disable: Annotated[
        bool | None, typer.Option("--disable/--enable", help="Shut it out, or let it back in.")
    ] = None,
    password: Annotated[
        bool, typer.Option("--password", help="Set a new one, which is asked for.")
    ] = False,
    hub: HubOption = None,
) -> None:
    """Change an account. Disabling it, or setting its password, signs its browsers out."""
    new = ask_secret("Password", twice=True) if password else None
    _tell(site, hub, "accounts/change", name=name, role=role, disabled=disable, password=new)


@group.command("sign-out")
def sign_out(
    site: SiteOption,
    name: Annotated[str | None, typer.Argument(help="The account.")] = None,
    everybody: Annotated[
        bool, typer.Option("--everybody", help="Those without an account too.")
    ] = False,
    hub: HubOption = None,
) -> None:
    """End an account's sessions, or everybody's."""
    if everybody == (name is not None):
        raise InputError("Name one account, or pass --everybody.")
    _tell(site, hub, "sessions/end", name=name)


def _tell(site: Path, hub: str | None, path: str, **body: object) -> None:
    with connect(site, hub) as client:
        print(client.post(f"/api/{path}", body)["message"])
