"""`spanwatch report-mail`: who gets a structure's report each month."""

from typing import Annotated

import typer

from spanwatch_host.cli.output import print_table
from spanwatch_host.cli.site_options import HubOption, SiteOption, connect

app = typer.Typer()
group = typer.Typer(
    help="Mail a structure's report to people each month, as a PDF.", no_args_is_help=True
)
app.add_typer(group, name="report-mail")

Structure = Annotated[str, typer.Argument(help="The structure's id.")]
Addresses = Annotated[list[str], typer.Argument(help="Mail addresses.")]


@group.command()
def add(
    structure: Structure,
    addresses: Addresses,
    site: SiteOption,
    jurisdiction: Annotated[
        str | None, typer.Option(help="Where the inventory has the id more than once.")
    ] = None,
    hub: HubOption = None,
) -> None:
    """Add recipients. The mail goes through the server of the site's first mail target."""
    order = {"id": structure, "to": ",".join(addresses), "jurisdiction": jurisdiction}
    with connect(site, hub) as client:
        print(client.post("/api/report/recipients", order)["message"])


@group.command()
def remove(
    structure: Structure, addresses: Addresses, site: SiteOption, hub: HubOption = None
) -> None:
    """Remove recipients."""
    order = {"id": structure, "to": ",".join(addresses)}
    with connect(site, hub) as client:
        print(client.post("/api/report/recipients/remove", order)["message"])


@group.command("list")
def list_recipients(
    site: SiteOption,
    structure: Annotated[str | None, typer.Argument(help="By default, every structure.")] = None,
    hub: HubOption = None,
) -> None:
    """List the recipients, the months that they last got and get next, and any failure."""
    query = {"id": structure} if structure else {}
    with connect(site, hub) as client:
        rows = client.get("/api/report/recipients", **query)
    if not rows:
        print("Nobody gets a report by mail.")
        return
    names = ("structure", "address", "last_month", "next_month", "problem")
    print_table(
        [name.replace("_", " ") for name in names],
        ([row[name] or "" for name in names] for row in rows),
    )


@group.command()
def send(
    structure: Structure,
    site: SiteOption,
    addresses: Annotated[
        list[str] | None, typer.Argument(help="Some of its recipients; by default all.")
    ] = None,
    hub: HubOption = None,
) -> None:
    """Mail last month's report now, to try it."""
    order = {"id": structure, "to": ",".join(addresses or ())}
    with connect(site, hub) as client:
        print(client.post("/api/report/send", order, timeout_s=None)["message"])
