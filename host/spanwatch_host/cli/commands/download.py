"""`spanwatch download`: raw signal from the hub."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.output import print_table
from spanwatch_host.cli.site_options import HubOption, NodeOption, SiteOption, connect
from spanwatch_host.reporting.local_time import in_local, local, read_moment
from spanwatch_host.site.hub_time import use_zone_of

app = typer.Typer()
_DOWNLOADED = rb'"time","[^\n]* \(m/s2\)"|\d{6}[DR] .{8}N.XX'


@app.command()
def download(
    node: NodeOption,
    site: SiteOption,
    out: Annotated[
        Path | None, typer.Option(help="A folder or, for one capture, a .csv or .mseed.")
    ] = None,
    format: Annotated[
        Literal["csv", "mseed"], typer.Option(help="Of the files in a folder.")
    ] = "csv",
    capture: Annotated[
        list[int] | None, typer.Option(help="Only this one. Repeat it for more.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="The first day, or a time (the site's unless it says).")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="The last day, or a time (the site's unless it says).")
    ] = None,
    hub: HubOption = None,
) -> None:
    """Write a node's raw signal as CSV or miniSEED, in m/s2. Without --out, list what the hub holds."""
    from spanwatch_host.site.downloading import FILE_SUFFIXES, choose_captures, save_captures

    if out and out.suffix.lower() in FILE_SUFFIXES:
        check_output(out, begins=_DOWNLOADED)
    with connect(site, hub) as client:
        use_zone_of(client)
        start = None if since is None else local(read_moment(since))
        end = None if until is None else local(read_moment(until, as_an_end=True))
        chosen = choose_captures(client, node, capture or (), start, end)
        if out is None:
            rows = (
                [each["id"], each["cause"], in_local(each["time"]), f"{each['seconds']:,.0f}"]
                for each in chosen
            )
            print_table(["capture", "cause", "start", "seconds"], rows)
        else:
            for file in save_captures(client, node, chosen, out, format):
                print(file)
